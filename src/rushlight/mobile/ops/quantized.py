"""PyTorch's dynamically quantised layers. `xp` is NumPy, or torch when a file is being migrated."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from rushlight.format.dtypes import FLOAT32, Array
from rushlight.mobile.ops.recurrence import Cell
from rushlight.mobile.ops.table import operator, primitive
from rushlight.reference.ops.gathering import embedding

_SMALLEST_SCALE = 6.1e-5


@dataclass(frozen=True, eq=False)
class QuantizedTensor:
    """Integers, with a scale and a zero point that broadcast against them."""

    values: Array = field(repr=False)
    scale: Array
    zero_point: Array

    def dequantize(self) -> Array:
        steps = self.values.astype(FLOAT32) - self.zero_point.astype(FLOAT32)
        return np.asarray(steps * self.scale.astype(FLOAT32))


@dataclass(eq=False)
class QuantizedLinear:
    weight: Any = field(repr=False)
    """Dequantised."""
    bias: Any = field(repr=False)


@dataclass(eq=False)
class QuantizedEmbedding:
    weight: Any = field(repr=False)
    """Dequantised."""


@dataclass(eq=False)
class QuantizedCell:
    of_input: QuantizedLinear
    of_hidden: QuantizedLinear
    reduce_range: bool | None
    """None if the weights are half-precision floats, which leave the input as it is."""

    def on(self, xp: Any) -> Cell:
        of_input, of_hidden = (
            partial(dynamic_linear, xp, layer=layer, reduce_range=self.reduce_range)
            for layer in (self.of_input, self.of_hidden)
        )
        return Cell(of_input, of_hidden)


def rounded_to_bytes(xp: Any, x: Any, reduce_range: bool) -> Any:
    """The values that remain after quantising the whole tensor over its own range."""
    top = 127 if reduce_range else 255
    low, high = (_as(n, xp.float64) for n in (x.min().clip(None, 0), x.max().clip(0)))
    exact = (high - low) / top
    zero_point = (-low / xp.where(exact > 0, exact, 1)).round().clip(0, top)
    scale = xp.where(exact > 0, exact.clip(_SMALLEST_SCALE), 0.1)
    scale, zero_point = (_as(n, xp.float32) for n in (scale, zero_point))
    return (((x * (1 / scale)).round() + zero_point).clip(0, 255) - zero_point) * scale


def _as(x: Any, dtype: Any) -> Any:
    return x.astype(dtype) if hasattr(x, "astype") else x.to(dtype)


def dynamic_linear(xp: Any, x: Any, layer: QuantizedLinear, reduce_range: bool | None) -> Any:
    if reduce_range is not None and 0 not in x.shape:
        x = rounded_to_bytes(xp, x, reduce_range)
    product = x @ layer.weight.T
    return product if layer.bias is None else product + layer.bias


def linear_operators(xp: Any) -> dict[str, Any]:
    def linear(x: Any, layer: QuantizedLinear, reduce_range: bool | None = False) -> Any:
        return dynamic_linear(xp, x, layer, reduce_range)

    return {
        "quantized::linear_dynamic": linear,
        "quantized::linear_dynamic_fp16": lambda x, layer: linear(x, layer, None),
        "quantized::linear_relu_dynamic": (
            lambda x, layer, reduce_range=False: linear(x, layer, reduce_range).clip(0)
        ),
    }


for _name, _function in linear_operators(np).items():
    operator(_name)(_function)


@operator("quantized::embedding_byte", "quantized::embedding_4bit")
def quantized_embedding(table: QuantizedEmbedding, indices: Array, pruned: bool = False) -> Array:
    return embedding(table.weight, indices)


@primitive("dequantize.self")
def dequantize(x: QuantizedTensor | Array) -> Array:
    return x.dequantize() if isinstance(x, QuantizedTensor) else x.astype(FLOAT32, copy=False)
