"""Sizes as a file holds them: formulas over named dimensions."""

import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

Size: TypeAlias = "int | str | Formula"
"""A number, the name of a symbol, or a formula."""
INT64_RANGE = range(-(2**63), 2**63)
MOST_BYTES = 1 << 48
"""A larger tensor is refused before its size can wrap round."""


@dataclass(frozen=True)
class Formula:
    """An operation folded over its operands from the left. Comparisons give 0 or 1."""

    op: str
    operands: tuple[Size, ...]


OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "min": min,
    "max": max,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    "and": operator.and_,
    "or": operator.or_,
}


def evaluate(size: Size, symbols: Mapping[str, int]) -> int:
    return _evaluate(size, symbols, {})


def _evaluate(size: Size, symbols: Mapping[str, int], known: dict[int, int]) -> int:
    """A file's formulas share their parts, and each is worked out once."""
    if not isinstance(size, Formula):
        return symbols[size] if isinstance(size, str) else size
    if id(size) not in known:
        operands = (_evaluate(operand, symbols, known) for operand in size.operands)
        known[id(size)] = int(reduce(OPERATIONS[size.op], operands))
    return known[id(size)]


def meets(guards: Iterable[Size], symbols: Mapping[str, int]) -> bool:
    try:
        return all(evaluate(guard, symbols) for guard in guards)
    except ZeroDivisionError:
        return False


def symbols_in(size: Size) -> set[str]:
    parts, seen = [size], set()
    for part in parts:
        if isinstance(part, Formula) and id(part) not in seen:
            seen.add(id(part))
            parts += part.operands
    return {part for part in parts if isinstance(part, str)}


def describe(size: Size, nested: bool = False) -> str:
    if not isinstance(size, Formula):
        return str(size)
    if size.op in ("min", "max"):
        return f"{size.op}({', '.join(describe(s) for s in size.operands)})"
    text = f" {size.op} ".join(describe(s, nested=True) for s in size.operands)
    return f"({text})" if nested else text
