"""Chooses between an invocation for each of a nest's results and a workgroup for each row."""

from dataclasses import replace

from rushlight.compiler.gpu.quads import in_quads
from rushlight.compiler.gpu.schedules import THREADS, Elements, Rows, workgroups_for
from rushlight.compiler.ir.symbolic import hint, prod
from rushlight.compiler.loops.fields import reduce_over
from rushlight.compiler.loops.indices import Indices, count_of, flatten_index, positions_of
from rushlight.compiler.loops.scalars import Reduce, Scalar, branch, load, sums_in
from rushlight.compiler.loops.schedule import computed_first, outer_reductions, replace_part
from rushlight.compiler.loops.steps import Nest
from rushlight.compiler.loops.templates.steps import Depthwise, in_panels
from rushlight.format.dtypes import FLOAT32

# A reduction is worth a workgroup if its row has this many terms, or a lone result that many.
_TERMS_FOR_A_ROW, _TERMS_FOR_A_RESULT = 16, 256
_ENOUGH_RESULTS = 1 << 15
_ENOUGH_ROWS, _LONG_ROW = 32, 1 << 13


def schedule_nest(nest: Nest) -> Elements | Rows:
    shared = _shallow_reductions(nest)
    if not shared and _is_plain(nest) and hint(count_of(nest.variables)) < _ENOUGH_RESULTS:
        shared = [r for r in outer_reductions(nest.store.value) if r.terms >= _TERMS_FOR_A_RESULT]
    if shared:
        depth = max(_depth(reduction, nest) for reduction in shared)
        outer, inner = nest.variables[:depth], nest.variables[depth:]
        threads = THREADS if max(r.terms for r in shared) > THREADS else THREADS // 4
        return Rows(outer, inner, shared, nest.store, extents=(count_of(outer),), threads=threads)
    variables, serial = nest.variables[: nest.independent], nest.variables[nest.independent :]
    store = nest.store
    if variables and _is_plain(nest):
        last, store = in_quads(variables[-1], store)
        variables = (*variables[:-1], last)
    return Elements(variables, serial, store, extents=(workgroups_for(variables),))


def with_one_kind_of_row(nest: Nest) -> list[Nest]:
    """Computes beforehand the reductions that a workgroup of the nest could not share."""
    depths = {r: _depth(r, nest) for r in _shallow_reductions(nest)}
    for reduction, depth in depths.items():
        rows, row = hint(count_of(nest.variables[:depth])), hint(count_of(nest.variables[depth:]))
        if depth < max(depths.values()) or (rows < _ENOUGH_ROWS and row > _LONG_ROW):
            earlier, store = computed_first(reduction, nest.variables, nest.store)
            nests = [s for s in (*earlier, replace(nest, store=store)) if isinstance(s, Nest)]
            return [s for n in nests for s in with_one_kind_of_row(replace(n, label=nest.label))]
    return [nest]


def depthwise_nest(step: Depthwise) -> Nest:
    sample, channel, *pixel = positions_of(step.variables)
    taps = step.window.taps

    def term(tap: Indices) -> Scalar:
        source, exists = step.window.source(tuple(pixel), tap)
        weight = load(step.weights, in_panels(channel, flatten_index(tap, taps), prod(taps)))
        return branch(exists, step.source[(sample, channel, *source)], 0) * weight.to(FLOAT32)

    value, total = step.store.value, reduce_over("add", taps, term)
    for part in sums_in(value):
        value = replace_part(value, part, total)
    variables = (step.variables[0], *step.variables[2:], step.variables[1])
    return Nest(variables, replace(step.store, value=value), len(variables), label=step.label)


def _depth(reduction: Reduce, nest: Nest) -> int:
    return max((k + 1 for k, v in enumerate(nest.variables) if v in reduction.symbols), default=0)


def _is_plain(nest: Nest) -> bool:
    return nest.independent == len(nest.variables) and not nest.store.lookups


def _shallow_reductions(nest: Nest) -> list[Reduce]:
    """The long ones that several results have in common."""
    found = outer_reductions(nest.store.value) if _is_plain(nest) else ()
    long = (reduction for reduction in found if reduction.terms >= _TERMS_FOR_A_ROW)
    return [reduction for reduction in long if _depth(reduction, nest) < len(nest.variables)]
