"""One trace, with hooks round the call that carry state and note what would be forgotten."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from inspect import getattr_static
from unittest import mock

import torch
from torch import Tensor
from torch._C import _is_alias_of  # type: ignore[attr-defined]
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.nn.modules.module import _global_buffer_registration_hooks
from torch.utils import _pytree as pytree

from rushlight.compiler.frontend.attributes.carrying import Leaf, form_of
from rushlight.compiler.frontend.attributes.ownership import Slot, parts_of
from rushlight.compiler.frontend.attributes.rehearsal import Makers
from rushlight.compiler.frontend.attributes.snapshot import Snapshot, preserved
from rushlight.compiler.frontend.exported.fakes import SYMBOLIC
from rushlight.errors import CompileError


@dataclass(frozen=True)
class Plan:
    carried: Sequence[Leaf] = ()
    emptied: Makers = field(default_factory=dict)
    """Caches, since a full one would fix the traced sizes."""

    def __bool__(self) -> bool:
        return bool(self.carried or self.emptied)


class Watch:
    _before: Snapshot

    def __init__(self, module: torch.nn.Module, plan: Plan) -> None:
        self._module, self._plan = module, plan
        self._others_hooks = set(_global_buffer_registration_hooks)
        self._paths: dict[int, str] = {}
        self.forgotten: set[Slot] = set()
        """What the call changed, and the program will not keep."""
        self.from_data: set[Slot] = set()
        """Of those, the ones that were left a Python number from a tensor's values."""

    def trace(self, trace: Callable[[], ExportedProgram]) -> ExportedProgram:
        module = self._module
        with (
            preserved(module),
            module.register_forward_pre_hook(self._begin, prepend=True),
            module.register_forward_hook(self._end),
            self._following_data(),
        ):
            for leaf in self._plan.carried:
                first = leaf.as_tensor()
                assert first is not None
                module.register_buffer(leaf.buffer, first.detach().clone())
            return trace()

    def _begin(self, module: torch.nn.Module, _: object) -> None:
        # Export's own hook on buffers copies a new one into an input, and gets a swap wrong.
        for key in _global_buffer_registration_hooks.keys() - self._others_hooks:
            del _global_buffer_registration_hooks[key]
        self._before = Snapshot(self._module)
        self._paths = self._before.tensor_paths()
        for slot, empty in self._plan.emptied.items():
            slot.set(empty())
        for leaf in self._plan.carried:
            leaf.load(module.get_buffer(leaf.buffer))

    def _end(self, module: torch.nn.Module, _: object, result: object) -> object:
        updates = []
        for leaf in self._plan.carried:
            buffer, value = module.get_buffer(leaf.buffer), leaf.as_tensor()
            if value is None or form_of(value) != form_of(buffer):
                raise CompileError(f"`{leaf.path}` changes its shape or dtype.")
            updates.append((buffer, value))
        for slot in self._before.changed():
            old, new = self._before.parts.get(slot, [("", None)])[0][1], slot.get()
            keeps_form = slot.namespace.is_registry and form_of(old) == form_of(new)
            if keeps_form and isinstance(old, Tensor) and isinstance(new, Tensor):
                updates.append((old, new))
                continue
            self.forgotten.add(slot)
            numbers = (part for _, part in parts_of(new) if isinstance(part, SYMBOLIC))
            if any(map(free_unbacked_symbols, numbers)):
                self.from_data.add(slot)
        self._before.restore()
        return _write_together(updates, result) if updates else result

    @contextmanager
    def _following_data(self) -> Iterator[None]:
        """Export loses track of a stored tensor that is reached through `.data`."""
        plain = getattr_static(Tensor, "data")

        def read(tensor: Tensor) -> Tensor:
            return tensor.detach() if id(tensor) in self._paths else plain.__get__(tensor)

        def write(tensor: Tensor, value: Tensor) -> None:
            if id(tensor) not in self._paths:
                plain.__set__(tensor, value)
            elif not (form_of(tensor) == form_of(value) and _is_alias_of(tensor, value)):
                raise CompileError(
                    f"The model assigns to `{self._paths[id(tensor)]}.data`, which cannot be "
                    "traced. Keep it in a buffer (register_buffer), and write it with .copy_()."
                )

        with mock.patch.object(Tensor, "data", property(read, write)):
            yield


def _write_together(updates: list[tuple[Tensor, Tensor]], result: object) -> object:
    """Writes each new value, and gives the result, as they were before any write."""

    def detached(tensor: Tensor) -> Tensor:
        return tensor.clone() if any(_is_alias_of(tensor, old) for old, _ in updates) else tensor

    result = pytree.tree_map_only(Tensor, detached, result)
    for old, new in [(old, new.clone()) for old, new in updates]:
        old.copy_(new)
    return result
