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
    if not 0 <= k <= (size := _length(x, dim)):
        raise ExecutionError(f"topk cannot take {k} elements from a dimension of size {size}")
    values, indices = sort(x, dim, largest)
    if x.ndim == 0:
        return values, indices
    return part(values, dim, slice(k)).copy(), part(indices, dim, slice(k)).copy()


def _length(x: Array, dim: int) -> int:
    return int(x.shape[dim]) if x.ndim else 1


def _count_numbers(x: Array, dim: int) -> Array:
    if not _length(x, dim):
        raise ExecutionError("a median cannot be taken along a dimension of size 0")
    return np.asarray(np.sum(np.atleast_1d(x == x), dim, keepdims=True))


def _at_rank(x: Array, rank: Array | int, dim: int, keepdim: bool) -> tuple[Array, Array]:
    if x.ndim == 0:
        return sort(x)
    ranks = np.broadcast_to(rank, [1 if k == dim % x.ndim else n for k, n in enumerate(x.shape)])
    values, indices = (np.take_along_axis(ordered, ranks, dim) for ordered in sort(x, dim))
    return (values, indices) if keepdim else (values.squeeze(dim), indices.squeeze(dim))


@operator("kthvalue")
def kthvalue(x: Array, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Array, Array]:
    if not 1 <= k <= (size := _length(x, dim)):
        raise ExecutionError(f"kthvalue cannot take element {k} of a dimension of size {size}")
    return _at_rank(x, k - 1, dim, keepdim)


@operator("median.dim")
def median(x: Array, dim: int, keepdim: bool = False) -> tuple[Array, Array]:
    """The lower of two middles, or the first NaN."""
    count = _count_numbers(x, dim)
    return _at_rank(x, np.where(count < _length(x, dim), count, (count - 1) // 2), dim, keepdim)


@operator("nanmedian.dim")
def nanmedian(x: Array, dim: int, keepdim: bool = False) -> tuple[Array, Array]:
    return _at_rank(x, np.maximum(_count_numbers(x, dim) - 1, 0) // 2, dim, keepdim)


def _running_extreme(choose: np.ufunc, x: Array, dim: int) -> tuple[Array, Array]:
    """Each stands at the last place so far that held the extreme, or a NaN."""
    rows = np.moveaxis(np.atleast_1d(x), dim, -1)
    is_record = (rows == choose.accumulate(rows, -1)) | (rows != rows)
    indices = np.maximum.accumulate(is_record * np.arange(rows.shape[-1], dtype=INT64), -1)
    found = np.take_along_axis(rows, indices, -1), indices
    values, indices = (np.moveaxis(y, -1, dim).reshape(x.shape).copy() for y in found)
    return values, indices


@operator("cummax")
def cummax(x: Array, dim: int) -> tuple[Array, Array]:
    return _running_extreme(np.maximum, x, dim)


@operator("cummin")
def cummin(x: Array, dim: int) -> tuple[Array, Array]:
    return _running_extreme(np.minimum, x, dim)
