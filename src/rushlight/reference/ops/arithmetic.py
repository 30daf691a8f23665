"""Elementwise functions of several tensors, with broadcasting and type promotion."""

from collections.abc import Callable

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import BOOL, Array, DType
from rushlight.reference.ops.operands import Number, Operand, cast, floating, widen
from rushlight.reference.ops.promotion import arithmetic_type, result_type
from rushlight.reference.ops.registry import operator

Function = Callable[[Array, Array], Array]
Binary = Callable[[Operand, Operand], Array]


def _apply(function: Function, dtype: DType, a: Operand, b: Operand) -> Array:
    return cast(function(widen(cast(a, dtype)), widen(cast(b, dtype))), dtype)


def _scale(function: Function, dtype: DType, a: Operand, b: Operand) -> Array:
    """Like _apply, but a factor or divisor is not rounded to half precision first."""
    return cast(function(widen(cast(a, dtype)), cast(b, arithmetic_type(dtype))), dtype)


@operator("add.Tensor", "add.Scalar")
def add(a: Operand, b: Operand, alpha: Number = 1) -> Array:
    dtype = result_type(a, b)
    if alpha == 1:
        return _apply(np.add, dtype, a, b)
    return _apply(lambda x, y: x + cast(alpha, dtype) * y, dtype, a, b)


@operator("sub.Tensor", "sub.Scalar")
def subtract(a: Operand, b: Operand, alpha: Number = 1) -> Array:
    return _apply(np.subtract, result_type(a, b), a, b) if alpha == 1 else add(a, b, -alpha)


@operator("mul.Tensor", "mul.Scalar")
def multiply(a: Operand, b: Operand) -> Array:
    return _scale(np.multiply, result_type(a, b), a, b)


@operator("div.Tensor", "div.Scalar")
def true_divide(a: Operand, b: Operand) -> Array:
    return _scale(np.divide, floating(result_type(a, b)), a, b)


@operator("div.Tensor_mode", "div.Scalar_mode")
def divide(a: Operand, b: Operand, rounding_mode: str | None = None) -> Array:
    if rounding_mode is None:
        return true_divide(a, b)
    function = np.floor_divide if rounding_mode == "floor" else _truncating_divide
    return _scale(_refusing_zero(function), result_type(a, b), a, b)


def _truncating_divide(a: Array, b: Array) -> Array:
    return np.trunc(a / b) if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _refusing_zero(function: Function) -> Function:
    def checked(a: Array, b: Array) -> Array:
        if b.dtype.kind != "f" and a.size and not b.all():
            raise ExecutionError("integer division by zero: a divisor is 0, and must not be")
        return function(a, b)

    return checked


@operator("pow.Tensor_Tensor", "pow.Tensor_Scalar", "pow.Scalar")
def power(base: Operand, exponent: Operand) -> Array:
    dtype = result_type(base, exponent)
    if dtype.kind not in "fc":
        return _apply(_integer_power, dtype, base, exponent)
    if isinstance(exponent, float) and abs(exponent) == 0.5:
        # ATen takes a square root here, which differs from pow at -inf.
        root = np.sqrt(widen(cast(base, dtype)))
        return cast(root if exponent > 0 else 1 / root, dtype)
    return _apply(np.power, dtype, base, exponent)


def _integer_power(base: Array, exponent: Array) -> Array:
    """A negative power truncates to 0, unless the base is 1 or -1."""
    negative = exponent < 0
    result = np.power(base, np.where(negative, exponent & 1, exponent))
    return np.where(negative & (np.abs(base) != 1), 0, result)


@operator("where.self")
def where(condition: Array, a: Operand, b: Operand) -> Array:
    dtype = result_type(a, b)
    return np.where(condition, cast(a, dtype), cast(b, dtype))


@operator("clamp", "clamp.Tensor")
def clamp(x: Array, low: Operand | None = None, high: Operand | None = None) -> Array:
    dtype = result_type(*(operand for operand in (x, low, high) if operand is not None))
    result = x.astype(dtype)
    if low is not None:
        result = np.maximum(result, cast(low, dtype))
    if high is not None:
        result = np.minimum(result, cast(high, dtype))
    return result


def _promoting(function: Function) -> Binary:
    return lambda a, b: _apply(function, result_type(a, b), a, b)


def _real(function: Function) -> Binary:
    return lambda a, b: _apply(function, floating(result_type(a, b)), a, b)


def _unwidened(function: Function) -> Binary:
    def run(a: Operand, b: Operand) -> Array:
        dtype = result_type(a, b)
        return function(cast(a, dtype), cast(b, dtype))

    return run


def _logical(function: Function) -> Binary:
    return lambda a, b: function(cast(a, BOOL), cast(b, BOOL))


_PLAIN = ("",)
_WITH_SCALAR = (".Tensor", ".Scalar")
_EITHER_SCALAR = (".Tensor", ".Scalar", ".Scalar_Tensor")
_SHIFTS = (".Tensor", ".Tensor_Scalar", ".Scalar_Tensor")

_BINARY: dict[str, tuple[Binary, tuple[str, ...]]] = {
    "atan2": (_real(np.arctan2), _PLAIN),
    "bitwise_and": (_promoting(np.bitwise_and), _EITHER_SCALAR),
    "bitwise_left_shift": (_promoting(np.left_shift), _SHIFTS),
    "bitwise_or": (_promoting(np.bitwise_or), _EITHER_SCALAR),
    "bitwise_right_shift": (_promoting(np.right_shift), _SHIFTS),
    "bitwise_xor": (_promoting(np.bitwise_xor), _EITHER_SCALAR),
    "copysign": (_real(np.copysign), _WITH_SCALAR),
    "eq": (_unwidened(np.equal), _WITH_SCALAR),
    "fmax": (_promoting(np.fmax), _PLAIN),
    "fmin": (_promoting(np.fmin), _PLAIN),
    "fmod": (_promoting(_refusing_zero(np.fmod)), _WITH_SCALAR),
    "ge": (_unwidened(np.greater_equal), _WITH_SCALAR),
    "gt": (_unwidened(np.greater), _WITH_SCALAR),
    "hypot": (_real(np.hypot), _PLAIN),
    "le": (_unwidened(np.less_equal), _WITH_SCALAR),
    "logical_and": (_logical(np.logical_and), _PLAIN),
    "logical_or": (_logical(np.logical_or), _PLAIN),
    "logical_xor": (_logical(np.logical_xor), _PLAIN),
    "lt": (_unwidened(np.less), _WITH_SCALAR),
    "maximum": (_promoting(np.maximum), _PLAIN),
    "minimum": (_promoting(np.minimum), _PLAIN),
    "ne": (_unwidened(np.not_equal), _WITH_SCALAR),
    "nextafter": (_unwidened(np.nextafter), _PLAIN),
    "remainder": (_promoting(_refusing_zero(np.remainder)), _EITHER_SCALAR),
}

for _name, (_function, _overloads) in _BINARY.items():
    operator(*(_name + overload for overload in _overloads))(_function)
