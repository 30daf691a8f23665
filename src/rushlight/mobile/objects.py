"""TorchScript's objects and types, as PyTorch Mobile's bytecode uses them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rushlight.format.program import ScriptType
from rushlight.runtime.results import named_result

_EXACT_TYPES: dict[str, type] = {
    "bool": bool,
    "int": int,
    "float": float,
    "complex": complex,
    "str": str,
    "Device": str,
    "None": type(None),
    "NoneType": type(None),
}


@dataclass(eq=False)
class ScriptObject:
    """A module, or an instance of a scripted class. Bytecode knows attributes by number."""

    class_name: str
    """Such as "__torch__.Net". Its method `forward` is the function "__torch__.Net.forward"."""
    names: tuple[str, ...] = ()
    """Of the slots. Objects that bytecode creates have none."""
    slots: list[Any] = field(default_factory=list, repr=False)


def named_tuple(kind: ScriptType, values: Sequence[Any]) -> tuple[Any, ...]:
    """A plain tuple if the file does not give the fields' names."""
    if not kind.fields:
        return tuple(values)
    return named_result(kind.name.rpartition(".")[2], kind.fields, values)


def is_instance(value: Any, kind: ScriptType, tensor: type | tuple[type, ...] = np.ndarray) -> bool:
    """A container is judged by its contents, so an empty one is of every element type."""

    def fits(item: Any, wanted: ScriptType) -> bool:
        return is_instance(item, wanted, tensor)

    match kind.name, kind.arguments:
        case "Any", _:
            return True
        case "Tensor", _:
            return isinstance(value, tensor)
        case "number" | "Scalar", _:
            return type(value) in (int, float, complex)
        case "Optional" | "Union", choices:
            is_absent = value is None and kind.name == "Optional"
            return is_absent or any(fits(value, choice) for choice in choices)
        case "List", (element,):
            return isinstance(value, list) and all(fits(item, element) for item in value)
        case "Dict", (key, item):
            return isinstance(value, dict) and all(
                fits(k, key) and fits(v, item) for k, v in value.items()
            )
        case "list" | "tuple", _:
            return isinstance(value, list if kind.name == "list" else tuple)
        case name, parts if name == "Tuple" or kind.fields:
            if kind.fields and type(value).__name__ != name.rpartition(".")[2]:
                return False
            is_as_long = isinstance(value, tuple) and len(value) == len(parts)
            return is_as_long and all(map(fits, value, parts))
        case name, _ if name in _EXACT_TYPES:
            return type(value) is _EXACT_TYPES[name]
    return isinstance(value, ScriptObject) and value.class_name == kind.name
