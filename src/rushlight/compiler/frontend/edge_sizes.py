"""Decides which of the smallest sizes a traced graph may serve.

Torch traces as if every dynamic size were at least 2, and guards that sizes derived from them are
not 0 or 1 either. Most graphs are right there all the same. But x[:2] has a fixed length only from
2 up, and a Python branch on `size == 1` leaves no trace at all. So each such size is tried.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import sympy

from rushlight.compiler.frontend.guards import Author
from rushlight.compiler.frontend.trials import Point, Trials

_SEARCHED_SIZES = range(65)
_LARGEST_TRIED = 4096


class Range(NamedTuple):
    """The bounds of a symbol that no guard explains."""

    low: int
    high: int | None
    is_size: bool
    """As against an int argument."""


Ranges = Mapping[Any, Range]


def revise_guards(
    declared: list[Any], traced: Mapping[Any, Author], ranges: Ranges, trials: Trials
) -> list[Any]:
    """The guards without those that refuse good sizes, and with more that refuse bad ones."""
    doubtful = [
        guard
        for guard, author in traced.items()
        if _may_be_artefact(guard, author, ranges, trials.has_eager)
    ]
    kept = [*declared, *(guard for guard in traced if guard not in doubtful)]

    def works_where(left: Any, right: Any) -> bool:
        points = list(_witnesses(left - right, kept, ranges, trials.example))
        return bool(points) and all(map(trials.works, points))

    for guard in doubtful:
        if floor := _as_floor(guard):
            size, low = floor
            while low > 0 and works_where(size, low - 1):
                low -= 1
            kept.append(sympy.Ge(size, low, evaluate=False))
        elif not works_where(guard.lhs, guard.rhs):
            kept.append(guard)
    return _refuse_bad_edges(kept, ranges, trials)


def _refuse_bad_edges(guards: list[Any], ranges: Ranges, trials: Trials) -> list[Any]:
    def is_wrongly_allowed(symbols: list[Any], size: int) -> bool:
        point = trials.example | dict.fromkeys(symbols, size)
        return all(_holds(guard, point) for guard in guards) and not trials.works(point)

    may_be_one = [symbol for symbol, each in ranges.items() if each.is_size and each.low <= 1]
    for symbol in may_be_one:
        if is_wrongly_allowed([symbol], 1):
            # Sizes that were equal in the example may be meant to be, and be right at 1 together.
            peers = [s for s in may_be_one if trials.example[s] == trials.example[symbol]]
            guard = sympy.Ge(symbol, 2, evaluate=False)
            if not is_wrongly_allowed(peers, 1):
                guard = guard | sympy.And(*(sympy.Eq(peer, 1) for peer in peers))
            guards.append(guard)
        elif ranges[symbol].low == 0 and is_wrongly_allowed([symbol], 0):
            guards.append(sympy.Ge(symbol, 1, evaluate=False))
    if may_be_one and is_wrongly_allowed(may_be_one, 1):
        guards.append(sympy.Or(*(sympy.Ne(symbol, 1) for symbol in may_be_one)))
    return guards


def allows_one_more(symbol: Any, guards: list[Any], ranges: Ranges, trials: Trials) -> bool:
    """From position + length <= 8 torch infers position <= 6, as if no length could be 1."""
    high, is_size = ranges[symbol].high, ranges[symbol].is_size
    related = {s for guard in guards if symbol in guard.free_symbols for s in guard.free_symbols}
    ones = {s: 1 for s in related - {symbol} if ranges[s].is_size and ranges[s].low <= 1}
    if not ones or high is None or (is_size and high > _LARGEST_TRIED):
        return False
    point = trials.example | ones | {symbol: high + 1}
    return all(_holds(guard, point) for guard in guards) and trials.works(point)


def _may_be_artefact(guard: Any, author: Author, ranges: Ranges, has_eager: bool) -> bool:
    """Such as `length - 1 != 1`, from one of torch's tests for broadcasting or contiguity."""
    if isinstance(guard, sympy.Ne):
        is_edge, is_torchs_form = guard.rhs in (0, 1), guard.rhs == 1
    elif floor := _as_floor(guard):
        is_edge, is_torchs_form = True, floor[1] == 2 and isinstance(guard, sympy.Ge)
    else:
        return False
    if any("Mod" in type(part).__name__ for part in sympy.preorder_traversal(guard)):
        return author is Author.TORCH and is_torchs_form
    if author is Author.UNKNOWN and not has_eager:
        return is_torchs_form and all(ranges[symbol].is_size for symbol in guard.free_symbols)
    return author is Author.TORCH or (is_edge and has_eager)


def _as_floor(guard: Any) -> tuple[Any, int] | None:
    """The size and the number of a guard that the size is at least 1 or 2."""
    if isinstance(guard, sympy.Ge | sympy.Gt | sympy.Le | sympy.Lt) and guard.lts.is_Integer:
        low = int(guard.lts) + isinstance(guard, sympy.Gt | sympy.Lt)
        if low in (1, 2) and guard.gts.is_integer:
            return guard.gts, low
    return None


def _witnesses(
    difference: Any, guards: list[Any], ranges: Ranges, example: Point
) -> Iterator[Point]:
    """The least and the greatest sizes at which the difference is 0, moving one symbol or all."""
    symbols = [symbol for symbol in ranges if symbol in difference.free_symbols]
    numbers = {abs(int(number)) for number in difference.atoms(sympy.Integer)}
    sizes = sorted({*_SEARCHED_SIZES, *numbers, *example.values()})
    is_zero = sympy.Eq(difference, 0, evaluate=False)
    for moved in dict.fromkeys((*((symbol,) for symbol in symbols), tuple(symbols))):
        low = max(ranges[symbol].low for symbol in moved)
        high = min(min(ranges[symbol].high or _LARGEST_TRIED, _LARGEST_TRIED) for symbol in moved)
        points = (example | dict.fromkeys(moved, size) for size in sizes if low <= size <= high)
        found = [point for point in points if all(_holds(g, point) for g in (is_zero, *guards))]
        found = [point for point in found if point[moved[0]]] or found  # 0 has a trial of its own
        yield from (*found[:1], *found[-1:])


def _holds(guard: Any, point: Point) -> bool:
    try:
        return bool(guard.xreplace({symbol: sympy.Integer(v) for symbol, v in point.items()}))
    except (ZeroDivisionError, TypeError, AssertionError):
        return False
