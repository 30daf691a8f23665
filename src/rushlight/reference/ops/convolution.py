"""Convolution in any number of dimensions, as one matrix product for each image."""

import math

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.reference.ops.operands import Ints, cast, per_dimension, widen
from rushlight.reference.ops.registry import operator
from rushlight.reference.ops.windows import Window


@operator("convolution")
def convolution(
    x: Array,
    weight: Array,
    bias: Array | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
) -> Array:
    rank = weight.ndim - 2
    window = Window(rank, weight.shape[2:], stride, padding, dilation)
    filters = widen(weight).reshape(groups, len(weight) // groups, math.prod(weight.shape[1:]))
    if transposed:
        extra = per_dimension(output_padding, rank)
        result = _spread(widen(x), filters, window, weight.shape[1] * groups, extra)
    else:
        result = _collect(widen(x), filters, window)
    if bias is not None:
        result += bias.reshape(bias.size, *[1] * rank)
    return cast(result, x.dtype)


def _collect(x: Array, filters: Array, window: Window) -> Array:
    batch, channels, *sizes = x.shape
    groups, group_outputs, depth = filters.shape
    counts = window.position_counts(sizes)
    taps = list(window.taps(sizes, counts))
    result = np.empty((batch, groups, group_outputs, math.prod(counts)), x.dtype)
    patches = np.zeros((channels, len(taps), *counts), x.dtype)
    for image, output in zip(x, result, strict=True):
        for tap in taps:
            patches[:, tap.number][tap.positions] = image[tap.elements]
        np.matmul(filters, patches.reshape(groups, depth, math.prod(counts)), out=output)
    return result.reshape(batch, groups * group_outputs, *counts)


def _spread(x: Array, filters: Array, window: Window, channels: int, extra: Ints) -> Array:
    """The adjoint of _collect: each input element is one position of the window."""
    batch, _, *counts = x.shape
    groups, group_inputs, _ = filters.shape
    axes = zip(window.axes, counts, extra, strict=True)
    sizes = [axis.extent(count) + more for axis, count, more in axes]
    taps = list(window.taps(sizes, counts))
    result = np.zeros((batch, channels, *sizes), x.dtype)
    for image, output in zip(x, result, strict=True):
        patches = filters.mT @ image.reshape(groups, group_inputs, math.prod(counts))
        patches = patches.reshape(channels, len(taps), *counts)
        for tap in taps:
            output[tap.elements] += patches[:, tap.number][tap.positions]
    return result
