"""Sorting and selection. NaN is the largest value, and equal elements keep their order."""

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import INT64, Array
from rushlight.reference.ops.operands import cast, part
from rushlight.reference.ops.registry import operator


@operator("sort")
def sort(x: Array, dim: int = -1, descending: bool = False) -> tuple[Array, Array]:
    if x.ndim == 0:
        return x.copy(), np.zeros((), INT64)
    if descending:
        from_the_end = np.argsort(np.flip(x, dim), dim, stable=True)
        order = x.shape[dim] - 1 - np.flip(from_the_end, dim)
    else:
        order = np.argsort(x, dim, stable=True)
    return np.take_along_axis(x, order, dim), cast(order, INT64)


@operator("sort.stable")
def stable_sort(
    x: Array, stable: bool | None, dim: int = -1, descending: bool = False
) -> tuple[Array, Array]:
    return sort(x, dim, descending)


@operator("topk")
def topk(
    x: Array, k: int, dim: int = -1, largest: bool = True, is_sorted: bool = True
) -> tuple[Array, Array]:
    size = x.shape[dim] if x.ndim else 1
    if not 0 <= k <= size:
        raise ExecutionError(f"topk cannot take {k} elements from a dimension of size {size}")
    values, indices = sort(x, dim, largest)
    if x.ndim == 0:
        return values, indices
    return part(values, dim, slice(k)).copy(), part(indices, dim, slice(k)).copy()
