"""Roughly how many cycles the core takes over a routine, given its row and its column."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from rushlight.compiler.ir.symbolic import Symbol, hint, symbols_of
from rushlight.compiler.loops.indices import applications, extent_of, stride_of
from rushlight.compiler.loops.scalars import Const, Load, Lookup, Reduce, Scalar, substitute
from rushlight.format.dtypes import FLOAT32
from rushlight.format.routines import AREA, GROUP

_DISPATCH, _FOLD = 40, 10
_LEAST_SQUARE = 4
_IN_PLACE_ROW, _COPIED_ROW, _STRIDED_ROW = 1, 4, 10
_VECTORISED, _EVERY_OTHER, _TRANSPOSED = 0.1, 0.3, 0.5
_STRIDED, _DIVIDED, _GATHERED = 1.5, 1.5, 2.5
"""For each element."""


@dataclass(frozen=True)
class _Area:
    row: Symbol | None
    column: Symbol | None
    height: int
    width: int
    sources: Mapping[Symbol, frozenset[Symbol]]
    """What each index that is looked up depends on."""

    def looks_up_by(self, scalar: Scalar, symbol: Symbol | None) -> bool:
        return any(symbol in self.sources.get(own, ()) for own in scalar.symbols)

    def varies(self, scalar: Scalar, symbol: Symbol | None) -> bool:
        return symbol in scalar.symbols or self.looks_up_by(scalar, symbol)


def cycles_for_a_row(roots: Sequence[Scalar], row: Symbol | None, column: Symbol | None) -> float:
    rows, width = (max(hint(extent_of(x)), 1) if x else 1 for x in (row, column))
    height = min(rows, max(AREA // width, 1))
    return _cycles(roots, _Area(row, column, height, width, _sources(roots)), None)


@lru_cache(256)
def runs_along(reduction: Reduce) -> bool:
    """For one that does not depend on the column, whether its terms should take that place."""
    along, across = _both_ways(reduction, _Area(None, None, GROUP, 1, _sources([reduction])))
    return along <= across


def from_zero(reduction: Reduce) -> Reduce:
    """An area's loop covers the ranges of all its elements, so ranges that slide are lined up.

    A window that is only clipped at an edge stays, as its loads would lose their strides.
    """
    k, start = reduction.variable, reduction.start
    if isinstance(start, int) or any(applications(start)):
        return reduction
    body = substitute(reduction.body, {k: start + k.dim})
    return Reduce(reduction.combine, k, 0, reduction.stop - start, body)


def _sources(roots: Sequence[Scalar]) -> dict[Symbol, frozenset[Symbol]]:
    sources: dict[Symbol, frozenset[Symbol]] = {}
    for part in (part for root in roots for part in reversed([*root.walk()])):
        if isinstance(part, Lookup):
            own = part.position.symbols
            sources[part.variable] = own.union(*(sources.get(symbol, ()) for symbol in own))
    return sources


def _outside_loops(roots: Sequence[Scalar]) -> Iterator[Scalar]:
    seen, pending = set(roots), list(roots)
    while pending:
        yield (part := pending.pop())
        new = [x for x in part.children if x not in seen and not isinstance(part, Reduce)]
        seen.update(new)
        pending += new


def _cycles(roots: Sequence[Scalar], area: _Area, loop: Symbol | None) -> float:
    """Within a loop, only what depends on its variable counts."""
    parts = [x for x in _outside_loops(roots) if not loop or area.varies(x, loop)]
    total = _divisions(parts, area)
    for part in parts:
        if isinstance(part, Const | Lookup):
            continue
        by_column = area.varies(part, area.column)
        total += (2 if isinstance(part, Load) else 1) * _DISPATCH / area.height
        if isinstance(part, Reduce):
            along, across = _both_ways(part, area)
            total += along if not by_column and runs_along(part) else across
        elif by_column:
            each_row = _access(part, area, area.column, area.width) if isinstance(part, Load) else 1
            share = 1 if area.row is None or area.varies(part, area.row) else 1 / area.height
            total += (each_row + _VECTORISED * area.width) * share
        elif isinstance(part, Load):
            total += _access(part, area, area.row, area.height) / area.height
    return total


def _both_ways(reduction: Reduce, area: _Area) -> tuple[float, float]:
    """With its terms along the columns, and with a trip for each."""
    reduction = from_zero(reduction)
    k, body = reduction.variable, [reduction.body]
    span = reduction.stop - reduction.start
    varies = k.high and symbols_of(span) and not hint(span)
    terms = max(hint(extent_of(k) if varies else span), 1)
    height = min(area.height * area.width, max(AREA // terms, 1))
    along = _cycles(body, replace(area, column=k, width=terms, height=height), k) + _FOLD
    return along, terms * (_cycles(body, area, k) + _DISPATCH / area.height)


def _access(load: Load, area: _Area, lane: Symbol | None, count: int) -> float:
    """Of `count` elements along the lane."""
    if lane is None:
        return _STRIDED * count
    step = None if area.looks_up_by(load, lane) else _stride(load.offset, lane)
    if step is None:
        return _COPIED_ROW + count * _GATHERED
    if step == 2 and load.dtype == FLOAT32:
        return _COPIED_ROW + count * _EVERY_OTHER
    if step not in (0, 1):
        is_square = lane is area.column and area.row and min(count, area.height) >= _LEAST_SQUARE
        is_transposed = is_square and load.dtype == FLOAT32 and _stride(load.offset, area.row) == 1
        return count * _TRANSPOSED if is_transposed else _STRIDED_ROW + count * _STRIDED
    is_regular = (
        not (lane is area.column and area.row) or _stride(load.offset, area.row) is not None
    )
    is_in_place = is_regular and not area.looks_up_by(load, area.row) and count % GROUP == 0
    return _IN_PLACE_ROW if is_in_place else _COPIED_ROW + _VECTORISED * count


_stride = lru_cache(4096)(stride_of)


def _divisions(parts: Sequence[Scalar], area: _Area) -> float:
    """Each is done once, however many indices hold it."""
    found = {x for part in parts for dim in part.dims for x in applications(dim)}
    total = 0.0
    for symbols in (symbols_of(x.left, x.right) for x in found):
        by_row = 1 if area.row in symbols else 1 / area.height
        total += (
            _DIVIDED * by_row * (area.width if area.column in symbols else 1)
            + _DISPATCH / area.height
        )
    return total
