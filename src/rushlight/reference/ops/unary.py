"""Elementwise functions of one tensor, and casts."""

from collections.abc import Callable

import numpy as np

from rushlight.format.dtypes import BOOL, FLOAT32, Array
from rushlight.reference.ops import special
from rushlight.reference.ops.operands import DTypeArgument, cast, floating, widen
from rushlight.reference.ops.promotion import as_dtype
from rushlight.reference.ops.registry import operator

Function = Callable[[Array], Array]


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


_REAL_FUNCTIONS: dict[str, Function] = {
    "acos": np.arccos,
    "acosh": np.arccosh,
    "asin": np.arcsin,
    "asinh": np.arcsinh,
    "atan": np.arctan,
    "atanh": np.arctanh,
    "cos": np.cos,
    "cosh": np.cosh,
    "erf": special.erf,
    "erfc": special.erfc,
    "exp": np.exp,
    "exp2": np.exp2,
    "expm1": np.expm1,
    "lgamma": special.lgamma,
    "log": np.log,
    "log10": np.log10,
    "log1p": special.log1p,
    "log2": np.log2,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": sigmoid,
    "sin": np.sin,
    "sinh": np.sinh,
    "sqrt": np.sqrt,
    "tan": np.tan,
    "tanh": np.tanh,
}

_ROUNDINGS: dict[str, Function] = {
    "ceil": np.ceil,
    "floor": np.floor,
    "round": np.rint,
    "trunc": np.trunc,
}

_EXACT_FUNCTIONS: dict[str, Function] = {
    "abs": np.abs,
    "bitwise_not": np.invert,
    "isinf": np.isinf,
    "isnan": np.isnan,
    "logical_not": np.logical_not,
    "neg": np.negative,
    "signbit": np.signbit,
}


def on_reals(function: Function) -> Function:
    """Integers become float32, and half precision is widened meanwhile."""

    def run(x: Array) -> Array:
        dtype = floating(x.dtype)
        return cast(function(widen(cast(x, dtype))), dtype)

    return run


def _rounding(function: Function) -> Function:
    return lambda x: function(x) if x.dtype.kind == "f" else x.copy()


def _exact(function: Function) -> Function:
    # A ufunc would take a second argument as the place to write to.
    return lambda x: function(x)


for _family, _adapt in (
    (_REAL_FUNCTIONS, on_reals),
    (_ROUNDINGS, _rounding),
    (_EXACT_FUNCTIONS, _exact),
):
    for _name, _function in _family.items():
        operator(_name)(_adapt(_function))


@operator("sign")
def sign(x: Array) -> Array:
    """The sign of NaN is 0."""
    if x.dtype == BOOL:
        return x.copy()
    return np.subtract(x > 0, x < 0, dtype=x.dtype)


@operator("_to_copy")
def to_copy(
    x: Array,
    dtype: DTypeArgument = None,
    layout: object = None,
    device: object = None,
    pin_memory: object = None,
    non_blocking: bool = False,
    memory_format: object = None,
) -> Array:
    converted = cast(x, as_dtype(dtype, x.dtype))
    return converted.copy() if np.may_share_memory(converted, x) or converted is x else converted


@operator("rushlight::round_to_bfloat16")
def round_to_bfloat16(x: Array) -> Array:
    """The nearest bfloat16, ties to even, as a float32."""
    bits = cast(x, FLOAT32).view(np.uint32)
    rounded = (bits + (0x7FFF + ((bits >> 16) & 1))) & 0xFFFF0000
    return np.where(np.isnan(x), np.float32("nan"), rounded.view(FLOAT32))
