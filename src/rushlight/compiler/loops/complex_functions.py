"""Functions of complex numbers, as formulas on their real and imaginary parts.

As in eager, they avoid overflow and cancellation where the result has none, and the sign of a zero
chooses the side of a branch cut.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

from rushlight.compiler.loops.scalars import Const, Scalar, apply, where
from rushlight.format.dtypes import FLOAT32, FLOAT64

Parts: TypeAlias = tuple[Scalar, Scalar]
_Function: TypeAlias = Callable[[Scalar, Scalar], Parts]


def _is_infinite(a: Scalar, b: Scalar) -> Scalar:
    return abs(a).equals(math.inf) | abs(b).equals(math.inf)


def _magnitude(a: Scalar, b: Scalar) -> Scalar:
    if a.dtype != FLOAT32:
        return apply("hypot", a, b)
    # Several times as fast, and a float's square cannot overflow a double.
    x, y = a.to(FLOAT64), b.to(FLOAT64)
    return where(_is_infinite(a, b), math.inf, apply("sqrt", x * x + y * y).to(FLOAT32))


def _multiply(a: Scalar, b: Scalar, c: Scalar, d: Scalar) -> Parts:
    return a * c - b * d, a * d + b * c


def _divide(a: Scalar, b: Scalar, c: Scalar, d: Scalar) -> Parts:
    """By Smith's method, which never squares the divisor."""
    if isinstance(d, Const) and d.value == 0:
        return (a + b * d) / c, (b - a * d) / c
    is_flat = abs(c) >= abs(d)
    large, small = where(is_flat, c, d), where(is_flat, d, c)
    p, q = where(is_flat, a, b), where(is_flat, b, a)
    ratio = where(small.equals(0) & large.equals(0), 0, small / large)
    divisor = where(large.equals(0), 0, large + small * ratio)
    return (p + q * ratio) / divisor, where(is_flat, q - p * ratio, p * ratio - q) / divisor


def _times_sine(factor: Scalar, angle: Scalar) -> Scalar:
    """A real argument has a real result, even one that is infinite."""
    return where(angle.equals(0), angle, factor * apply("sin", angle))


def _exp(a: Scalar, b: Scalar) -> Parts:
    radius = apply("exp", a)
    return radius * apply("cos", b), _times_sine(radius, b)


def _expm1(a: Scalar, b: Scalar) -> Parts:
    half = apply("sin", b * 0.5)
    return apply("expm1", a) * apply("cos", b) - 2 * half * half, _exp(a, b)[1]


def _log(a: Scalar, b: Scalar) -> Parts:
    return apply("log", _magnitude(a, b)), apply("atan2", b, a)


def _log1p(a: Scalar, b: Scalar) -> Parts:
    far, angle = _log(1 + a, b)
    near = apply("log1p", a * (2 + a) + b * b) * 0.5
    return where(abs(a) + abs(b) < 0.5, near, far), angle


def _log_in_base(base: int) -> _Function:
    return lambda a, b: (_log(a, b)[0] / math.log(base), _log(a, b)[1] / math.log(base))


def _power(a: Scalar, b: Scalar, c: Scalar, d: Scalar) -> Parts:
    x, y = _exp(*_multiply(*_log(a, b), c, d))
    is_one, is_zero = c.equals(0) & d.equals(0), a.equals(0) & b.equals(0) & (c > 0)
    return where(is_one, 1, where(is_zero, 0, x)), where(is_one | is_zero, 0, y)


def _sqrt(a: Scalar, b: Scalar) -> Parts:
    large = apply("sqrt", abs(a) * 0.5 + _magnitude(a * 0.5, b * 0.5))
    small = where(large.equals(0) | abs(b).equals(math.inf), abs(b), abs(b) / (2 * large))
    return where(a < 0, small, large), apply("copysign", where(a < 0, large, small), b)


def _sinh(a: Scalar, b: Scalar) -> Parts:
    return apply("sinh", a) * apply("cos", b), _times_sine(apply("cosh", a), b)


def _cosh(a: Scalar, b: Scalar) -> Parts:
    return apply("cosh", a) * apply("cos", b), _times_sine(apply("sinh", a), b)


def _tanh(a: Scalar, b: Scalar) -> Parts:
    x, y, cosh = apply("tanh", a), apply("tan", b), apply("cosh", a)
    divisor = 1 + x * y * (x * y)
    return x * (1 + y * y) / divisor, y / cosh / cosh / divisor


def _asin(a: Scalar, b: Scalar) -> Parts:
    """This and the next two are Kahan's formulas."""
    (p, q), (r, s) = _sqrt(1 - a, -b), _sqrt(1 + a, b)
    return apply("atan2", a, p * r - q * s), apply("asinh", p * s - q * r)


def _acos(a: Scalar, b: Scalar) -> Parts:
    (p, q), (r, s) = _sqrt(1 - a, -b), _sqrt(1 + a, b)
    return 2 * apply("atan2", p, r), apply("asinh", r * q - s * p)


def _acosh(a: Scalar, b: Scalar) -> Parts:
    (p, q), (r, s) = _sqrt(a - 1, b), _sqrt(a + 1, b)
    return apply("asinh", p * r + q * s), 2 * apply("atan2", q, r)


def _atanh(a: Scalar, b: Scalar) -> Parts:
    (p, q), (r, s) = _log1p(a, b), _log1p(-a, -b)
    return (p - r) * 0.5, (q - s) * 0.5


def _turned(function: _Function) -> _Function:
    """f(iz) / i, which takes a circular function to its hyperbolic one, or back."""

    def turned(a: Scalar, b: Scalar) -> Parts:
        x, y = function(-b, a)
        return y, -x

    return turned


FORMULAS: dict[str, Callable[..., Parts | Scalar]] = {
    "abs": _magnitude,
    "acos": _acos,
    "acosh": _acosh,
    "add": lambda a, b, c, d: (a + c, b + d),
    "asin": _asin,
    "asinh": _turned(_asin),
    "atan": _turned(_atanh),
    "atanh": _atanh,
    "cos": lambda a, b: _cosh(-b, a),
    "cosh": _cosh,
    "div": _divide,
    "eq": lambda a, b, c, d: a.equals(c) & b.equals(d),
    "exp": _exp,
    "exp2": lambda a, b: _exp(a * math.log(2), b * math.log(2)),
    "expm1": _expm1,
    "log": _log,
    "log10": _log_in_base(10),
    "log1p": _log1p,
    "log2": _log_in_base(2),
    "mul": _multiply,
    "ne": lambda a, b, c, d: a.differs(c) | b.differs(d),
    "neg": lambda a, b: (-a, -b),
    "pow": _power,
    "sin": _turned(_sinh),
    "sinh": _sinh,
    "sqrt": _sqrt,
    "sub": lambda a, b, c, d: (a - c, b - d),
    "tan": _turned(_tanh),
    "tanh": _tanh,
}
"""By the name of an Op. Each takes the parts of all its operands."""
