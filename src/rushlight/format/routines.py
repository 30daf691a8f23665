"""Routines: the small typed programs of nests and epilogues. docs/steps.md gives their meaning.

A routine is a list of instructions. Each makes one value, which later ones name by its position.
The core's tables are generated from these, and a file holds the numbers, so they only ever grow.
"""

import struct
from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from rushlight.format.dtypes import (
    BOOL,
    CODE_OF_DTYPE,
    DTYPE_OF_CODE,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    UINT8,
    DType,
)

ABSENT = 0xFFFF
"""In place of an operand that may be left out. No routine is this long."""
AREA, GROUP = 2048, 16
"""The most elements that the core works on at a time, and the fewest. No file depends on these."""
UINT64: DType = np.dtype("uint64")
REAL = tuple(dtype for dtype in CODE_OF_DTYPE if dtype.kind != "c")
ARITHMETIC = (BOOL, INT64, UINT64, FLOAT32, FLOAT64)
"""Other types are widened to these for any arithmetic."""

_INSTRUCTION = struct.Struct("<BB7H")
_PLACE = ("#buffer", "offset", "?row_step", "?column_step", "?mask")

STRUCTURE = {
    "constant": (),
    "size": ("#number",),
    "outer": ("#number",),
    "row": (),
    "column": (),
    "sum": (),
    "load": _PLACE,
    "store": (*_PLACE, "value", "#combine"),
    "require": ("holds", "?first", "?second"),
    "loop": ("start", "stop", "terms", "#is_along"),
    "reduce": ("loop", "initial", "term", "#combine"),
    "scan": ("initial", "term", "#combine"),
}
"""The fields of each: a value, a value that may be absent (?), or a plain number (#)."""
COMBINERS = {
    "add": ARITHMETIC[1:],
    "mul": ARITHMETIC[1:],
    "max": ARITHMETIC[1:],
    "min": ARITHMETIC[1:],
    "and": (BOOL,),
    "or": (BOOL,),
}


class Form(NamedTuple):
    result: DType
    operands: tuple[DType, ...]


def _alike(arity: int, *dtypes: DType, result: DType | None = None) -> list[Form]:
    return [Form(dtype if result is None else result, (dtype,) * arity) for dtype in dtypes]


def _casts() -> list[Form]:
    narrow = [dtype for dtype in REAL if dtype not in (*ARITHMETIC, FLOAT16)]
    pairs = [
        *((a, b) for a, b in product(ARITHMETIC, ARITHMETIC) if a != b),
        *product(narrow, [INT64]),
        *product([INT64], narrow),
        *((FLOAT32, FLOAT16), (FLOAT16, FLOAT32), (INT32, FLOAT32), (INT32, FLOAT64)),
    ]
    return [Form(result, (source,)) for result, source in pairs]


_FLOATS, _INTEGERS = (FLOAT32, FLOAT64), (INT64, UINT64)
_NUMBERS = (*_INTEGERS, *_FLOATS)
_FUNCTIONS = """sqrt exp erf tanh floor ceil rint trunc acos acosh asin asinh atan atanh cos cosh
    erfc exp2 expm1 lgamma log log10 log1p log2 sin sinh tan""".split()

OPERATIONS: dict[str, list[Form]] = {
    "cast": _casts(),
    "bitcast": [Form(a, (b,)) for a, b in product(REAL, REAL) if a.itemsize == b.itemsize],
    "where": [Form(dtype, (BOOL, dtype, dtype)) for dtype in REAL],
    **{name: _alike(2, *_NUMBERS) for name in "add sub mul div max min fmod pow".split()},
    "neg": _alike(1, *_NUMBERS),
    "abs": _alike(1, INT64, *_FLOATS),
    **{name: _alike(2, *ARITHMETIC, result=BOOL) for name in ("lt", "le", "eq", "ne")},
    **{name: _alike(2, BOOL, *_INTEGERS) for name in ("and", "or", "xor")},
    "not": _alike(1, BOOL, *_INTEGERS),
    **{name: _alike(2, *_INTEGERS) for name in ("left_shift", "right_shift")},
    **{name: _alike(2, INT64) for name in ("floor_divide", "modulo", "hash")},
    **{name: _alike(1, *_FLOATS) for name in _FUNCTIONS},
    **{name: _alike(2, *_FLOATS) for name in ("atan2", "hypot", "copysign", "nextafter")},
    "round_to_bfloat16": _alike(1, FLOAT32),
    "encode": [Form(UINT8, (FLOAT32, FLOAT32, FLOAT32))],
    "decode": [Form(FLOAT32, (UINT8, FLOAT32, FLOAT32))],
    **{name: _alike(1, FLOAT32) for name in ("sigmoid", "silu", "gelu", "gelu_tanh")},
    "leaky_relu": _alike(2, FLOAT32),
}
"""Each works element by element, on the types listed. A new one goes last."""

FIRST_OPERATION = 32
NAMES = dict(enumerate(STRUCTURE)) | dict(enumerate(OPERATIONS, FIRST_OPERATION))
OPCODES = {name: opcode for opcode, name in NAMES.items()}


def fields_of(name: str) -> tuple[str, ...]:
    return STRUCTURE[name] if name in STRUCTURE else tuple("abc"[: len(OPERATIONS[name][0][1])])


def pack(name: str, dtype: DType, fields: Iterable[int]) -> bytes:
    given = tuple(fields)
    return _INSTRUCTION.pack(OPCODES[name], CODE_OF_DTYPE[dtype], *given, *[0] * (7 - len(given)))


def pack_constant(value: float, dtype: DType) -> bytes:
    """Its bytes begin at the instruction's eighth."""
    return pack("constant", dtype, ())[:8] + np.array(value, dtype).tobytes().ljust(8, b"\0")


def disassemble(routine: bytes) -> Iterator[str]:
    """It need not have been verified."""
    for position in range(len(routine) // _INSTRUCTION.size):
        start = position * _INSTRUCTION.size
        opcode, code, *numbers = _INSTRUCTION.unpack_from(routine, start)
        if opcode not in NAMES or (dtype := DTYPE_OF_CODE.get(code)) is None or dtype not in REAL:
            yield f"%{position} is unknown"
            continue
        name = NAMES[opcode]
        pairs = zip(fields_of(name), numbers, strict=False)
        words = [_describe(name, field, number) for field, number in pairs if number != ABSENT]
        if name == "constant":
            words = [str(np.frombuffer(routine, dtype, 1, start + 8)[0])]
        yield f"%{position}: {dtype} = {name} {', '.join(words)}".rstrip()


def _describe(name: str, field: str, number: int) -> str:
    if field == "#combine":
        return NAMES.get(number, str(number))
    text = str(number) if field.startswith("#") else f"%{number}"
    return f"{field.lstrip('#?')}={text}" if len(STRUCTURE.get(name, ())) > 1 else text
