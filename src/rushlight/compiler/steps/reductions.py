"""Moves reductions into nests of their own, where the core would otherwise take them slowly."""

from rushlight.compiler.ir.symbolic import Dim, Symbol, ceil_divide, hint, symbols_of
from rushlight.compiler.loops.indices import count_of, extent_of, variable
from rushlight.compiler.loops.scalars import TRUE, Reduce, Scalar, branch, index, substitute
from rushlight.compiler.loops.schedule import computed_first, outer_reductions, replace_part
from rushlight.compiler.loops.steps import Step, Store
from rushlight.format.routines import AREA

_LEAST_PARTS, _MOST_PARTS = 8, 32
_LEAST_TERMS_IN_A_PART = 8


def without_repeats(
    loops: tuple[Symbol, ...], store: Store, hoists: bool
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


def in_parts(loops: tuple[Symbol, ...], store: Store) -> tuple[list[Step], Store]:
    """A long reduction into a few columns first gives several partial totals, one in each row."""
    room = min(AREA // max(hint(count_of(loops)), 1), _MOST_PARTS)
    if room < _LEAST_PARTS or store.condition is not TRUE or store.lookups:
        return [], store
    for whole in reversed([*outer_reductions(store.value)]):
        inner = _innermost(whole)
        terms = hint(inner.stop - inner.start)
        most = min(room, terms // _LEAST_TERMS_IN_A_PART)
        is_regular = symbols_of(inner.start, inner.stop).isdisjoint(loops)
        if most >= _LEAST_PARTS and is_regular and loops[-1] in whole.symbols:
            count = next((n for n in range(most, most // 2, -1) if terms % n == 0), most)
            part = variable(count)
            partial = _every_nth(whole, part.dim, count)
            total = Reduce(whole.combine, part, 0, count, partial)
            store = Store(store.target, replace_part(store.value, whole, total))
            return computed_first(partial, (*loops[:-1], part, loops[-1]), store)
    return [], store


def _innermost(reduction: Reduce) -> Reduce:
    body = reduction.body
    return (
        _innermost(body)
        if isinstance(body, Reduce) and body.combine == reduction.combine
        else reduction
    )


def _every_nth(reduction: Reduce, first: Dim, n: int) -> Scalar:
    k, start, stop, body = reduction.variable, reduction.start, reduction.stop, reduction.body
    if _innermost(reduction) is not reduction and isinstance(body, Reduce):
        return Reduce(reduction.combine, k, start, stop, _every_nth(body, first, n))
    trip, trips = variable(ceil_divide(extent_of(k), n)), ceil_divide(stop - start, n)
    position = start + trip.dim * n + first
    exists = TRUE if (stop - start) % n == 0 else index(position) < index(stop)
    term = branch(exists, substitute(body, {k: position}), reduction.identity)
    return Reduce(reduction.combine, trip, 0, trips, term)
