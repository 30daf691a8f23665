"""Python's plain objects as the core's trees of values, and back."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from rushlight.errors import InputError
from rushlight.runtime.c_tensors import Tensors, view_of
from rushlight.runtime.library import ffi

_NONE, _TRUTH, _INTEGER, _REAL, _TEXT, _TENSOR, _LIST, _MAP = (
    ffi.typeof("rushlight_kind").relements[f"RUSHLIGHT_{name}"]
    for name in "NONE TRUTH INTEGER REAL TEXT TENSOR LIST MAP".split()
)


def utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"{text[:40]!r} is not valid text. Encode it as UTF-8.") from error


def from_value(value: Any) -> Any:
    """It shares no memory with the tree."""
    kind = value.kind
    if kind == _TEXT:
        return ffi.unpack(value.text, value.count).decode("utf-8", "replace")
    if kind in (_LIST, _MAP):
        items = [from_value(value.items[n]) for n in range(value.count)]
        return items if kind == _LIST else dict(zip(items[::2], items[1::2], strict=True))
    if kind == _TENSOR:
        return view_of(value.tensor).copy()
    return {_TRUTH: bool(value.integer), _INTEGER: value.integer, _REAL: value.real}.get(kind)


class Value:
    """A tree for the core, which may read `pointer` while this lives. Bytes become a text."""

    def __init__(self, content: object) -> None:
        self._needed: list[object] = []
        self.pointer = ffi.new("rushlight_value *", self._fields(content))

    def _fields(self, content: object) -> dict[str, object]:
        match content:
            case None:
                return {"kind": _NONE}
            case bool():
                return {"kind": _TRUTH, "integer": content}
            case Integral():
                return {"kind": _INTEGER, "integer": int(content)}
            case Real():
                return {"kind": _REAL, "real": float(content)}
            case str():
                return self._fields(utf8(content))
            case bytes():
                self._needed.append(text := ffi.new("char[]", content))
                return {"kind": _TEXT, "count": len(content), "text": text}
            case np.ndarray():
                array = np.require(content, requirements=("C", "A"))
                self._needed += [array, tensors := Tensors.over([array])]
                return {"kind": _TENSOR, "tensor": tensors.each[0]}
            case Mapping():
                return self._fields([x for pair in content.items() for x in pair]) | {"kind": _MAP}
            case list() | tuple():
                items = ffi.new("rushlight_value[]", [*map(self._fields, content)])
                self._needed.append(items)
                return {"kind": _LIST, "count": len(content), "items": items}
        raise TypeError(f"The core has no value for a {type(content).__name__}.")
