"""What quantised weights and activations mean. docs/quantization.md describes each form."""

import numpy as np

from rushlight.format.deferred import Deferred
from rushlight.format.dtypes import FLOAT32, FLOAT64, Array
from rushlight.format.packing import (
    BLOCK,
    BLOCK_STEPS,
    HALF_BLOCK_NORM,
    LEAST_BLOCK_RANGE,
    unpack_signed,
    unpack_unsigned,
)
from rushlight.reference.ops.convolution import convolution
from rushlight.reference.ops.gathering import embedding
from rushlight.reference.ops.matmul import grouped_linear, linear
from rushlight.reference.ops.operands import Ints
from rushlight.reference.ops.registry import operator


def in_blocks(x: Array) -> Array:
    """The last dimension as (block, element), padded with zeros."""
    if missing := -x.shape[-1] % BLOCK:
        x = np.pad(x, [*[(0, 0)] * (x.ndim - 1), (0, missing)])
    return x.reshape(*x.shape[:-1], x.shape[-1] // BLOCK, BLOCK)


def pair_range(x: Array) -> Array:
    """The largest magnitude, along the last dimension, of an element or of a pair's sum.

    With both within 127, two products with unsigned bytes add up within 16 bits.
    """
    sums = x[..., ::2] + x[..., 1::2]
    return np.asarray(np.maximum(np.abs(x).max(-1), np.abs(sums).max(-1)))


def half_norms(blocks: Array) -> Array:
    """For each block, the greater of its halves' norms."""
    halves = np.arange(BLOCK)[:, None] // 2 % 2 == np.arange(2)
    squares = np.square(blocks).reshape(-1, BLOCK) @ halves.astype(FLOAT32)
    norms: Array = np.sqrt(np.maximum(*squares.T))
    return norms.reshape(blocks.shape[:-1])


def rounded_in_blocks(x: Array, is_bounded: bool = False) -> Array:
    blocks = in_blocks(x)
    extent = np.maximum(pair_range(blocks), np.float32(LEAST_BLOCK_RANGE))[..., None]
    if is_bounded:
        norms = half_norms(blocks * (BLOCK_STEPS / extent))[..., None]
        extent = extent * np.maximum(norms / HALF_BLOCK_NORM, 1)
    rounded: Array = np.rint(blocks * (BLOCK_STEPS / extent)) * (extent / BLOCK_STEPS)
    return rounded.reshape(*x.shape[:-1], blocks.shape[-2] * BLOCK)


def real_rows(words: Array, scales: Array, bits: int) -> Array:
    """Each scale serves an equal share of its row."""
    steps = unpack_unsigned(words, bits)
    shares = steps.reshape(*scales.shape, steps.shape[-1] // scales.shape[-1]).astype(FLOAT32)
    shares *= scales.astype(FLOAT32)[..., None]
    return shares.reshape(steps.shape)


def _real_weight(words: Array, scales: Array, bits: int) -> Deferred:
    def read(rows: slice) -> Array:
        return real_rows(words[rows], scales[rows], bits)

    return Deferred((len(words), words.shape[1] * 32 // bits), FLOAT32, read)


@operator("rushlight::quantized_linear")
def quantized_linear(x: Array, words: Array, scales: Array, bias: Array | None, bits: int) -> Array:
    return linear(rounded_in_blocks(x), _real_weight(words, scales, bits), bias)


@operator("rushlight::bounded_linear")
def bounded_linear(x: Array, words: Array, scales: Array, bias: Array | None) -> Array:
    return linear(rounded_in_blocks(x, is_bounded=True), _real_weight(words, scales, 8), bias)


@operator("rushlight::quantized_grouped_linear")
def quantized_grouped_linear(
    x: Array, words: Array, scales: Array, ends: Array, bits: int
) -> Array:
    return grouped_linear(rounded_in_blocks(x), _real_weight(words, scales, bits), ends)


@operator("rushlight::quantized_embedding")
def quantized_embedding(
    words: Array, scales: Array, indices: Array, bits: int, width: int
) -> Array:
    return real_rows(embedding(words, indices), embedding(scales, indices), bits)[
        ..., :width
    ].copy()


def _steps(x: Array, scale: float, zero_point: int) -> Array:
    """How far each byte lies from the zero point. NaN becomes the least."""
    steps: Array = np.rint(x * np.float32(1 / scale))
    return np.fmin(np.fmax(steps, -zero_point), 255 - zero_point)


@operator("rushlight::round_to_bytes")
def round_to_bytes(x: Array, scale: float, zero_point: int) -> Array:
    return _steps(x, scale, zero_point) * np.float32(scale)


@operator("rushlight::byte_linear")
def byte_linear(
    x: Array, scale: float, zero_point: int, words: Array, scales: Array, bias: Array, groups: int
) -> Array:
    """Float64 holds the sums exactly."""
    shares = np.split(_steps(x, scale, zero_point).astype(FLOAT64), groups, -1)
    weights = np.split(unpack_signed(words, x.shape[-1] // groups), groups)
    parts = zip(shares, weights, np.split(scales * np.float32(scale), groups), strict=True)
    result: Array = sum((a @ b.T).astype(FLOAT32) * unit for a, b, unit in parts) + bias
    return result


@operator("rushlight::quantized_convolution")
def quantized_convolution(
    x: Array,
    scale: float,
    zero_point: int,
    words: Array,
    scales: Array,
    bias: Array | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    groups: int,
) -> Array:
    weight = unpack_signed(words, x.shape[1] // groups).astype(FLOAT32)
    options = stride, padding, dilation, False, (0,), groups
    result = convolution(_steps(x, scale, zero_point), weight, None, *options)
    per_channel = (-1, *[1] * (x.ndim - 2))
    result *= (scales * np.float32(scale)).reshape(per_channel)
    return result if bias is None else result + bias.reshape(per_channel)
