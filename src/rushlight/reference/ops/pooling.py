"""Pooling over the last two or three dimensions."""

import math
from functools import partial, reduce

import numpy as np

from rushlight.format.dtypes import FLOAT64, INT64, Array
from rushlight.format.windows import Axis
from rushlight.reference.ops.operands import Ints, cast, lowest, part, widen
from rushlight.reference.ops.registry import operator
from rushlight.reference.ops.windows import Window


def max_pool(
    rank: int,
    x: Array,
    kernel: Ints,
    stride: Ints = (),
    padding: Ints = (0,),
    dilation: Ints = (1,),
    ceil_mode: bool = False,
) -> tuple[Array, Array]:
    """Each window's largest element, and where it is in its flattened plane."""
    window, sizes = Window(rank, kernel, stride, padding, dilation), x.shape[-rank:]
    counts = window.position_counts(sizes, ceil_mode)
    values = np.full(x.shape[:-rank] + counts, lowest(x.dtype), x.dtype)
    indices = np.full(values.shape, -1, INT64)
    places = np.arange(math.prod(sizes)).reshape(sizes)
    for tap in window.taps(sizes, counts):
        candidate, best, chosen = x[tap.elements], values[tap.positions], indices[tap.positions]
        wins = (candidate > best) | np.isnan(candidate) | (chosen < 0)
        np.maximum(best, candidate, out=best)
        chosen[...] = np.where(wins, places[tap.elements], chosen)
    return values, indices


def average_pool(
    rank: int,
    x: Array,
    kernel: Ints,
    stride: Ints = (),
    padding: Ints = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Array:
    window, sizes = Window(rank, kernel, stride, padding, (1,)), x.shape[-rank:]
    counts = window.position_counts(sizes, ceil_mode)
    wide = widen(x)
    totals = np.zeros(x.shape[:-rank] + counts, wide.dtype)
    for tap in window.taps(sizes, counts):
        totals[tap.positions] += wide[tap.elements]
    extents = map(partial(_extents, count_include_pad), window.axes, sizes, counts)
    return cast(totals / (divisor_override or reduce(np.multiply.outer, extents)), x.dtype)


def _extents(include_padding: bool, axis: Axis, size: int, count: int) -> Array:
    """How many elements the window counts at each of its positions."""
    margin = axis.before if include_padding else 0
    starts = np.arange(count) * axis.stride - axis.before
    return np.asarray(np.minimum(starts + axis.kernel, size + margin) - np.maximum(starts, -margin))


def adaptive_average_pool(rank: int, x: Array, output_size: Ints) -> Array:
    # The mean over a box is the mean along each of its sides in turn.
    result = x
    for dim, count in zip(range(-rank, 0), output_size, strict=True):
        source, size = result, x.shape[dim]
        shape = list(source.shape)
        shape[dim] = count
        result = np.empty(shape, FLOAT64)
        for i in range(count):
            start, stop = i * size // count, -(-(i + 1) * size // count)
            total = part(source, dim, slice(start, stop)).sum(dim, FLOAT64)
            part(result, dim, i)[...] = total / (stop - start)
    return cast(result, x.dtype)


for _rank in (2, 3):
    operator(f"max_pool{_rank}d_with_indices")(partial(max_pool, _rank))
    operator(f"avg_pool{_rank}d")(partial(average_pool, _rank))
    operator(f"_adaptive_avg_pool{_rank}d")(partial(adaptive_average_pool, _rank))
