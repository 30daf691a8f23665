"""The layers that optimize_for_mobile prepacks for XNNPACK, each with a fused clamp."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.container import Malformed
from rushlight.format.dtypes import FLOAT32, Array
from rushlight.format.xnnpack import Kind, Layer, Settings
from rushlight.mobile.ops.layers import convolve
from rushlight.mobile.ops.table import operator
from rushlight.reference.ops.matmul import linear
from rushlight.reference.ops.operands import Ints, Number, per_dimension
from rushlight.runtime.backends.base import Declined


@dataclass(eq=False)
class Prepacked:
    """It runs in NumPy until it is packed."""

    weight: Array = field(repr=False)
    bias: Array | None = field(repr=False)
    low: float
    high: float
    context: Callable[[Array], Array] | None = field(default=None, init=False, repr=False)

    def pack(self, threads: int) -> None:
        """Hands the layer to XNNPACK. Raises Unavailable if there is no library."""
        from rushlight.mobile.contexts import ConvolutionContext, LinearContext

        kind = LinearContext if self.weight.ndim == 2 else ConvolutionContext
        context = kind(self._layer(), self._tensors(), threads)
        # XNNPACK's clamp would turn a NaN into one of its bounds.
        if all(np.isfinite(tensor).all() for tensor in self._tensors()):
            self.context = context

    def _tensors(self) -> list[Array]:
        return [self.weight] if self.bias is None else [self.weight, self.bias]

    def _layer(self) -> Layer:
        raise NotImplementedError

    def _unclamped(self, x: Array) -> Array:
        raise NotImplementedError

    def __call__(self, x: Array) -> Array:
        if x.dtype != FLOAT32:
            raise ExecutionError(f"the layer takes float32, not {x.dtype}")
        if self.context is not None:
            with suppress(Declined):
                return self.context(x)
        result = self._unclamped(x)
        return np.clip(result, self.low, self.high, out=result)

    def _check(self, rank: int, outputs: Callable[[], int]) -> None:
        for tensor in self._tensors():
            # During migration they are torch's.
            if not str(getattr(tensor, "dtype", "")).endswith("float32"):
                raise Malformed("a prepacked layer's weight or bias is not a float32 tensor")
        if self.weight.ndim != rank or (self.bias is not None and self.bias.shape != (outputs(),)):
            raise Malformed("a prepacked layer's weight or bias has the wrong shape")


@dataclass(eq=False)
class PrepackedLinear(Prepacked):
    def __post_init__(self) -> None:
        self._check(2, lambda: len(self.weight))

    def _layer(self) -> Layer:
        return Layer(Kind.FULLY_CONNECTED, Settings(low=self.low, high=self.high))

    def _unclamped(self, x: Array) -> Array:
        return linear(x, self.weight, self.bias)


@dataclass(eq=False)
class PrepackedConvolution(Prepacked):
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    groups: int
    transposed: bool = False
    output_padding: tuple[int, ...] = (0, 0)

    def __post_init__(self) -> None:
        shape: Ints = getattr(self.weight, "shape", ())
        self._check(4, lambda: shape[1] * self.groups if self.transposed else shape[0])
        pairs = self.stride, self.dilation, self.padding, self.output_padding
        if any(len(pair) != 2 for pair in pairs) or min(*pairs[0], *pairs[1], self.groups) < 1:
            raise Malformed("a prepacked convolution's settings are out of range")

    def _layer(self) -> Layer:
        settings = Settings(
            kernel=self.weight.shape[2:],
            stride=self.stride,
            dilation=self.dilation,
            before=self.padding,
            after=self.padding,
            output_padding=self.output_padding,
            groups=self.groups,
            low=self.low,
            high=self.high,
        )
        return Layer(Kind.TRANSPOSED_CONVOLUTION if self.transposed else Kind.CONVOLUTION, settings)

    def _unclamped(self, x: Array) -> Array:
        window = self.stride, self.padding, self.dilation
        options = self.transposed, self.output_padding, self.groups
        return convolve(x, self.weight, self.bias, *window, *options)


def _bounds(low: Number | None, high: Number | None) -> tuple[float, float]:
    return -math.inf if low is None else float(low), math.inf if high is None else float(high)


def _pair(setting: Ints) -> tuple[int, ...]:
    return tuple(map(int, per_dimension(setting, 2)))


@operator("prepacked::linear_clamp_prepack")
def prepack_linear(
    weight: Array, bias: Array | None = None, low: Number | None = None, high: Number | None = None
) -> PrepackedLinear:
    return PrepackedLinear(weight, bias, *_bounds(low, high))


@operator("prepacked::conv2d_clamp_prepack")
def prepack_convolution(
    weight: Array,
    bias: Array | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    groups: int,
    low: Number | None = None,
    high: Number | None = None,
) -> PrepackedConvolution:
    window = _pair(stride), _pair(padding), _pair(dilation)
    return PrepackedConvolution(weight, bias, *_bounds(low, high), *window, groups)


@operator("prepacked::conv2d_transpose_clamp_prepack")
def prepack_transposed_convolution(
    weight: Array,
    bias: Array | None,
    stride: Ints,
    padding: Ints,
    output_padding: Ints,
    dilation: Ints,
    groups: int,
    low: Number | None = None,
    high: Number | None = None,
) -> PrepackedConvolution:
    window = _pair(stride), _pair(padding), _pair(dilation)
    extra = _pair(output_padding)
    return PrepackedConvolution(weight, bias, *_bounds(low, high), *window, groups, True, extra)


@operator(
    "prepacked::linear_clamp_run",
    "prepacked::conv2d_clamp_run",
    "prepacked::conv2d_transpose_clamp_run",
)
def run(x: Array, layer: Prepacked) -> Array:
    return layer(x)
