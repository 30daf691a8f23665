"""TorchScript's objects and types, as PyTorch Mobile's bytecode uses them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rushlight.format.container import Malformed
from rushlight.format.program import ScriptType
from rushlight.runtime.results import named_result

__all__ = ["ScriptObject", "ScriptType", "is_instance", "named_tuple", "parse_type"]

_MAX_NESTING = 50
_TOKEN = re.compile(r"[\[\],]|[^\[\],\s]+")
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


def parse_type(text: str) -> ScriptType:
    """Reads "Dict[str, List[int]]", or "__torch__.Pair[NamedTuple, [[a, int], [b, Tensor]]]"."""
    tokens = _TOKEN.findall(text)[::-1]

    def accept(token: str) -> bool:
        return tokens[-1:] == [token] and bool(tokens.pop())

    def read(depth: int) -> ScriptType:
        """A name, a bracketed list, or both."""
        if not tokens or depth > _MAX_NESTING:
            raise Malformed(f"the type {text[:200]!r} cannot be read")
        name = "" if tokens[-1] in ("[", "]", ",") else tokens.pop()
        parts = []
        if accept("["):
            while not accept("]"):
                parts.append(read(depth + 1))
                accept(",")
        if [part.name for part in parts] == ["NamedTuple", ""]:
            pairs = [pair.arguments for pair in parts[1].arguments]
            if any(len(pair) != 2 for pair in pairs):
                raise Malformed(f"the fields of {name!r} cannot be read")
            return ScriptType(name, tuple(p[1] for p in pairs), tuple(p[0].name for p in pairs))
        return ScriptType(name, tuple(part for part in parts if part.name != "()"))

    parsed = read(0)
    if tokens or not parsed.name:
        raise Malformed(f"the type {text[:200]!r} cannot be read")
    return parsed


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
