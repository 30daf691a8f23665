"""Convolution as a plain reduction, for what no template takes."""

from dataclasses import dataclass
from typing import Any

from rushlight.compiler.ir.symbolic import Dim, Shape
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.fields import Field, reduce_over
from rushlight.compiler.loops.indices import Indices
from rushlight.compiler.loops.ops.matmul import with_bias
from rushlight.compiler.loops.ops.registry import index_function, per_dimension
from rushlight.compiler.loops.scalars import TRUE, Scalar, branch, index, within


@dataclass(frozen=True)
class Window:
    """How a convolution's output positions and taps map to positions in its input."""

    sizes: Shape
    """The input's spatial sizes."""
    taps: Shape
    stride: list[Dim]
    padding: list[Dim]
    dilation: list[Dim]
    is_transposed: bool
    overhang: Shape = ()
    """If the input was padded unevenly, how much more padding follows it than precedes it."""

    @staticmethod
    def of(
        x: Field, weight: Field, stride: Any, padding: Any, dilation: Any, is_transposed: bool
    ) -> "Window":
        stride, padding, dilation = (
            per_dimension(s, x.rank - 2) for s in (stride, padding, dilation)
        )
        return Window(x.shape[2:], weight.shape[2:], stride, padding, dilation, is_transposed)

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
    return with_bias(context, x, bias and bias.reshape([*bias.shape, *[1] * (x.rank - 2)]))


@index_function("convolution")
def convolution(
    context: Context,
    x: Field,
    weight: Field,
    bias: Field | None,
    stride: list[Dim],
    padding: list[Dim],
    dilation: list[Dim],
    is_transposed: bool,
    output_padding: list[Dim],
    groups: int,
) -> Field:
    x, weight = context.rereadable(x).widened(), context.rereadable(weight).widened()
    window = Window.of(x, weight, stride, padding, dilation, is_transposed)
    inputs, outputs = x.shape[1] // groups, context.shape[1] // groups

    def element(i: Indices) -> Scalar:
        def term(k: Indices) -> Scalar:
            channel, tap = i[1] // outputs * inputs + k[0], k[1:]
            positions, exists = window.source(i[2:], tap)
            pair = (channel, i[1] % outputs) if is_transposed else (i[1], k[0])
            return branch(exists, x[(i[0], channel, *positions)] * weight[(*pair, *tap)], 0)

        return reduce_over("add", [inputs, *window.taps], term)

    return with_channel_bias(context, Field.of(context.shape, element), bias)
