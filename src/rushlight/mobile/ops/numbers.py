"""Primitives on bools, ints and floats. They follow C: ints wrap, and floats never raise."""

import math
import operator as python
from collections.abc import Callable

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.mobile.ops.table import operator
from rushlight.reference.ops import primitives
from rushlight.reference.ops.operands import Number
from rushlight.reference.ops.registry import Implementation

_WITH_A_FLOAT = (".float", ".int_float", ".float_int")
_ANY_PAIR = ("", ".int", *_WITH_A_FLOAT)
_ANY_ONE = (".int", ".float", ".Scalar")
_INT_LIMIT = 1 << 63


def _overloads(name: str, suffixes: tuple[str, ...]) -> list[str]:
    return [name + suffix for suffix in suffixes]


def _wrapped(n: Number) -> Number:
    return (n + _INT_LIMIT) % (2 * _INT_LIMIT) - _INT_LIMIT if type(n) is int else n


def _wrapping(function: Callable[[Number, Number], Number]) -> Implementation:
    return lambda a, b: _wrapped(function(a, b))


def _real(function: Callable[[float], float]) -> Implementation:
    return lambda a: float(function(np.float64(a)))


def _real_pair(function: Callable[[float, float], float]) -> Implementation:
    return lambda a, b: float(function(np.float64(a), np.float64(b)))


def _by_kind(
    for_ints: Implementation, for_floats: Callable[[float, float], float]
) -> Implementation:
    real = _real_pair(for_floats)
    return lambda a, b: real(a, b) if float in (type(a), type(b)) else for_ints(a, b)


for _name in ("add", "sub", "mul"):
    operator(*_overloads(_name, _ANY_PAIR))(_wrapping(getattr(python, _name)))

for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    operator(*_overloads(_name, (*_ANY_PAIR, ".str")))(getattr(python, _name))

for _name, _function in {
    "floordiv": _by_kind(primitives.floor_divide, lambda a, b: np.floor(a / b)),
    "remainder": _by_kind(primitives.remainder, lambda a, b: np.fmod(b + np.fmod(a, b), b)),
    "prim::min": _by_kind(min, lambda a, b: a if a < b else b),
    "prim::max": _by_kind(max, lambda a, b: a if a > b else b),
    "fmod": _real_pair(np.fmod),
    "copysign": _real_pair(np.copysign),
}.items():
    operator(*_overloads(_name, _ANY_PAIR))(_function)

operator("div", "div.int", "div.float")(_real_pair(np.divide))
operator(*_overloads("pow", (".int", ".Scalar_Scalar", *_WITH_A_FLOAT)))(_real_pair(np.power))
operator(*_overloads("atan2", (".int", ".Scalar_Scalar", *_WITH_A_FLOAT)))(_real_pair(np.arctan2))
operator("log.int_int", "log.float_float", "log.int_float", "log.float_int", "log.Scalar_Scalar")(
    _real_pair(lambda a, base: np.log(a) / np.log(base))
)

_AS_IN_NUMPY = """
    acos acosh asin asinh atan atanh cos cosh degrees exp expm1 fabs log log10 log1p radians round
    sin sinh sqrt tan tanh
"""
for _module, _names in ((np, _AS_IN_NUMPY), (math, "erf erfc gamma lgamma")):
    for _name in _names.split():
        operator(*_overloads(_name, _ANY_ONE))(_real(getattr(_module, _name)))

operator(*_overloads("floor", _ANY_ONE))(math.floor)
operator(*_overloads("ceil", _ANY_ONE))(math.ceil)
operator(*_overloads("neg", _ANY_ONE))(python.neg)
operator(*_overloads("prim::abs", _ANY_ONE))(abs)
operator("isnan.float")(math.isnan)
operator("isinf.float")(math.isinf)
operator("isfinite.float")(math.isfinite)
operator("factorial.int")(math.factorial)
operator("gcd.int")(lambda a, b: math.gcd(a, b))
operator("ldexp")(math.ldexp)
operator("frexp", results=2)(math.frexp)
operator("modf", results=2)(math.modf)
operator(*_overloads("divmod", (".int", *_WITH_A_FLOAT)), results=2)(divmod)

operator("eq.bool", "eq.device")(python.eq)
operator("ne.bool", "ne.device")(python.ne)
operator("__and__.bool", "__and__.int")(python.and_)
operator("__or__.bool", "__or__.int")(python.or_)
operator("__xor__.bool", "__xor__.int")(python.xor)
operator("__lshift__.int")(lambda a, b: _wrapped(a << (b & 63)))
operator("__rshift__.int")(lambda a, b: a >> (b & 63))
operator("__not__")(python.not_)

operator("Int.float", "Int.bool", "Int.Scalar", "Int.str")(lambda a: int(a))
operator("Float.int", "Float.bool", "Float.Scalar", "Float.str")(lambda a: float(a))
operator("Bool.int", "Bool.float")(python.truth)


@operator("pow.int_to_int")
def integer_power(base: int, exponent: int) -> Number:
    return int(base**exponent) if exponent < 0 else _wrapped(pow(base, exponent, 2 * _INT_LIMIT))


@operator("__round_to_zero_floordiv.int")
def truncating_divide(a: int, b: int) -> int:
    quotient = primitives.floor_divide(abs(a), abs(b))
    return quotient if (a < 0) == (b < 0) else -quotient


@operator("__range_length")
def range_length(start: int, stop: int, step: int) -> int:
    if step == 0:
        raise ExecutionError("the step of a range must not be zero")
    return len(range(start, stop, step))


@operator("__derive_index")
def range_item(index: int, start: int, step: int) -> int:
    return start + index * step
