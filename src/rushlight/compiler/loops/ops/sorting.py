"""Sorting and selection. Both sort integer keys, and then gather the values."""

from rushlight.compiler.ir.symbolic import Dim, prod
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.fields import Field, lookup
from rushlight.compiler.loops.ops.registry import at_least_1d, axis_of, index_function
from rushlight.compiler.loops.scalars import Scalar, bitcast, identity_of, index, is_nan, where
from rushlight.compiler.loops.steps import Sort
from rushlight.format.dtypes import FLOAT32, FLOAT64, INT32, INT64


def _key(value: Scalar) -> Scalar:
    """An integer that orders as the value does, with both zeros equal and NaN greatest."""
    if value.dtype.kind != "f":
        return value.to(INT64)
    real, bits = (FLOAT64, INT64) if value.dtype == FLOAT64 else (FLOAT32, INT32)
    magnitude = bitcast(abs(value.to(real)), bits).to(INT64)
    return where(is_nan(value), identity_of("min", INT64), where(value < 0, -magnitude, magnitude))


def _first_in_order(
    context: Context, x: Field, dim: int, kept: Dim | None, descending: bool
) -> list[Field]:
    x, axis = at_least_1d(x), axis_of(dim, x.rank)
    axes = [*(other for other in range(x.rank) if other != axis), axis]
    rows = context.stored(x).permute(axes)
    *outer, length = rows.shape
    kept = length if kept is None else kept
    context.require(index(kept) <= index(length), "k is {0}, of only {1} elements", kept, length)
    keys = context.copy(rows.map(lambda value: ~_key(value) if descending else _key(value)))
    positions = context.allocate(INT64, [*outer, kept])
    context.emit(Sort(keys.buffer, positions.buffer, prod(outer), length, kept))
    values = Field.of(
        positions.shape, lambda i: lookup(positions[i], length, lambda p: rows[(*i[:-1], p)])
    )
    back = [axes.index(other) for other in range(x.rank)]
    return [field.permute(back).reshape(context.shape) for field in (values, positions)]


@index_function("sort")
def sort(context: Context, x: Field, dim: int, descending: bool) -> list[Field]:
    return _first_in_order(context, x, dim, None, descending)


@index_function("sort.stable")
def stable_sort(context: Context, x: Field, _: object, dim: int, descending: bool) -> list[Field]:
    return sort(context, x, dim, descending)


@index_function("topk")
def top_k(context: Context, x: Field, k: Dim, dim: int, largest: bool, *_: object) -> list[Field]:
    return _first_in_order(context, x, dim, k if x.rank else None, largest)
