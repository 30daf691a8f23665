"""Parallel forms of what a CPU does in order: running sums, and sorting."""

from rushlight.compiler.gpu.limits import Unsupported
from rushlight.compiler.ir.symbolic import Dim, ceil_divide, hint, minimum
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.fields import Field, reduce_over
from rushlight.compiler.loops.indices import Indices, variable, with_item
from rushlight.compiler.loops.lowering import Epilogue
from rushlight.compiler.loops.scalars import Reduce, Scalar, const, index, load, where
from rushlight.compiler.loops.steps import Nest, Sort, Store
from rushlight.format.dtypes import BOOL, INT32, INT64

_SCAN_BLOCK = 256
_LONGEST_SORTED = 1 << 13


def cumulative_sum(
    context: Context, epilogue: Epilogue, x: Field, dim: int, _: object
) -> Field | None:
    """Each result adds the totals of the earlier blocks to a part of its own, so none waits."""
    if not x.rank or hint(length := x.shape[dim]) <= _SCAN_BLOCK:
        return None
    terms, axis = context.stored(x.to(context.dtype).widened()), dim % x.rank

    def total(field: Field, i: Indices, start: Dim, stop: Dim) -> Scalar:
        k = variable(field.shape[axis])
        return Reduce("add", k, start, stop, field[with_item(i, axis, k.dim)])

    def of_block(i: Indices) -> Scalar:
        start = i[axis] * _SCAN_BLOCK
        return total(terms, i, start, minimum(start + _SCAN_BLOCK, length))

    def up_to(i: Indices) -> Scalar:
        block = i[axis] // _SCAN_BLOCK
        return total(blocks, i, 0, block) + total(terms, i, block * _SCAN_BLOCK, i[axis] + 1)

    shape = with_item(x.shape, axis, ceil_divide(length, _SCAN_BLOCK))
    blocks = context.copy(Field.of(shape, of_block))
    return epilogue(context.copy(Field.of(x.shape, up_to)))


def sorting_nests(step: Sort) -> list[Nest]:
    """A key's rank is the count of those before it. That takes no turns, but quadratic work."""
    if hint(step.length) > _LONGEST_SORTED:
        raise Unsupported(f"it sorts rows of at most {_LONGEST_SORTED}")
    row, own, place = map(variable, (step.rows, step.length, step.kept))
    ranks, first = Buffer(INT32, step.keys.count), row.dim * step.length

    def precedes(other: Indices) -> Scalar:
        theirs, ours = (load(step.keys, first + k) for k in (other[0], own.dim))
        return where(index(other[0]) < index(own.dim), theirs <= ours, theirs < ours).to(INT32)

    def if_placed(k: Indices) -> Scalar:
        rank = load(ranks, first + k[0]) - index(place.dim).to(INT32)
        return where(rank.to(BOOL), const(0, INT32), index(k[0]).to(INT32))

    rank, position = (reduce_over("add", (step.length,), term) for term in (precedes, if_placed))
    target = load(step.positions, row.dim * step.kept + place.dim)
    return [
        Nest((row, own), Store(load(ranks, first + own.dim), rank), 2, label=step.label),
        Nest((row, place), Store(target, position.to(INT64)), 2, label=step.label),
    ]
