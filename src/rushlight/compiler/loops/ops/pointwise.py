"""Elementwise operators."""

import math
import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from rushlight.compiler.ir.effects import DOWNLOAD, UPLOAD
from rushlight.compiler.ir.operators import Convert, Dropout
from rushlight.compiler.loops import activations
from rushlight.compiler.loops.complex_numbers import is_complex, parts_of
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.fields import Field, number
from rushlight.compiler.loops.indices import Indices
from rushlight.compiler.loops.ops.registry import (
    Operand,
    broadcastable,
    common_type,
    elementwise,
    index_function,
    pointwise,
)
from rushlight.compiler.loops.scalars import (
    FALSE,
    Const,
    Scalar,
    apply,
    bitcast,
    const,
    is_nan,
    where,
)
from rushlight.format.dtypes import BOOL, FLOAT16, FLOAT32, DType

_LIBM = (
    *("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cos", "cosh", "erf", "erfc"),
    *("exp", "exp2", "expm1", "hypot", "lgamma", "log", "log10", "log1p", "log2"),
    *("sin", "sinh", "sqrt", "tan", "tanh"),
)
_ROUNDINGS = {"ceil": "ceil", "floor": "floor", "round": "rint", "trunc": "trunc"}
_COMPARISONS: dict[str, Callable[[Scalar, Scalar], Scalar]] = {
    "eq": Scalar.equals,
    "ne": Scalar.differs,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}
_BITWISE = ("and", "or", "xor")


def _round(name: str, x: Scalar) -> Scalar:
    return apply(name, x) if x.dtype.kind == "f" else x


for _name in _LIBM:
    pointwise(_name)(partial(apply, _name))
for _name, _rounding in _ROUNDINGS.items():
    pointwise(_name)(partial(_round, _rounding))
for _name, _compare in _COMPARISONS.items():
    pointwise(f"{_name}.Tensor", f"{_name}.Scalar", operands=common_type)(_compare)
for _name in _BITWISE:
    _overloads = (f"bitwise_{_name}.{kind}" for kind in ("Tensor", "Scalar", "Scalar_Tensor"))
    pointwise(*_overloads)(partial(apply, _name))
    pointwise(f"logical_{_name}", operands=BOOL)(partial(apply, _name))
for _name in ("left_shift", "right_shift"):
    _overloads = (f"bitwise_{_name}.{k}" for k in ("Tensor", "Tensor_Scalar", "Scalar_Tensor"))
    pointwise(*_overloads)(partial(apply, _name))

pointwise("abs", operands=common_type)(abs)
pointwise("neg")(operator.neg)
pointwise("sigmoid")(activations.sigmoid)
pointwise("leaky_relu")(activations.leaky_relu)
pointwise("bitwise_not")(operator.invert)
pointwise("logical_not", operands=BOOL)(operator.invert)
pointwise("mul.Tensor", "mul.Scalar")(operator.mul)
pointwise("div.Tensor", "div.Scalar")(operator.truediv)
pointwise("maximum")(partial(apply, "max"))
pointwise("minimum")(partial(apply, "min"))
pointwise("copysign.Tensor", "copysign.Scalar")(partial(apply, "copysign"))
pointwise("isnan", operands=common_type)(is_nan)


@pointwise("add.Tensor", "add.Scalar")
def add(a: Scalar, b: Scalar, alpha: Scalar) -> Scalar:
    return a + b * alpha


@pointwise("sub.Tensor", "sub.Scalar")
def sub(a: Scalar, b: Scalar, alpha: Scalar) -> Scalar:
    return a - b * alpha


@pointwise("reciprocal")
def reciprocal(x: Scalar) -> Scalar:
    return 1 / x


@pointwise("rsqrt")
def rsqrt(x: Scalar) -> Scalar:
    return 1 / apply("sqrt", x)


@pointwise("sign")
def sign(x: Scalar) -> Scalar:
    if is_complex(x):
        return where(x.equals(0), 0, x / abs(x).to(x.dtype))
    return x if x.dtype == BOOL else (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


@pointwise("signbit", operands=common_type)
def signbit(x: Scalar) -> Scalar:
    return (apply("copysign", 1, x) if x.dtype.kind == "f" else x) < 0


@pointwise("isinf", operands=common_type)
def isinf(x: Scalar) -> Scalar:
    if is_complex(x):
        real, imaginary = parts_of(x)
        return isinf(real) | isinf(imaginary)
    return abs(x).equals(math.inf) if x.dtype.kind == "f" else FALSE


@index_function("nextafter", is_pointwise=True)
def nextafter(context: Context, *operands: Operand) -> Field:
    step = _next_half if context.dtype == FLOAT16 else partial(apply, "nextafter")
    return elementwise(context, step, operands, context.dtype)


def _next_half(x: Scalar, toward: Scalar) -> Scalar:
    bits = bitcast(x.to(FLOAT16), np.dtype("int16"))
    moved = bitcast(where((x < toward) ^ (x < 0), bits + 1, bits - 1), FLOAT16).to(FLOAT32)
    moved = where(x.equals(0), apply("copysign", 2.0**-24, toward), moved)
    return where(is_nan(x) | is_nan(toward), x + toward, where(x.equals(toward), toward, moved))


@pointwise("fmax")
def fmax(a: Scalar, b: Scalar) -> Scalar:
    return where((a > b) | is_nan(b), a, b)


@pointwise("fmin")
def fmin(a: Scalar, b: Scalar) -> Scalar:
    return where((a < b) | is_nan(b), a, b)


@pointwise("pow.Tensor_Tensor", "pow.Tensor_Scalar", "pow.Scalar")
def power(x: Scalar, exponent: Scalar) -> Scalar:
    if x.dtype == BOOL:
        return x | ~exponent
    is_float = x.dtype.kind in "fc"
    match exponent:
        case Const(1 | 2 | 3 | 4 as count):
            return math.prod([x] * (int(count) - 1), start=x)
        case Const(-1 | -2 as count) if is_float:
            return 1 / power(x, const(-count, x.dtype))
        case Const(0.5):
            return apply("sqrt", x)
        case Const(-0.5):
            return rsqrt(x)
    return apply("pow", x, exponent)


@pointwise("relu")
def relu(x: Scalar) -> Scalar:
    return where(x < 0, 0, x)


@pointwise("clamp", "clamp.Tensor", "hardtanh")
def clamp(x: Scalar, low: Scalar | None, high: Scalar | None) -> Scalar:
    if low is not None:
        x = where(x < low, low, x) if _is_ordinary(low) else apply("max", x, low)
    if high is not None:
        x = where(x > high, high, x) if _is_ordinary(high) else apply("min", x, high)
    return x


def _is_ordinary(bound: Scalar) -> bool:
    """Whether a bound is known not to be NaN, which spares the test for it."""
    return isinstance(bound, Const) and not math.isnan(bound.value)


@pointwise("elu")
def elu(x: Scalar, alpha: Scalar, scale: Scalar, input_scale: Scalar) -> Scalar:
    return where(x > 0, x, apply("expm1", x * input_scale) * alpha) * scale


@pointwise("gelu")
def gelu(x: Scalar, approximate: str) -> Scalar:
    return activations.gelu_tanh(x) if approximate == "tanh" else activations.gelu(x)


@index_function("where.self", is_pointwise=True)
def choose(context: Context, *operands: Operand) -> Field:
    prepared = [broadcastable(context, x) if isinstance(x, Field) else x for x in operands]

    def element(x: Operand, dtype: DType, i: Indices) -> Scalar:
        return x.broadcast_at(i).to(dtype) if isinstance(x, Field) else number(x, dtype)

    dtypes = BOOL, context.dtype, context.dtype
    return Field.of(context.shape, lambda i: where(*map(partial(element, i=i), prepared, dtypes)))


@index_function(UPLOAD, DOWNLOAD)
@index_function(Convert.op, "clone", Dropout.op, is_pointwise=True)
def convert(context: Context, x: Field, *_: object) -> Field:
    return x


@index_function("rushlight::round_to_bfloat16", is_pointwise=True)
def round_to_bfloat16(context: Context, x: Field) -> Field:
    return x.to(FLOAT32).map(partial(apply, "round_to_bfloat16"))


def _division(*names: str) -> Callable[[Callable[..., Scalar]], Callable[..., Scalar]]:
    """Registers an operator that, on integers, first checks that no divisor is zero."""

    def register(function: Callable[..., Scalar]) -> Callable[..., Scalar]:
        @index_function(*names, is_pointwise=True)
        def lower(context: Context, a: Operand, b: Operand, *rest: object) -> Field:
            if context.dtype.kind not in "fc":
                b = context.stored(b) if isinstance(b, Field) else b
                is_safe = elementwise(context, lambda x: x.differs(0), [b], context.dtype)
                context.require(is_safe, "integer division by zero")
            return elementwise(context, function, [a, b, *rest], context.dtype)

        return function

    return register


@_division("fmod.Tensor", "fmod.Scalar")
def fmod(a: Scalar, b: Scalar) -> Scalar:
    return apply("fmod", a, b)


def _rounds_up(a: Scalar, b: Scalar) -> Scalar:
    """Whether truncating a / b gives more than flooring it."""
    rest = fmod(a, b)
    return rest.differs(0) & ((rest < 0) ^ (b < 0))


@_division("remainder.Tensor", "remainder.Scalar", "remainder.Scalar_Tensor")
def remainder(a: Scalar, b: Scalar) -> Scalar:
    return where(_rounds_up(a, b), fmod(a, b) + b, fmod(a, b))


@_division("div.Tensor_mode", "div.Scalar_mode")
def divide(a: Scalar, b: Scalar, rounding: str | None) -> Scalar:
    if rounding != "floor":
        return _round("trunc", a / b) if rounding else a / b
    borrow = _rounds_up(a, b).to(a.dtype)
    if a.dtype.kind != "f":
        return a / b - borrow
    # a / b may round up to a whole number that the true quotient does not reach.
    quotient = (a - fmod(a, b)) / b - borrow
    floor = apply("floor", quotient)
    nearest = where(quotient - floor > 0.5, floor + 1, floor)
    signed = where(quotient.equals(0), apply("copysign", 0, a / b), nearest)
    return where(b.equals(0), a / b, signed)
