"""Parallel forms of what a CPU does in order: running totals, and sorting."""

from rushlight.compiler.gpu.limits import Unsupported
from rushlight.compiler.ir.symbolic import Dim, ceil_divide, hint, minimum
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.fields import Field, lookup, reduce_over
from rushlight.compiler.loops.indices import Indices, variable, with_item
from rushlight.compiler.loops.lowering import Epilogue
from rushlight.compiler.loops.ops.registry import at_least_1d, axis_of
from rushlight.compiler.loops.scalars import (
    Combine,
    Reduce,
    Scalar,
    apply,
    bitcast,
    const,
    identity_of,
    index,
    is_nan,
    load,
    where,
)
from rushlight.compiler.loops.steps import Nest, Sort, Store
from rushlight.format.dtypes import BOOL, INT32, INT64

_SCAN_BLOCK = 256
_LONGEST_SORTED = 1 << 13


def _scan(context: Context, combine: Combine, x: Field, axis: int) -> Field:
    """Each result joins the totals of the earlier blocks to a part of its own, so none waits."""
    terms, length = context.stored(x), x.shape[axis]

    def total(field: Field, i: Indices, start: Dim, stop: Dim) -> Scalar:
        k = variable(field.shape[axis])
        return Reduce(combine, k, start, stop, field[with_item(i, axis, k.dim)])

    def of_block(i: Indices) -> Scalar:
        start = i[axis] * _SCAN_BLOCK
        return total(terms, i, start, minimum(start + _SCAN_BLOCK, length))

    def up_to(i: Indices) -> Scalar:
        block = i[axis] // _SCAN_BLOCK
        own = total(terms, i, block * _SCAN_BLOCK, i[axis] + 1)
        return apply(combine, total(blocks, i, 0, block), own)

    shape = with_item(x.shape, axis, ceil_divide(length, _SCAN_BLOCK))
    blocks = context.copy(Field.of(shape, of_block))
    return context.copy(Field.of(x.shape, up_to))


def _is_long(x: Field, dim: int) -> bool:
    return x.rank > 0 and hint(x.shape[dim]) > _SCAN_BLOCK


def cumulative_sum(
    context: Context, epilogue: Epilogue, x: Field, dim: int, _: object
) -> Field | None:
    if not _is_long(x, dim):
        return None
    return epilogue(_scan(context, "add", x.to(context.dtype).widened(), dim % x.rank))


def running_extreme(
    combine: Combine, context: Context, _: Epilogue, x: Field, dim: int
) -> list[Field]:
    """One scan finds the extremes, and another the last place so far that held one."""
    scan = _scan if _is_long(x, dim) else Context.scan
    x, axis = context.stored(at_least_1d(x).widened()), axis_of(dim, x.rank)
    extremes = scan(context, combine, x, axis)

    def record(i: Indices) -> Scalar:
        return where(x[i].equals(extremes[i]) | is_nan(x[i]), index(i[axis]), 0)

    def value(i: Indices) -> Scalar:
        return lookup(positions[i], x.shape[axis], lambda p: x[with_item(i, axis, p)])

    positions = scan(context, "max", Field.of(x.shape, record), axis)
    return [field.reshape(context.shape) for field in (Field.of(x.shape, value), positions)]


def _key(value: Scalar) -> Scalar:
    """An integer that orders as the value does, with both zeros equal and NaN greatest."""
    if value.dtype.kind != "f":
        return value
    magnitude = bitcast(abs(value), INT32)
    return where(is_nan(value), identity_of("min", INT32), where(value < 0, -magnitude, magnitude))


def sorting_nests(step: Sort) -> list[Nest]:
    """A key's rank is the count of those before it. That takes no turns, but quadratic work."""
    if hint(step.length) > _LONGEST_SORTED:
        raise Unsupported(f"it sorts rows of at most {_LONGEST_SORTED}")
    row, own, place = map(variable, (step.rows, step.length, step.kept))
    first = row.dim * step.length
    key = _key(load(step.values, first + own.dim))
    keys, ranks = (Buffer(dtype, step.values.count) for dtype in (key.dtype, INT32))

    def precedes(other: Indices) -> Scalar:
        theirs, ours = (load(keys, first + k) for k in (other[0], own.dim))
        return where(index(other[0]) < index(own.dim), theirs <= ours, theirs < ours).to(INT32)

    def if_placed(k: Indices) -> Scalar:
        rank = load(ranks, first + k[0]) - (load(step.skipped, row.dim) + index(place.dim)).to(
            INT32
        )
        return where(rank.to(BOOL), const(0, INT32), index(k[0]).to(INT32))

    rank, position = (reduce_over("add", (step.length,), term) for term in (precedes, if_placed))
    target = load(step.positions, row.dim * step.kept + place.dim)
    key = ~key if step.is_descending else key
    return [
        Nest((row, own), Store(load(keys, first + own.dim), key), 2, label=step.label),
        Nest((row, own), Store(load(ranks, first + own.dim), rank), 2, label=step.label),
        Nest((row, place), Store(target, position.to(INT64)), 2, label=step.label),
    ]
