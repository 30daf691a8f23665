"""The pool that holds every literal, name and size of a file once.

It is three flat vectors, so that Python reads it in one pass and not field by field.
"""

import struct
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from rushlight.errors import FileError
from rushlight.format.container import Malformed
from rushlight.format.dtypes import CODE_OF_DTYPE
from rushlight.format.generated.program_generated import TermKind
from rushlight.format.program import Literal, WeightRef
from rushlight.format.sizes import OPERATIONS, Formula, Size

MAX_RANK = 64
MAX_DEPTH = 200
MAX_EXPANDED_TERMS = 1 << 22
"""Terms share their parts, so a small file could otherwise spell out an enormous one."""

_DOUBLE = struct.Struct("<d")
_SIGNED = struct.Struct("<q")

Constant: TypeAlias = "Literal | WeightRef | bytes"
Term: TypeAlias = "Constant | Size"
Record = tuple[int, int, int]
"""A term's kind, count and value."""


class TermWriter:
    def __init__(self) -> None:
        self.records: list[Record] = []
        self.operands: list[int] = []
        self.text = bytearray()
        self._indices: dict[tuple[int, int | bytes | tuple[int, ...]], int] = {}

    def add(self, value: Term) -> int:
        key = kind, content = self._split(value)
        if key not in self._indices:
            self._indices[key] = len(self.records)
            if isinstance(content, bytes):
                self.records.append((kind, len(content), len(self.text)))
                self.text += content
            elif isinstance(content, tuple):
                self.records.append((kind, len(content), len(self.operands)))
                self.operands += content
            else:
                self.records.append((kind, 0, content))
        return self._indices[key]

    def add_all(self, values: Iterable[Term]) -> tuple[int, ...]:
        return tuple(map(self.add, values))

    def _split(self, value: object) -> tuple[int, int | bytes | tuple[int, ...]]:
        match value:
            case str():
                return TermKind.Text, value.encode("utf-8", "surrogatepass")
            case bytes():
                return TermKind.Routine, value
            case None:
                return TermKind.Nothing, 0
            case bool():
                return TermKind.Bool, int(value)
            case int() if -(2**63) <= value < 2**63:
                return TermKind.Signed, int(value)
            case int() if 0 <= value < 2**64:
                return TermKind.Unsigned, value - 2**64
            case float():
                return TermKind.Float, _SIGNED.unpack(_DOUBLE.pack(value))[0]
            case complex():
                return TermKind.Complex, self.add_all((value.real, value.imag))
            case tuple():
                return TermKind.Tuple, self.add_all(value)
            case Formula():
                return TermKind.Formula, self.add_all((value.op, *value.operands))
            case WeightRef():
                return TermKind.Weight, value.index
            case np.generic() if value.dtype in CODE_OF_DTYPE:
                return self._split(value.item())
        raise FileError(
            f"A file cannot hold the constant {value!r}. It holds None, bools, 64-bit integers, "
            "floats, complex numbers, strings and tuples of these."
        )


def written_out_length(records: Iterable[Sequence[int]]) -> int:
    """Of the terms, with the text and the lists of parts that they may share."""
    simple = {*range(TermKind.Complex)} - {TermKind.Text}
    return sum(1 if kind in simple else 1 + count for kind, count, _ in records)


class TermReader:
    """Decodes the pool, and hands out terms that are of the kind that a field needs."""

    def __init__(
        self, records: Iterable[Sequence[int]], operands: tuple[int, ...], text: bytes
    ) -> None:
        self._values: list[Any] = []
        extents: dict[int, tuple[int, int]] = {}  # the depth and expanded size of compound terms
        for index, (kind, count, value) in enumerate(records):
            if kind < TermKind.Complex or kind == TermKind.Routine:
                self._values.append(_decode_simple(kind, count, value, text))
                continue
            parts = operands[value : value + count]
            if value < 0 or len(parts) != count or max(parts, default=-1) >= index:
                raise Malformed(f"term {index} is made of terms that do not precede it")
            inner = [extents.get(part, (0, 1)) for part in parts]
            depth = 1 + max((depth for depth, _ in inner), default=0)
            size = 1 + sum(size for _, size in inner)
            if depth > MAX_DEPTH or size > MAX_EXPANDED_TERMS:
                raise Malformed(f"term {index} is too deeply nested or too large")
            extents[index] = depth, size
            self._values.append(self._decode_compound(kind, parts))

    def _decode_compound(self, kind: int, parts: tuple[int, ...]) -> "Literal | Formula":
        if kind == TermKind.Tuple:
            return tuple(map(self.literal, parts))
        if kind == TermKind.Complex:
            real, imaginary = (self._typed(part, (float,), "a float") for part in parts)
            return complex(real, imaginary)
        if kind == TermKind.Formula and len(parts) > 1 and self.text(parts[0]) in OPERATIONS:
            return Formula(self.text(parts[0]), tuple(map(self.size, parts[1:])))
        raise Malformed(f"a term of kind {kind} is of no known form")

    def text(self, index: int) -> str:
        text: str = self._typed(index, (str,), "text")
        return text

    def size(self, index: int) -> Size:
        size: Size = self._typed(index, (int, str, Formula), "a size")
        return size

    def literal(self, index: int) -> Literal:
        literal: Literal = self._typed(index, _LITERAL_TYPES, "a literal")
        return literal

    def literals(self, index: int) -> tuple[Literal, ...]:
        literals: tuple[Literal, ...] = self._typed(index, (tuple,), "a tuple")
        return literals

    def constant(self, index: int) -> Constant:
        constant: Constant = self._typed(index, _CONSTANT_TYPES, "a constant")
        return constant

    def shape(self, index: int) -> tuple[int, ...]:
        shape: tuple[int, ...] = self._typed(index, (tuple,), "a shape")
        if len(shape) > MAX_RANK or not all(type(x) is int and 0 <= x < 2**63 for x in shape):
            raise Malformed(f"term {index} is not a shape")
        return shape

    def _typed(self, index: int, types: tuple[type, ...], what: str) -> Any:
        if index >= len(self._values) or type(self._values[index]) not in types:
            raise Malformed(f"term {index} is not {what}")
        return self._values[index]


_LITERAL_TYPES = (int, tuple, float, bool, type(None), str, complex)
_CONSTANT_TYPES = (WeightRef, bytes, *_LITERAL_TYPES)


def _decode_simple(kind: int, count: int, value: int, text: bytes) -> Constant:
    match kind:
        case TermKind.Text | TermKind.Routine:
            if not 0 <= value <= len(text) - count:
                raise Malformed("a string lies outside the program's text")
            span = text[value : value + count]
            return span if kind == TermKind.Routine else span.decode("utf-8", "surrogatepass")
        case TermKind.Signed:
            return value
        case TermKind.Weight:
            return WeightRef(value)
        case TermKind.Float:
            return float(_DOUBLE.unpack(_SIGNED.pack(value))[0])
        case TermKind.Bool:
            return bool(value)
        case TermKind.Unsigned:
            return value % 2**64
    return None
