"""Operators that write at indices. One that fails has written nothing."""

from collections.abc import Sequence

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import INT64, Array
from rushlight.reference.ops import shapes
from rushlight.reference.ops.gathering import advanced_subscript, elementwise_subscript
from rushlight.reference.ops.operands import Ints, Operand, cast, highest, lowest, widen
from rushlight.reference.ops.registry import operator

_COMBINERS: dict[str, np.ufunc] = {
    "amax": np.maximum,
    "amin": np.minimum,
    "mean": np.add,
    "prod": np.multiply,
    "sum": np.add,
}


@operator("copy_")
def copy_in_place(target: Array, source: Operand, non_blocking: bool = False) -> Array:
    target[...] = cast(source, target.dtype)
    return target


@operator("rushlight::set_row")
def set_row(stack: Array, trip: int, row: Operand) -> None:
    copy_in_place(shapes.select(stack, 0, trip), row)


@operator("index_put_")
def index_put_in_place(
    target: Array, indices: Sequence[Array | None], values: Array, accumulate: bool = False
) -> Array:
    subscript, values = advanced_subscript(target, indices), cast(values, target.dtype)
    try:
        if accumulate:
            np.add.at(target, subscript, np.broadcast_to(values, target[subscript].shape))
        else:
            target[subscript] = values
    except ValueError as error:
        raise ExecutionError(
            f"values of shape {values.shape} do not broadcast to the {target[subscript].shape} "
            "elements that the indices select"
        ) from error
    return target


def scatter_in_place(
    target: Array, dim: int, index: Array, source: Operand, reduce: str | None = None
) -> Array:
    if index.size == 0:
        return target
    rows, index = np.atleast_1d(target, index)
    subscript = elementwise_subscript(rows, dim, index)
    values = cast(source, target.dtype)
    if values.ndim:
        values = values[tuple(map(slice, index.shape))]
    if reduce is None:
        rows[subscript] = values
    else:
        _COMBINERS[reduce].at(rows, subscript, values)
    return target


@operator("scatter_.src", "scatter_.value")
def scatter_over_in_place(target: Array, dim: int, index: Array, source: Operand) -> Array:
    return scatter_in_place(target, dim, index, source)


@operator("scatter_add_")
def scatter_add_in_place(target: Array, dim: int, index: Array, source: Array) -> Array:
    return scatter_in_place(target, dim, index, source, "sum")


@operator("copy")
def copy(x: Array, source: Operand, non_blocking: bool = False) -> Array:
    return copy_in_place(np.empty(x.shape, x.dtype), source)


@operator("index_put")
def index_put(
    x: Array, indices: Sequence[Array | None], values: Array, accumulate: bool = False
) -> Array:
    return index_put_in_place(x.copy(), indices, values, accumulate)


@operator("scatter.src", "scatter.value")
def scatter(x: Array, dim: int, index: Array, source: Operand) -> Array:
    return scatter_in_place(x.copy(), dim, index, source)


@operator("scatter_add")
def scatter_add(x: Array, dim: int, index: Array, source: Array) -> Array:
    return scatter_reduce(x, dim, index, source, "sum")


@operator("scatter_reduce.two")
def scatter_reduce(
    x: Array, dim: int, index: Array, source: Array, reduce: str, include_self: bool = True
) -> Array:
    result = widen(x).copy()
    if not include_self:
        identities = {"prod": 1, "amax": lowest(x.dtype), "amin": highest(x.dtype)}
        scatter_in_place(result, dim, index, identities.get(reduce, 0))
    scatter_in_place(result, dim, index, source, reduce)
    if reduce == "mean":
        counts = scatter_in_place(np.full(x.shape, include_self, INT64), dim, index, 1, "sum")
        divide = np.divide if x.dtype.kind in "fc" else np.floor_divide
        result = divide(result, np.maximum(counts, 1))
    return cast(result, x.dtype)


@operator("select_scatter")
def select_scatter(x: Array, source: Array, dim: int, index: int) -> Array:
    result = x.copy()
    copy_in_place(shapes.select(result, dim, index), source)
    return result


@operator("slice_scatter")
def slice_scatter(
    x: Array,
    source: Array,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Array:
    result = x.copy()
    copy_in_place(shapes.slice_of(result, dim, start, end, step), source)
    return result


@operator("as_strided_scatter")
def as_strided_scatter(
    x: Array, source: Array, size: Ints, stride: Ints, offset: int | None = None
) -> Array:
    result = x.copy()
    copy_in_place(shapes.as_strided(result, size, stride, offset), source)
    return result
