"""The activation functions that are kept whole, and dropout."""

import math

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.reference.ops.arithmetic import clamp
from rushlight.reference.ops.operands import Number, cast, widen
from rushlight.reference.ops.registry import operator
from rushlight.reference.ops.special import erfc


@operator("relu")
def relu(x: Array) -> Array:
    return cast(np.maximum(x, 0), x.dtype)


@operator("hardtanh")
def hardtanh(x: Array, low: Number = -1, high: Number = 1) -> Array:
    return clamp(x, cast(low, x.dtype), cast(high, x.dtype))


@operator("leaky_relu")
def leaky_relu(x: Array, negative_slope: Number = 0.01) -> Array:
    return cast(np.where(x > 0, x, widen(x) * negative_slope), x.dtype)


@operator("elu")
def elu(x: Array, alpha: Number = 1, scale: Number = 1, input_scale: Number = 1) -> Array:
    wide = widen(x)
    negative = np.expm1(wide * input_scale) * (alpha * scale)
    return cast(np.where(x > 0, wide * scale, negative), x.dtype)


@operator("gelu")
def gelu(x: Array, approximate: str = "none") -> Array:
    wide = widen(x)
    if approximate == "tanh":
        gate = 1 + np.tanh(math.sqrt(2 / math.pi) * (wide + 0.044715 * wide * wide * wide))
    else:
        gate = erfc(wide * -math.sqrt(0.5))
    return cast(0.5 * wide * gate, x.dtype)


@operator("dropout")
def dropout(x: Array, p: float, train: bool) -> Array:
    if not train or p == 0:
        return x.copy()
    kept = np.random.default_rng().random(x.shape) >= p
    return cast(widen(x) * kept * (1 / (1 - p) if p < 1 else 0), x.dtype)
