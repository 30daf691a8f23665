"""Carries the tensors and numbers that attributes hold from call to call, in buffers."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from rushlight.compiler.frontend.attributes.ownership import (
    CONTAINERS,
    Slot,
    namespaces_of,
    parts_of,
    slots_in,
)
from rushlight.compiler.frontend.attributes.snapshot import Snapshot
from rushlight.compiler.frontend.exported.fx import written_in_place
from rushlight.errors import CompileError

_NUMBERS = {
    (bool, torch.SymBool): torch.bool,
    (int, torch.SymInt): torch.int64,
    (float, torch.SymFloat): torch.float64,
}
_MARK = "~"
"""Begins a buffer's name, which must differ from the attribute's, and may hold no dot."""


def number_type(value: object) -> torch.dtype | None:
    return next((dtype for kinds, dtype in _NUMBERS.items() if isinstance(value, kinds)), None)


def form_of(value: object) -> str | None:
    """What a buffer needs to stay the same. As text, since comparing sizes would add guards."""
    if isinstance(value, torch.Tensor):
        return f"{value.dtype}{value.shape}"
    return "number" if number_type(value) else None


@dataclass(frozen=True)
class Leaf:
    """A tensor or a number within an attribute."""

    slot: Slot
    place: str
    """Its subscripts."""
    number: torch.dtype | None

    @property
    def path(self) -> str:
        return self.slot.path + self.place

    @property
    def buffer(self) -> str:
        return _buffer_name(self.path)

    def as_tensor(self) -> torch.Tensor | None:
        """None if the attribute no longer has such a part."""
        value: Any = dict(parts_of(self.slot.get())).get(self.place)
        if self.number and number_type(value):
            return torch.scalar_tensor(value, dtype=self.number)
        return value if isinstance(value, torch.Tensor) and not self.number else None

    def load(self, buffer: torch.Tensor) -> None:
        value = buffer.item() if self.number else buffer.clone()
        self.slot.set(_with_part(self.slot.get(), "", {self.place: value}))


def _buffer_name(path: str) -> str:
    return _MARK + path.replace(".", "/")


def _with_part(value: object, place: str, new: Mapping[str, object]) -> object:
    """Lists and dicts are changed in place, since another attribute may share them."""
    if place in new or not isinstance(value, CONTAINERS) or isinstance(value, set):
        return new.get(place, value)
    pairs = value.items() if isinstance(value, dict) else enumerate(value)
    items = {key: _with_part(item, f"{place}[{key!r}]", new) for key, item in pairs}
    if isinstance(value, tuple):
        is_same = all(map(operator.is_, value, items.values()))
        return value if is_same else getattr(value, "_make", type(value))(items.values())
    for key, item in items.items():
        value[key] = item
    return value


def state_tensor(module: torch.nn.Module, name: str) -> torch.Tensor:
    """What the eager module now holds for the state that its program knows by this name."""
    if not name.startswith(_MARK):
        stored: torch.Tensor = operator.attrgetter(name)(module)
        return stored
    slots = (slot for space in namespaces_of(module, set()) for slot in slots_in(space))
    holders = (slot for slot in slots if name.startswith(_buffer_name(slot.path)))
    parts = (part for slot in holders for part in parts_of(slot.get(), slot.path))
    value = next(part for path, part in parts if _buffer_name(path) == name)
    return torch.as_tensor(value, dtype=number_type(value))


def name_nested_states(module: torch.nn.Module, program: ExportedProgram) -> ExportedProgram:
    """Export has no name for a tensor that is written in place inside a list or an object."""
    written = written_in_place(program)
    paths = cache(lambda: Snapshot(module).tensor_paths())
    for spec in program.graph_signature.input_specs:
        if spec.kind == InputKind.CONSTANT_TENSOR and spec.target in written:
            tensor = program.constants.pop(spec.target)
            if (path := paths().get(id(tensor))) is None:
                raise CompileError(
                    f"{type(module).__name__} writes to a tensor that it does not own, such as a "
                    "global. Keep it in a buffer: self.register_buffer(name, tensor) in __init__."
                )
            spec.target = _buffer_name(path)
            program.constants[spec.target] = tensor
    return program
