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
from rushlight.compiler.loops.scalars import Combine, Lookup, Op, Scalar, as_dim, loads_in
from rushlight.compiler.loops.schedule import outer_reductions, schedule
from rushlight.compiler.loops.steps import Nest, Scan, Step, Store
from rushlight.compiler.steps.borders import split_at_borders
from rushlight.compiler.steps.costs import cycles_for_a_row
from rushlight.compiler.steps.reductions import in_parts, without_repeats
from rushlight.format.routines import AREA, COMBINERS

_OUT_OF_ORDER = 1.15
"""Memory is read a little more slowly when the loops no longer follow it."""
_LEAST_GAIN = 1.15
"""What rewriting a nest must gain, since the estimate is rough."""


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
        return [_scan(nest)]
    if nest.independent == len(variables):
        return _in_any_order(variables, store)
    if merging := _as_merge(store):
        combine, value = merging
        loops = with_lanes(variables)
        independent = nest.independent + len(loops) - len(variables)
        return [Arranged(loops, replace(store, value=value), independent, combine)]
    *outer, row, column = _best_order(variables[: nest.independent], store).loops
    return [Arranged((*outer, *variables[nest.independent :], row, column), store, len(outer))]


def _scan(nest: Scan) -> Arranged:
    along, store = nest.variables[nest.independent], replace(nest.store, value=nest.term)
    loops = (*(v for v in nest.variables if v is not along), along)
    while len(loops) > 2 and hint(count_of(loops[-2:])) < AREA // 2:
        loops, store = _merged(loops, len(loops) - 3, store)
    loops = with_lanes(loops)
    return Arranged(loops, store, len(loops) - 1, scan=nest.combine)


def _in_any_order(variables: tuple[Symbol, ...], store: Store) -> list[Step]:
    if (pair := _chooses_between_two(variables, store)) is not None:
        others = tuple(v for v in variables if v is not pair)
        return [step for k in range(2) for step in schedule(others, store.substitute({pair: k}))]
    if pieces := split_at_borders(variables, store):
        return pieces
    best = _best_order(variables, store)
    while len(variables) > 2:
        mergers = [_merged(variables, axis, store) for axis in range(len(variables) - 1)]
        order, merger = min(((_best_order(*x), x) for x in mergers), key=lambda x: x[0].cycles)
        if order.cycles * _LEAST_GAIN > best.cycles:
            break
        best, (variables, store) = order, merger
    earlier, store = without_repeats(best.loops, store, hoists=True)
    if not earlier and variables:
        parts, shorter = in_parts(variables, store)
        nests = (_best_order(x.variables, x.store) for x in parts if isinstance(x, Nest))
        if parts and sum(order.cycles for order in nests) * _LEAST_GAIN < best.cycles:
            earlier, store = parts, shorter
    if earlier:
        return [*earlier, Nest(variables, store, len(variables))]
    return [Arranged(best.loops, store, len(best.loops))]


def _chooses_between_two(variables: tuple[Symbol, ...], store: Store) -> Symbol | None:
    """A loop over a complex number's parts, say. As one nest, each would compute both."""
    tests = [
        x
        for x in store.value.walk()
        if isinstance(x, Op) and x.is_comparison and all(as_dim(y) is not None for y in x.operands)
    ]
    pairs = (v for v in variables if extent_of(v) == 2 and any(x.symbols == {v} for x in tests))
    return next(pairs, None)


def _merged(
    variables: tuple[Symbol, ...], axis: int, store: Store
) -> tuple[tuple[Symbol, ...], Store]:
    """Two loops as one, which makes areas larger at the price of dividing some indices."""
    pair = variables[axis : axis + 2]
    both = variable(count_of(pair))
    parts = unflatten_index(position_of(both), [*map(extent_of, pair)])
    loops = (*variables[:axis], both, *variables[axis + 2 :])
    return loops, store.substitute(dict(zip(pair, parts, strict=True)))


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
