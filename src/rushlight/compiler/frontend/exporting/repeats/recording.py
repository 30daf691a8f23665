"""Notes each call that the first layer of a kind makes to torch, while it is traced."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._subclasses import FakeTensor
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils import _pytree as pytree

from rushlight.compiler.frontend.exported.fakes import SYMBOLIC
from rushlight.compiler.frontend.exporting.repeats.forms import (
    IndescribableError,
    describe,
    form_of,
    torch_settings,
)
from rushlight.compiler.frontend.exporting.repeats.marks import END, READ


class Step(NamedTuple):
    function: object
    arguments: object
    result: object


class Numbering:
    """Numbers a layer's tensors in the order in which it meets them."""

    def __init__(self) -> None:
        self.tensors: list[Tensor] = []
        self.outers: list[Tensor] = []
        self.numbers: dict[int, int] = {}

    def of_result(self, tensor: Tensor) -> int:
        if id(tensor) not in self.numbers:
            self.numbers[id(tensor)] = len(self.tensors)
            self.tensors.append(tensor)
        return self.numbers[id(tensor)]

    def of_call(self, args: object, kwargs: object) -> object:
        return describe((args, kwargs), self._of_operand), torch_settings()

    def _of_operand(self, tensor: Tensor) -> object:
        """An outer tensor is new once, and then has its form too."""
        if id(tensor) in self.numbers:
            return self.numbers[id(tensor)]
        # Torch computes with a tensor whose values it knows, and they are no part of its form.
        if not isinstance(tensor, FakeTensor) or tensor.constant is not None:
            raise IndescribableError
        self.outers.append(tensor)
        with torch._C.DisableTorchFunction():
            return self.of_result(tensor), form_of(tensor), tensor.requires_grad

    def of_returned(self, returned: object) -> list[int | None]:
        leaves = pytree.tree_leaves(returned)
        return [self.numbers.get(id(x)) if isinstance(x, Tensor) else None for x in leaves]


class Recording(torch.overrides.TorchFunctionMode):
    def __init__(self, number: int) -> None:
        super().__init__()
        self.number, self.is_repeatable = number, True
        self.steps: list[Step] = []
        self.seen = Numbering()
        self.returned: list[int | None] = []
        self.results: list[int] = []
        """The tensors that it makes and returns."""
        self.written: list[int] = []
        """The outer tensors that it changes."""
        self._versions: list[int] = []

    def record(self, call: Callable[[], object]) -> object:
        with self:
            returned = call()
        seen, self.returned = self.seen, self.seen.of_returned(returned)
        outers = [seen.numbers[id(x)] for x in seen.outers]
        self.results = [
            n for n in dict.fromkeys(self.returned) if n is not None and n not in outers
        ]
        changes = zip(outers, seen.outers, self._versions, strict=False)
        self.written = [n for n, outer, version in changes if outer._version != version]
        self.is_repeatable &= are_apart(self.changed(seen), seen.outers)
        if self.is_repeatable:
            END(self.changed(seen), seen.outers, self.number)
        return returned

    def changed(self, seen: Numbering) -> list[Tensor]:
        """Its results and what it wrote, or their counterparts in another layer."""
        return [seen.tensors[number] for number in (*self.results, *self.written)]

    def __torch_function__(
        self,
        func: Callable[..., object],
        types: object,
        args: Sequence[object] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> object:
        kwargs = kwargs or {}
        if not self.is_repeatable:
            return func(*args, **kwargs)
        self.is_repeatable = False  # and so it stays if the call raises
        try:
            arguments = self.seen.of_call(args, kwargs)
        except IndescribableError:
            return func(*args, **kwargs)
        for outer in self.seen.outers[len(self._versions) :]:
            self._versions.append(outer._version)
            READ(outer, self.number)
        result = func(*args, **kwargs)
        try:
            describe(result, self.seen.of_result)
        except IndescribableError:
            return result
        self.steps.append(Step(func, arguments, result))
        self.is_repeatable = not _depends_on_data(result)
        return result


def are_apart(changed: Sequence[Tensor], outers: Sequence[Tensor]) -> bool:
    """Whether a write to any of the changed tensors would show in no other."""
    with torch._C.DisableTorchFunction():
        distinct = {id(x): x for x in (*changed, *outers)}.values()
        sharers = Counter(x.untyped_storage()._cdata for x in distinct)
        return all(sharers[x.untyped_storage()._cdata] == 1 for x in changed)


def _depends_on_data(result: object) -> bool:
    """Each layer would need symbols of its own."""
    with torch._C.DisableTorchFunction():
        leaves = [x for x in pytree.tree_leaves(result) if isinstance(x, (Tensor, *SYMBOLIC))]
        return bool(free_unbacked_symbols(leaves))
