"""The functions of C's maths library that NumPy lacks, for float32 and float64 arrays."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from rushlight.format.dtypes import FLOAT32, Array, DType

_ERFC_UNDERFLOWS_AT = 26.5
_PIVOT = 3.5
_ERF_SERIES_LIMIT = 0.5


def erfc(x: Array) -> Array:
    magnitude = np.minimum(np.abs(x), 2 * _ERFC_UNDERFLOWS_AT)
    tail = _polynomial(_erfc_coefficients(x.dtype), _squash(magnitude))
    tail *= np.exp(-magnitude * magnitude)
    tail /= 1 + 2 * magnitude
    return np.where(x < 0, 2 - tail, tail)


def erf(x: Array) -> Array:
    # Near zero, 1 - erfc(x) cancels, and the Maclaurin series converges fast.
    series = [
        2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1))
        for n in range(7 if x.dtype == FLOAT32 else 13)
    ]
    return np.where(np.abs(x) < _ERF_SERIES_LIMIT, x * _polynomial(series, x * x), 1 - erfc(x))


def lgamma(x: Array) -> Array:
    def one(value: float) -> float:
        try:
            return math.lgamma(value)
        except (ValueError, OverflowError):
            return math.inf

    return np.fromiter(map(one, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)


def log1p(x: Array) -> Array:
    """NumPy's loses the real part of a small complex number."""
    result: Array = np.log1p(x)
    if x.dtype.kind != "c":
        return result
    real = np.log1p(x.real * (2 + x.real) + x.imag * x.imag) / 2
    return np.where(np.abs(x) < 0.5, real + 1j * result.imag, result)


def _squash(magnitude: Array) -> Array:
    """Maps [0, inf) onto [-1, 1)."""
    return (magnitude - _PIVOT) / (magnitude + _PIVOT)


@cache
def _erfc_coefficients(dtype: DType) -> list[float]:
    """Fits (1 + 2x) exp(x^2) erfc(x), which is nearly constant, as a polynomial in _squash(x)."""
    top = float(_squash(np.array(_ERFC_UNDERFLOWS_AT)))
    nodes = (np.cos(np.linspace(0, np.pi, 200)) + 1) / 2 * (top + 1) - 1
    # Rounded to float32, the points have exact squares.
    points = (_PIVOT * (1 + nodes) / (1 - nodes)).astype(np.float32).astype(np.float64)
    values = [(1 + 2 * x) * math.exp(x * x) * math.erfc(x) for x in points]
    fit = np.polynomial.Chebyshev.fit(_squash(points), values, 10 if dtype == FLOAT32 else 22)
    return [float(term) for term in fit.convert(kind=np.polynomial.Polynomial).coef]


def _polynomial(coefficients: Sequence[float], x: Array) -> Array:
    """Horner's rule, in place. The constant term comes first."""
    result = np.full_like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result *= x
        result += coefficient
    return result
