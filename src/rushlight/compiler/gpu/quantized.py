"""Quantised layers as float products, which decode their weights as they read them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rushlight.compiler.ir.operators import QuantizedConvolution
from rushlight.compiler.ir.symbolic import Dim, minimum
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.fields import Field
from rushlight.compiler.loops.indices import extent_of, position_of, unflatten_index
from rushlight.compiler.loops.lowering import Epilogue, accumulator
from rushlight.compiler.loops.ops import quantization
from rushlight.compiler.loops.ops.convolution import Window, with_channel_bias
from rushlight.compiler.loops.ops.matmul import with_bias
from rushlight.compiler.loops.scalars import Scalar, const
from rushlight.compiler.loops.templates import convolution, matmul
from rushlight.compiler.loops.templates.operands import stored_panels
from rushlight.compiler.loops.templates.steps import Product
from rushlight.format.dtypes import FLOAT32


@dataclass(eq=False, kw_only=True)
class PackedProduct(Product):
    decode: Callable[[Dim, Dim], Scalar]

    def scalars(self) -> Sequence[Scalar]:
        return [*super().scalars(), self.decode(0, 0)]

    def weight(self, k: Dim, column: Dim) -> Scalar:
        return self.decode(k, column)


def quantized_linear(
    context: Context,
    epilogue: Epilogue,
    x: Field,
    words: Field,
    scales: Field,
    bias: Field | None,
    bits: int,
    is_bounded: bool = False,
) -> Field | None:
    if 0 in x.shape:
        return None

    def decode(k: Dim, column: Dim) -> Scalar:
        return quantization.real_element(words, scales, bits, column, k)

    rounded = context.once(
        x, (bits, is_bounded), lambda: quantization.rounded_in_blocks(context, x, is_bounded)
    )
    left, right = context.dense(rounded), stored_panels(words, 1)
    step, result = matmul.describe(
        context, left, right, context.shape, lambda raw: epilogue(with_bias(context, raw, bias))
    )
    context.emit(PackedProduct(**vars(step), decode=decode))
    return result


def quantized_convolution(
    context: Context, epilogue: Epilogue, x: Field, *_: object
) -> Field | None:
    layer, window = QuantizedConvolution.read(context.node), Window.of(context.node)
    if 0 in x.shape or 0 in context.shape or layer.words.layout is None:
        return None
    words, scales, bias = map(context.weight, (layer.words, layer.scales, layer.bias))
    groups, inputs = layer.groups, x.shape[1] // layer.groups
    weight = quantization.real_filter(words, scales, inputs)
    rounded = quantization.round_to_bytes(context, x, layer.scale, layer.zero_point)
    result = epilogue(with_channel_bias(context, accumulator(context.shape), bias))
    target, result, value = context.allocate_for(result, context.order)
    step = convolution.describe(
        context, rounded, stored_panels(words, groups), window, target, result, const(0, FLOAT32)
    )

    def decode(k: Dim, column: Dim) -> Scalar:
        columns = extent_of(step.column)
        output = position_of(step.batch) * columns + minimum(column, columns - 1)
        term = position_of(step.tap) * step.depth + k
        *tap, channel = unflatten_index(term, [*window.taps, inputs])
        return weight[(output, channel, *tap)]

    context.emit(PackedProduct(**vars(step), decode=decode))
    return value
