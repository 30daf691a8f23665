"""Pooling in one to three dimensions, under its TorchScript names."""

import math
from functools import partial

import numpy as np

from rushlight.format.dtypes import INT64, Array
from rushlight.mobile.ops.forms import taking
from rushlight.mobile.ops.table import operator
from rushlight.reference.ops import pooling
from rushlight.reference.ops.operands import Ints, per_dimension
from rushlight.reference.ops.scattering import scatter_in_place


def max_pool(
    rank: int,
    x: Array,
    kernel: Ints,
    stride: Ints = (),
    padding: Ints = (0,),
    dilation: Ints = (1,),
    ceil_mode: bool = False,
) -> Array:
    return pooling.max_pool(rank, x, kernel, stride, padding, dilation, ceil_mode)[0]


def adaptive_average_pool(rank: int, x: Array, size: Ints) -> Array:
    return pooling.adaptive_average_pool(rank, x, per_dimension(size, rank))


def adaptive_max_pool(rank: int, x: Array, size: Ints) -> tuple[Array, Array]:
    batch, sizes, counts = x.shape[:-rank], x.shape[-rank:], per_dimension(size, rank)
    places = np.arange(math.prod(sizes)).reshape(sizes)
    values, indices = np.empty(batch + counts, x.dtype), np.empty(batch + counts, INT64)
    for cell in np.ndindex(counts):
        bounds = zip(cell, sizes, counts, strict=True)
        box = tuple(slice(i * n // count, -(-(i + 1) * n // count)) for i, n, count in bounds)
        members = x[(slice(None),) * len(batch) + box].reshape(*batch, places[box].size)
        values[(..., *cell)] = members.max(-1)
        indices[(..., *cell)] = places[box].ravel()[members.argmax(-1)]
    return values, indices


@operator("max_unpool2d")
def unpool(x: Array, indices: Array, size: Ints) -> Array:
    planes = math.prod(x.shape[: -len(size)])
    result = np.zeros((planes, math.prod(size)), x.dtype)
    scatter_in_place(result, 1, indices.reshape(planes, -1), x.reshape(planes, -1))
    return result.reshape(*x.shape[: -len(size)], *size)


operator("max_unpool3d")(taking("x indices size _stride _padding", unpool))
operator("avg_pool1d")(
    taking("x kernel stride padding ceil_mode count_include_pad", partial(pooling.average_pool, 1))
)
operator("max_pool1d_with_indices")(partial(pooling.max_pool, 1))
for _rank in (1, 2, 3):
    operator(f"max_pool{_rank}d")(partial(max_pool, _rank))
    operator(f"adaptive_avg_pool{_rank}d")(partial(adaptive_average_pool, _rank))
    operator(f"adaptive_max_pool{_rank}d")(partial(adaptive_max_pool, _rank))
