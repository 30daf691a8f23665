"""Quantised operators, on weights that are decoded wherever they are read."""

import numpy as np

from rushlight.compiler.ir.operators import (
    BoundedLinear,
    ByteLinear,
    QuantizedConvolution,
    QuantizedEmbedding,
    QuantizedGroupedLinear,
    QuantizedLinear,
    RoundToBytes,
)
from rushlight.compiler.ir.symbolic import Dim
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.encoding import ByteGrid
from rushlight.compiler.loops.fields import Field, reduce_over
from rushlight.compiler.loops.indices import Indices, rounded_up
from rushlight.compiler.loops.ops import convolution, matmul
from rushlight.compiler.loops.ops.gathering import rows_at
from rushlight.compiler.loops.ops.registry import index_function
from rushlight.compiler.loops.ops.views import padded
from rushlight.compiler.loops.scalars import Scalar, apply, const, index
from rushlight.format.dtypes import FLOAT32, INT32
from rushlight.format.packing import BLOCK, BLOCK_STEPS, HALF_BLOCK_NORM, LEAST_BLOCK_RANGE, middle


def real_element(words: Field, scales: Field, bits: int, row: Dim, k: Dim) -> Scalar:
    shift = k % 4 * 8 + (k // 4 % 2 * 4 if bits == 4 else 0)
    unsigned = apply("right_shift", words[row, k // (32 // bits)], index(shift).to(INT32))
    scale = scales[row, k // BLOCK if bits == 4 else 0].to(FLOAT32)
    return ((unsigned & (1 << bits) - 1) - middle(bits)).to(FLOAT32) * scale


def signed_byte(word: Scalar, k: Dim) -> Scalar:
    shifted = apply("right_shift", word, index(k % 4 * 8).to(INT32))
    return shifted.to(np.dtype("int8")).to(FLOAT32)


def in_whole_blocks(context: Context, x: Field) -> Field:
    width = rounded_up(x.shape[-1], BLOCK)
    if width == x.shape[-1]:
        return x
    return padded(context.simple(x), [0] * x.rank, [*x.shape[:-1], width], const(0, FLOAT32))


def rounded_in_blocks(context: Context, x: Field, is_bounded: bool = False) -> Field:
    whole = in_whole_blocks(context, context.rereadable(x))

    def extent(i: Indices) -> Scalar:
        def of_pair(pair: Indices) -> Scalar:
            a, b = (whole[(*i[:-1], i[-1] * BLOCK + pair[0] * 2 + k)] for k in (0, 1))
            return apply("max", apply("max", abs(a), abs(b)), abs(a + b))

        return apply("max", reduce_over("max", [BLOCK // 2], of_pair), LEAST_BLOCK_RANGE)

    extents = context.stored(Field.of([*x.shape[:-1], whole.shape[-1] // BLOCK], extent))
    if is_bounded:
        extents = context.stored(_bounded(whole, extents))

    def element(i: Indices) -> Scalar:
        own = extents[(*i[:-1], i[-1] // BLOCK)]
        return apply("rint", whole[i] * (BLOCK_STEPS / own)) * (own / BLOCK_STEPS)

    return context.stored(Field.of(whole.shape, element))


def _bounded(whole: Field, extents: Field) -> Field:
    def extent(i: Indices) -> Scalar:
        def squares(half: int) -> Scalar:
            def square(k: Indices) -> Scalar:
                place = i[-1] * BLOCK + 4 * k[0] + 2 * half + k[1]
                steps = whole[(*i[:-1], place)] * (BLOCK_STEPS / extents[i])
                return steps * steps

            return reduce_over("add", [BLOCK // 4, 2], square)

        norm = apply("sqrt", apply("max", squares(0), squares(1)))
        return extents[i] * apply("max", norm / HALF_BLOCK_NORM, 1)

    return Field.of(extents.shape, extent)


def real_rows(words: Field, scales: Field, bits: int) -> Field:
    shape = [words.shape[0], words.shape[1] * (32 // bits)]
    return Field.of(shape, lambda i: real_element(words, scales, bits, i[0], i[1]))


@index_function(QuantizedLinear.op)
def quantized_linear(
    context: Context, x: Field, words: Field, scales: Field, bias: Field | None, bits: int
) -> Field:
    rounded = rounded_in_blocks(context, x)
    return matmul.linear(context, rounded, real_rows(words, scales, bits), bias)


@index_function(BoundedLinear.op)
def bounded_linear(
    context: Context, x: Field, words: Field, scales: Field, bias: Field | None
) -> Field:
    rounded = rounded_in_blocks(context, x, is_bounded=True)
    return matmul.linear(context, rounded, real_rows(words, scales, 8), bias)


@index_function(QuantizedGroupedLinear.op)
def quantized_grouped_linear(
    context: Context, x: Field, words: Field, scales: Field, ends: Field, bits: int
) -> Field:
    rounded = rounded_in_blocks(context, x)
    return matmul.grouped_linear(context, rounded, real_rows(words, scales, bits), ends)


@index_function(QuantizedEmbedding.op)
def quantized_embedding(
    context: Context, words: Field, scales: Field, indices: Field, bits: int, width: int
) -> Field:
    return rows_at(context, real_rows(words, scales, bits), indices)


@index_function(RoundToBytes.op, is_pointwise=True)
def round_to_bytes(context: Context, x: Field, scale: float, zero_point: int) -> Field:
    grid = ByteGrid(scale, zero_point)
    return x.map(lambda value: grid.decode(grid.encode(value)))


def real_filter(words: Field, scales: Field, inputs: Dim) -> Field:
    return Field.of(
        [words.shape[0], inputs, *words.shape[2:]],
        lambda i: signed_byte(words[(i[0], i[1] // 4, *i[2:])], i[1]) * scales[i[:1]],
    )


@index_function(ByteLinear.op)
def byte_linear(context: Context, x: Field, *_: object) -> Field:
    layer = ByteLinear.read(context.node)
    words, scales, bias = map(context.weight, (layer.words, layer.scales, layer.bias))
    outputs, size = bias.shape[0], x.shape[-1] // layer.groups
    shares = real_filter(words, scales, size)
    weight = Field.of(
        [outputs, x.shape[-1]], lambda i: shares[i[1] // size * outputs + i[0], i[1] % size]
    )
    return matmul.linear(
        context, round_to_bytes(context, x, layer.scale, layer.zero_point), weight, bias
    )


@index_function(QuantizedConvolution.op)
def quantized_convolution(context: Context, x: Field, *_: object) -> Field:
    layer = QuantizedConvolution.read(context.node)
    words, scales, bias = map(context.weight, (layer.words, layer.scales, layer.bias))
    weight = real_filter(words, scales, x.shape[1] // layer.groups)
    rounded = round_to_bytes(context, x, layer.scale, layer.zero_point)
    return convolution.convolution(context, rounded, weight, bias)
