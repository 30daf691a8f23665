"""Primitives on bools, ints and floats. They follow C: ints wrap, and floats never raise."""

import math
import operator as python
from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.mobile.ops.table import operator, primitive
from rushlight.reference.ops import primitives
from rushlight.reference.ops.operands import Number

_WITH_A_FLOAT = (".float", ".int_float", ".float_int")
_ANY_PAIR = ("", ".int", *_WITH_A_FLOAT)
_ANY_ONE = (".int", ".float", ".Scalar")
_INT_LIMIT = 1 << 63

Binary = Callable[[Any, Any], Any]


def _overloads(name: str, suffixes: tuple[str, ...]) -> list[str]:
    return [name + suffix for suffix in suffixes]


def _wrapping(function: Binary) -> Binary:
    def run(a: Number, b: Number) -> Any:
        result = function(a, b)
        return (
            (result + _INT_LIMIT) % (2 * _INT_LIMIT) - _INT_LIMIT if type(result) is int else result
        )

    return run


def _real(function: Callable[[Any], Any]) -> Callable[[Number], float]:
    return lambda a: float(function(np.float64(a)))


def _real_pair(function: Binary) -> Binary:
    return lambda a, b: float(function(np.float64(a), np.float64(b)))


def _by_kind(for_ints: Binary, for_floats: Binary) -> Binary:
    real = _real_pair(for_floats)
    return lambda a, b: real(a, b) if float in (type(a), type(b)) else for_ints(a, b)


for _name in ("add", "sub", "mul"):
    primitive(*_overloads(_name, _ANY_PAIR))(_wrapping(getattr(python, _name)))

for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    primitive(*_overloads(_name, (*_ANY_PAIR, ".str")))(getattr(python, _name))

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

_REAL_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "acos": np.arccos,
    "acosh": np.arccosh,
    "asin": np.arcsin,
    "asinh": np.arcsinh,
    "atan": np.arctan,
    "atanh": np.arctanh,
    "cos": np.cos,
    "cosh": np.cosh,
    "degrees": np.degrees,
    "erf": math.erf,
    "erfc": math.erfc,
    "exp": np.exp,
    "expm1": np.expm1,
    "fabs": np.fabs,
    "gamma": math.gamma,
    "lgamma": math.lgamma,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "radians": np.radians,
    "round": np.rint,
    "sin": np.sin,
    "sinh": np.sinh,
    "sqrt": np.sqrt,
    "tan": np.tan,
    "tanh": np.tanh,
}
for _name, _unary in _REAL_FUNCTIONS.items():
    operator(*_overloads(_name, _ANY_ONE))(_real(_unary))

primitive(*_overloads("floor", _ANY_ONE))(math.floor)
primitive(*_overloads("ceil", _ANY_ONE))(math.ceil)
primitive(*_overloads("neg", _ANY_ONE))(python.neg)
primitive(*_overloads("prim::abs", _ANY_ONE))(abs)
primitive("isnan.float")(math.isnan)
primitive("isinf.float")(math.isinf)
primitive("isfinite.float")(math.isfinite)
primitive("factorial.int")(math.factorial)
primitive("gcd.int")(lambda a, b: math.gcd(a, b))
primitive("ldexp")(math.ldexp)

primitive("eq.bool", "eq.device")(python.eq)
primitive("ne.bool", "ne.device")(python.ne)
primitive("__and__.bool", "__and__.int")(python.and_)
primitive("__or__.bool", "__or__.int")(python.or_)
primitive("__xor__.bool", "__xor__.int")(python.xor)
primitive("__lshift__.int")(_wrapping(lambda a, b: a << (b & 63)))
primitive("__rshift__.int")(lambda a, b: a >> (b & 63))
primitive("__not__")(python.not_)

primitive("Int.float", "Int.bool", "Int.Scalar", "Int.str")(lambda a: int(a))
primitive("Float.int", "Float.bool", "Float.Scalar", "Float.str")(lambda a: float(a))
primitive("Bool.int", "Bool.float")(python.truth)


@primitive("pow.int_to_int")
def integer_power(base: int, exponent: int) -> int:
    if exponent < 0:
        return int(base**exponent)
    return (int(pow(base, exponent, 2 * _INT_LIMIT)) + _INT_LIMIT) % (2 * _INT_LIMIT) - _INT_LIMIT


@primitive("__round_to_zero_floordiv.int")
def truncating_divide(a: int, b: int) -> int:
    quotient = primitives.floor_divide(abs(a), abs(b))
    return quotient if (a < 0) == (b < 0) else -quotient


@primitive(*_overloads("divmod", (".int", *_WITH_A_FLOAT)))
def quotient_and_remainder(a: float, b: float) -> tuple[float, float]:
    return divmod(a, b)


@primitive("modf")
def fraction_and_whole(a: float) -> tuple[float, float]:
    return math.modf(a)


@primitive("frexp")
def mantissa_and_exponent(a: float) -> tuple[float, int]:
    return math.frexp(a)


@primitive("__range_length")
def range_length(start: int, stop: int, step: int) -> int:
    if step == 0:
        raise ExecutionError("the step of a range must not be zero")
    return len(range(start, stop, step))


@primitive("__derive_index")
def range_item(index: int, start: int, step: int) -> int:
    return start + index * step
