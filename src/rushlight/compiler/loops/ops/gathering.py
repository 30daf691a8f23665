"""Operators that read at positions given by data. Every index is checked before any is used."""

from collections.abc import Sequence
from dataclasses import dataclass

from rushlight.compiler.ir.effects import ASSERT, CHECK_INDICES
from rushlight.compiler.ir.operators import Embedding
from rushlight.compiler.ir.symbolic import Dim, Shape, prod
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.fields import Field, lookup
from rushlight.compiler.loops.indices import (
    Indices,
    fresh_integer,
    position_of,
    unflatten_index,
    variable,
    with_item,
)
from rushlight.compiler.loops.ops.registry import at_least_1d, axis_of, index_function
from rushlight.compiler.loops.scalars import Load, Scalar, branch, index, where
from rushlight.compiler.loops.steps import Bind, Nest, Store
from rushlight.format.dtypes import BOOL, INT64


@index_function(CHECK_INDICES)
def check_indices(context: Context, indices: Field, size: Dim, allow_negative: bool) -> None:
    low, high = index(-size if allow_negative else 0), index(size)
    in_range = indices.to(INT64).map(lambda position: (low <= position) & (position < high))
    context.require(
        in_range, "index {0} is out of range for a dimension of size {1}", indices, size
    )


def checked(context: Context, indices: Field, size: Dim, allow_negative: bool = False) -> Field:
    """The indices as positions in range(size). The call fails if any is not."""
    indices = context.stored(indices).to(INT64)
    check_indices(context, indices, size, allow_negative)
    if allow_negative:
        return indices.map(lambda position: where(position < 0, position + index(size), position))
    return indices


@index_function(ASSERT)
def assert_true(context: Context, condition: Field, message: str) -> None:
    context.require(condition.to(BOOL), message)


def rows_at(context: Context, table: Field, indices: Field) -> Field:
    size = table.shape[0]
    rows = checked(context, indices, size)
    return Field.of(context.shape, lambda i: lookup(rows[i[:-1]], size, lambda r: table[r, i[-1]]))


@index_function(Embedding.op)
def embedding(context: Context, table: Field, indices: Field, *_: object) -> Field:
    return rows_at(context, context.rereadable(table), indices)


def _gather_along(context: Context, x: Field, axis: int, positions: Field) -> Field:
    x = context.rereadable(x)
    return Field.of(
        positions.shape,
        lambda i: lookup(positions[i], x.shape[axis], lambda p: x[with_item(i, axis, p)]),
    ).reshape(context.shape)


@index_function("gather")
def gather(context: Context, x: Field, dim: int, indices: Field, *_: object) -> Field:
    if 0 in indices.shape:
        return context.allocate(context.dtype, context.shape)
    x, axis = at_least_1d(x), axis_of(dim, x.rank)
    return _gather_along(context, x, axis, checked(context, at_least_1d(indices), x.shape[axis]))


@index_function("index_select")
def index_select(context: Context, x: Field, dim: int, indices: Field) -> Field:
    x, axis = at_least_1d(x), axis_of(dim, x.rank)
    chosen = checked(context, at_least_1d(indices), x.shape[axis])
    spread = Field.of(with_item(x.shape, axis, chosen.shape[0]), lambda i: chosen[[i[axis]]])
    return _gather_along(context, x, axis, spread)


@dataclass(frozen=True)
class Selection:
    """The elements that x[indices] names, by the rules of NumPy's advanced indexing."""

    shape: Shape
    positions: dict[int, Field]
    """For each indexed axis of x, its position at every index of the selection."""
    kept: dict[int, int]
    """For each other axis of x, the axis of the selection that runs along it."""

    @staticmethod
    def of(context: Context, x: Field, indices: Sequence[Field | None]) -> "Selection":
        given = {axis: field for axis, field in enumerate(indices) if field is not None}
        others = [axis for axis in range(x.rank) if axis not in given]
        rank = max(field.rank for field in given.values())
        aligned = [(1,) * (rank - field.rank) + field.shape for field in given.values()]
        shared = [next((s for s in sizes if s != 1), 1) for sizes in zip(*aligned, strict=True)]
        are_adjacent = max(given) - min(given) + 1 == len(given)
        first = min(given) if are_adjacent else 0
        sizes = [x.shape[axis] for axis in others]
        shape = (*sizes[:first], *shared, *sizes[first:])

        def spread(axis: int) -> Field:
            if 0 in shared:
                return Field.of(shape, lambda _: index(0))
            found = checked(context, given[axis], x.shape[axis], allow_negative=True)
            return Field.of(shape, lambda i: found.broadcast_at(i[first : first + rank]))

        kept = {axis: k if k < first else k + rank for k, axis in enumerate(others)}
        return Selection(shape, {axis: spread(axis) for axis in given}, kept)

    def source(self, i: Indices, found: dict[int, Dim]) -> list[Dim]:
        rank = len(self.positions) + len(self.kept)
        return [found[axis] if axis in found else i[self.kept[axis]] for axis in range(rank)]


@index_function("index.Tensor")
def advanced_index(context: Context, x: Field, indices: list[Field | None]) -> Field:
    x = context.rereadable(x)
    selection = Selection.of(context, x, indices)

    def element(i: Indices, found: dict[int, Dim]) -> Scalar:
        axis = next((axis for axis in selection.positions if axis not in found), None)
        if axis is None:
            return x[selection.source(i, found)]
        position = selection.positions[axis][i]
        return lookup(position, x.shape[axis], lambda p: element(i, {**found, axis: p}))

    return Field.of(selection.shape, lambda i: element(i, {}))


@index_function("nonzero")
def nonzero(context: Context, x: Field) -> Field:
    """A running count gives each element that is set its row in the result."""
    size = prod(x.shape)
    is_set = context.stored(x.to(BOOL)).reshape([size])
    counts = context.scan("add", is_set.to(INT64), 0)
    total = fresh_integer()
    context.emit(Bind(total, branch(index(size) > 0, counts[[size - 1]], 0)))
    result = context.allocate(INT64, [total.dim, x.rank])
    element, row = variable(size), variable(total.dim)
    flat = position_of(element)
    for axis, coordinate in enumerate(unflatten_index(flat, x.shape)):
        target = result[row.dim, axis]
        assert isinstance(target, Load)
        store = Store(target, index(coordinate), is_set[[flat]], ((row, counts[[flat]] - 1),))
        context.emit(Nest((element,), store, independent=1))
    return result
