"""Arranges a nest's loops for the core, which takes the last two an area at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import NamedTuple

from rushlight.compiler.ir.symbolic import Symbol, hint
from rushlight.compiler.loops.indices import (
    count_of,
    extent_of,
    position_of,
    unflatten_index,
    variable,
)
from rushlight.compiler.loops.scalars import TRUE, Combine, Lookup, Op, Scalar, loads_in
from rushlight.compiler.loops.schedule import computed_first, outer_reductions
from rushlight.compiler.loops.steps import Nest, Scan, Step, Store
from rushlight.compiler.steps.costs import cycles_for_a_row
from rushlight.format.routines import COMBINERS

_OUT_OF_ORDER = 1.15
"""Memory is read a little more slowly when the loops no longer follow it."""
_MERGED = 1.15
"""What merging loops must gain, since the estimate is rough."""


class _Order(NamedTuple):
    loops: tuple[Symbol, ...]
    cycles: float


@dataclass(eq=False)
class Arranged(Nest):
    """No element of an area reads what another writes."""

    combine: str | None = None
    """Merges the value with what is stored already."""
    scan: Combine | None = None


def with_lanes(variables: Sequence[Symbol]) -> tuple[Symbol, ...]:
    """At least a row and a column."""
    return (*(variable(1) for _ in range(2 - len(variables))), *variables)


def arrange(nest: Nest) -> list[Step]:
    """It may begin with steps that are not yet arranged."""
    variables, store = nest.variables, nest.store
    if isinstance(nest, Scan) and nest.term.dtype in COMBINERS[nest.combine]:
        along = variables[nest.independent]
        loops = with_lanes([*(v for v in variables if v is not along), along])
        return [Arranged(loops, replace(store, value=nest.term), len(loops) - 1, scan=nest.combine)]
    if nest.independent == len(variables):
        return _in_any_order(variables, store)
    if merging := _as_merge(store):
        combine, value = merging
        loops = with_lanes(variables)
        independent = nest.independent + len(loops) - len(variables)
        return [Arranged(loops, replace(store, value=value), independent, combine)]
    *outer, row, column = _best_order(variables[: nest.independent], store).loops
    return [Arranged((*outer, *variables[nest.independent :], row, column), store, len(outer))]


def _in_any_order(variables: tuple[Symbol, ...], store: Store) -> list[Step]:
    best = _best_order(variables, store)
    while len(variables) > 2:
        mergers = [_merged(variables, axis, store) for axis in range(len(variables) - 1)]
        order, merger = min(((_best_order(*x), x) for x in mergers), key=lambda x: x[0].cycles)
        if order.cycles * _MERGED > best.cycles:
            break
        best, (variables, store) = order, merger
    earlier, store = without_repeated_reductions(best.loops, store)
    if earlier:
        return [*earlier, Nest(variables, store, len(variables))]
    return [Arranged(best.loops, store, len(best.loops))]


def _merged(
    variables: tuple[Symbol, ...], axis: int, store: Store
) -> tuple[tuple[Symbol, ...], Store]:
    """Two loops as one, which makes areas larger at the price of dividing some indices."""
    pair = variables[axis : axis + 2]
    both = variable(count_of(pair))
    parts = unflatten_index(position_of(both), [*map(extent_of, pair)])
    loops = (*variables[:axis], both, *variables[axis + 2 :])
    return loops, store.substitute(dict(zip(pair, parts, strict=True)))


def without_repeated_reductions(
    loops: tuple[Symbol, ...], store: Store, hoists: bool = True
) -> tuple[list[Step], Store]:
    """Only the column's loop can have a reduction hoisted out of it, and that only in a nest."""
    steps: list[Step] = []
    needed = {v for v in (loops[:-1] if hoists else loops) if extent_of(v) != 1}
    while store.condition is TRUE and not store.lookups:
        repeated = (x for x in outer_reductions(store.value) if not needed <= x.symbols)
        if (reduction := next(repeated, None)) is None:
            break
        earlier, store = computed_first(reduction, loops, store)
        steps += earlier
    return steps, store


def _best_order(variables: Sequence[Symbol], store: Store) -> _Order:
    roots: list[Scalar] = [store.target, store.value, store.condition]
    for symbol, position in reversed(store.lookups):
        roots = [Lookup(symbol, position, root) for root in roots]
    variables = [v for v in variables if extent_of(v) != 1]

    def cost(lanes: tuple[Symbol | None, ...]) -> float:
        row, column = lanes
        rows = max(hint(count_of(v for v in variables if v is not column)), 1)
        chosen = [v for v in lanes if v]
        is_in_order = chosen == variables[len(variables) - len(chosen) :]
        return rows * cycles_for_a_row(roots, row, column) * (1 if is_in_order else _OUT_OF_ORDER)

    choices: list[tuple[Symbol | None, ...]] = [*permutations(variables, 2)]
    choices += [(None, *variables)] if len(variables) == 1 else []
    if any(outer_reductions(store.value)):
        choices += [(v, None) for v in variables]
    cycles, lanes = min(((cost(x), x) for x in choices or [(None, None)]), key=lambda x: x[0])
    outer = (v for v in variables if v not in lanes)
    return _Order((*outer, *(v or variable(1) for v in lanes)), cycles)


def _as_merge(store: Store) -> tuple[str | None, Scalar] | None:
    """How the value joins what is stored, if it reads the target's memory in no other way."""
    combine, value = None, store.value
    match value:
        case Op(name, dtype, (old, new)) if old is store.target and dtype in COMBINERS.get(
            name, ()
        ):
            combine, value = name, new
    others = loads_in(value, store.condition, *(position for _, position in store.lookups))
    return None if any(x.buffer is store.target.buffer for x in others) else (combine, value)
