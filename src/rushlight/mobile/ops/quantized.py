"""PyTorch's dynamically quantised layers."""

from dataclasses import dataclass, field

from rushlight.format.dtypes import Array
from rushlight.mobile.ops.library import Library, layer

_SMALLEST_SCALE = 6.1e-5


@dataclass(frozen=True, eq=False)
class QuantizedTensor:
    """Integers, with a scale and a zero point that broadcast against them."""

    values: Array = field(repr=False)
    scale: Array
    zero_point: Array


@dataclass(eq=False)
class QuantizedLinear:
    weight: Array = field(repr=False)
    """Dequantised."""
    bias: Array | None = field(repr=False)


@dataclass(eq=False)
class QuantizedEmbedding:
    weight: Array = field(repr=False)
    """Dequantised."""


@dataclass(eq=False)
class QuantizedCell:
    of_input: QuantizedLinear
    of_hidden: QuantizedLinear
    reduce_range: bool | None
    """None if the weights are half-precision floats, which leave the input as it is."""


def _rounded_to_bytes(xp: Library[Array], x: Array, reduce_range: bool) -> Array:
    """The values that remain after quantising the whole tensor over its own range."""
    top = 127 if reduce_range else 255
    low, high = map(xp.float64, (x.min().clip(None, 0), x.max().clip(0)))
    exact = (high - low) / top
    zero_point = (-low / xp.where(exact > 0, exact, 1)).round().clip(0, top)
    scale = xp.where(exact > 0, exact.clip(_SMALLEST_SCALE), 0.1)
    scale, zero_point = map(xp.float32, (scale, zero_point))
    rounded: Array = (((x * (1 / scale)).round() + zero_point).clip(0, 255) - zero_point) * scale
    return rounded


@layer("quantized::linear_dynamic")
def dynamic_linear(
    xp: Library[Array], x: Array, packed: QuantizedLinear, reduce_range: bool | None = False
) -> Array:
    if reduce_range is not None and 0 not in x.shape:
        x = _rounded_to_bytes(xp, x, reduce_range)
    product: Array = x @ packed.weight.T
    return product if packed.bias is None else product + packed.bias


layer("quantized::linear_dynamic_fp16")(lambda xp, x, packed: dynamic_linear(xp, x, packed, None))
layer("quantized::linear_relu_dynamic")(
    lambda xp, x, packed, reduce_range=False: dynamic_linear(xp, x, packed, reduce_range).clip(0)
)
layer("quantized::embedding_byte", "quantized::embedding_4bit")(
    lambda xp, table, indices, is_pruned=False: xp.embedding(table.weight, indices)
)


@layer("dequantize.self")
def dequantize(xp: Library[Array], x: QuantizedTensor | Array) -> Array:
    if not isinstance(x, QuantizedTensor):
        return xp.float32(x)
    values, scale, zero_point = map(xp.float32, (x.values, x.scale, x.zero_point))
    real: Array = (values - zero_point) * scale
    return real
