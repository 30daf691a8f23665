"""Operators that read at indices. Every index is checked first."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight.format.deferred import Rows, taken
from rushlight.format.dtypes import INT64, UINT8, Array
from rushlight.reference.ops.checks import check_indices
from rushlight.reference.ops.operands import cast
from rushlight.reference.ops.registry import operator


def advanced_subscript(x: Array, indices: Sequence[Array | None]) -> tuple[Any, ...]:
    """The checked NumPy subscript for ATen's index list, in which None is a whole dimension."""
    integers: list[Array | None] = []
    for index in indices:
        is_mask = index is not None and (index.dtype.kind == "b" or index.dtype == UINT8)
        integers += np.nonzero(index) if index is not None and is_mask else [index]
    if all(index is None or index.size for index in integers):
        for size, index in zip(x.shape, integers, strict=False):
            if index is not None:
                check_indices(index, size, allow_negative=True)
    return tuple(slice(None) if index is None else index for index in integers)


def elementwise_subscript(x: Array, dim: int, index: Array) -> tuple[Array, ...]:
    """The checked subscript for gather and scatter: an element's own place, but in `dim`."""
    check_indices(index, x.shape[dim], allow_negative=False)
    coordinates: list[Array] = list(np.indices(index.shape, sparse=True))
    coordinates[dim] = index
    return tuple(coordinates)


@operator("index.Tensor")
def index(x: Array, indices: Sequence[Array | None]) -> Array:
    result: Array = x[advanced_subscript(x, indices)]
    return result.copy() if np.may_share_memory(result, x) else np.asarray(result, order="C")


@operator("index_select")
def index_select(x: Array, dim: int, index: Array) -> Array:
    rows = np.atleast_1d(x)
    check_indices(index, rows.shape[dim], allow_negative=False)
    result = np.take(rows, index.ravel(), dim)
    return result if x.ndim else result.reshape(())


@operator("embedding")
def embedding(
    weight: Rows,
    indices: Array,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Array:
    check_indices(indices, len(weight), allow_negative=False)
    return taken(weight, indices.ravel()).reshape(*indices.shape, *weight.shape[1:])


@operator("gather")
def gather(x: Array, dim: int, index: Array, sparse_grad: bool = False) -> Array:
    if index.size == 0:
        return np.empty(index.shape, x.dtype)
    x = np.atleast_1d(x)
    return x[elementwise_subscript(x, dim, np.atleast_1d(index))].reshape(index.shape)


@operator("nonzero")
def nonzero(x: Array) -> Array:
    return cast(np.argwhere(x), INT64)
