"""Convolution as a plain reduction, for what no template takes."""

from dataclasses import dataclass

from rushlight.compiler.ir.graph import Node
from rushlight.compiler.ir.operators import Convolution, QuantizedConvolution
from rushlight.compiler.ir.symbolic import Dim, Shape
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.fields import Field, reduce_over
from rushlight.compiler.loops.indices import Indices
from rushlight.compiler.loops.ops.matmul import with_bias
from rushlight.compiler.loops.ops.registry import index_function, per_channel
from rushlight.compiler.loops.scalars import TRUE, Scalar, branch, index, within
from rushlight.reference.ops.operands import per_dimension


@dataclass(frozen=True)
class Window:
    """How a convolution's output positions and taps map to positions in its input."""

    sizes: Shape
    """The input's spatial sizes."""
    taps: Shape
    stride: Shape
    padding: Shape
    dilation: Shape
    is_transposed: bool
    groups: int
    overhang: Shape = ()
    """If the input was padded unevenly, how much more padding follows it than precedes it."""

    @staticmethod
    def of(node: Node) -> "Window":
        """Of a convolution, quantised or not."""
        quantized = QuantizedConvolution.of(node)
        layer = quantized.plain if quantized else Convolution.read(node)
        sizes, taps = layer.x.shape[2:], layer.weight.shape[2:]
        settings = layer.stride, layer.padding, layer.dilation
        stride, padding, dilation = (per_dimension(setting, len(taps)) for setting in settings)
        return Window(sizes, taps, stride, padding, dilation, layer.is_transposed, layer.groups)

    def source(self, output: Indices, tap: Indices) -> tuple[list[Dim], Scalar]:
        """The input position that a tap reads, and whether there is one."""
        positions: list[Dim] = []
        exists: Scalar = TRUE
        axes = zip(output, tap, self.sizes, self.stride, self.padding, self.dilation, strict=True)
        for p, k, size, stride, padding, dilation in axes:
            if self.is_transposed:
                spread = p + padding - k * dilation
                positions.append(spread // stride)
                exists &= index(spread % stride).equals(0) & within(spread, 0, size * stride)
            else:
                positions.append(p * stride - padding + k * dilation)
                exists &= within(positions[-1], 0, size)
        return positions, exists


def with_channel_bias(context: Context, x: Field, bias: Field | None) -> Field:
    return with_bias(context, x, per_channel(x, bias))


@index_function(Convolution.op)
def convolution(context: Context, x: Field, weight: Field, bias: Field | None, *_: object) -> Field:
    x, weight = context.rereadable(x).widened(), context.rereadable(weight).widened()
    window = Window.of(context.node)
    inputs, outputs = x.shape[1] // window.groups, context.shape[1] // window.groups

    def element(i: Indices) -> Scalar:
        def term(k: Indices) -> Scalar:
            channel, tap = i[1] // outputs * inputs + k[0], k[1:]
            positions, exists = window.source(i[2:], tap)
            pair = (channel, i[1] % outputs) if window.is_transposed else (i[1], k[0])
            return branch(exists, x[(i[0], channel, *positions)] * weight[(*pair, *tap)], 0)

        return reduce_over("add", [inputs, *window.taps], term)

    return with_channel_bias(context, Field.of(context.shape, element), bias)
