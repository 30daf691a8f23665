"""Padding of each kind, and the layers that trade channels for pixels."""

import math
from functools import partial
from typing import Literal

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import Array
from rushlight.mobile.ops.table import operator
from rushlight.reference.ops.operands import Ints, per_dimension
from rushlight.reference.ops.shapes import constant_pad
from rushlight.reference.ops.windows import Window

_Mode = Literal["reflect", "edge", "wrap"]
_NUMPY_MODES: dict[str, _Mode] = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@operator("pad")
def pad(x: Array, widths: Ints, mode: str = "constant", value: float | None = None) -> Array:
    if mode == "constant":
        return constant_pad(x, widths, value or 0)
    pairs = list(zip(widths[::2], widths[1::2], strict=True))[::-1]
    cropped = [min(width, 0) for width in widths]
    if mode == "circular":
        x, cropped = constant_pad(x, cropped), []
    for size, pair in zip(x.shape[-len(pairs) :], pairs, strict=True):
        if mode != "replicate" and max(pair) > size - (mode == "reflect"):
            raise ExecutionError(f"a dimension of {size} is too small for {mode} padding of {pair}")
    grown = [(0, 0)] * (x.ndim - len(pairs)) + [(max(a, 0), max(b, 0)) for a, b in pairs]
    return constant_pad(np.pad(x, grown, _NUMPY_MODES[mode]), cropped)


def _pad_edges(mode: str, rank: int, x: Array, widths: Ints) -> Array:
    return pad(x, per_dimension(widths, 2 * rank), mode)


for _rank in (1, 2, 3):
    operator(f"reflection_pad{_rank}d")(partial(_pad_edges, "reflect", _rank))
    operator(f"replication_pad{_rank}d")(partial(_pad_edges, "replicate", _rank))
operator("_pad_circular")(lambda x, widths: pad(x, widths, "circular"))


@operator("pixel_shuffle")
def pixel_shuffle(x: Array, factor: int) -> Array:
    *batch, channels, height, width = x.shape
    blocks = x.reshape(math.prod(batch), channels // factor**2, factor, factor, height, width)
    spread = blocks.transpose(0, 1, 4, 2, 5, 3).copy()
    return spread.reshape(*batch, channels // factor**2, height * factor, width * factor)


@operator("pixel_unshuffle")
def pixel_unshuffle(x: Array, factor: int) -> Array:
    *batch, channels, height, width = x.shape
    small = height // factor, width // factor
    blocks = x.reshape(math.prod(batch), channels, small[0], factor, small[1], factor)
    return blocks.transpose(0, 1, 3, 5, 2, 4).copy().reshape(*batch, channels * factor**2, *small)


@operator("channel_shuffle", "native_channel_shuffle")
def channel_shuffle(x: Array, groups: int) -> Array:
    grouped = x.reshape(len(x), groups, x.shape[1] // groups, *x.shape[2:])
    return grouped.swapaxes(1, 2).copy().reshape(x.shape)


@operator("im2col")
def patches(x: Array, kernel: Ints, dilation: Ints, padding: Ints, stride: Ints) -> Array:
    window = Window(2, kernel, stride, padding, dilation)
    counts = window.position_counts(x.shape[-2:])
    taps = list(window.taps(x.shape[-2:], counts))
    result = np.zeros((*x.shape[:-2], len(taps), *counts), x.dtype)
    for tap in taps:
        result[..., tap.number, :, :][tap.positions] = x[tap.elements]
    return result.reshape(*x.shape[:-3], x.shape[-3] * len(taps), math.prod(counts))


@operator("col2im")
def summed_patches(
    x: Array, size: Ints, kernel: Ints, dilation: Ints, padding: Ints, stride: Ints
) -> Array:
    window, size = Window(2, kernel, stride, padding, dilation), per_dimension(size, 2)
    counts = window.position_counts(size)
    taps = list(window.taps(size, counts))
    columns = x.reshape(*x.shape[:-2], x.shape[-2] // len(taps), len(taps), *counts)
    result = np.zeros((*columns.shape[:-3], *size), x.dtype)
    for tap in taps:
        result[tap.elements] += columns[..., tap.number, :, :][tap.positions]
    return result
