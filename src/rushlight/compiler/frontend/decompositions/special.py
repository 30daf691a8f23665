"""Special functions, in float64, from series, quadrature and the functions of C's library."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import torch
from torch import Tensor

from rushlight.compiler.frontend.decompositions.idioms import tensor_of
from rushlight.compiler.frontend.decompositions.registry import decomposes

# B(2), B(4), ... B(16)
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_DIRECT_TERMS = 12
_ASYMPTOTIC_FROM = 25.0
_QUADRATURE_NODES = 32


_Elementwise: TypeAlias = Callable[[Tensor], Tensor]


def _in_float64(*names: str) -> Callable[[_Elementwise], _Elementwise]:
    """Registers a function of one float64 tensor as an operator on tensors of any real type."""

    def register(function: _Elementwise) -> _Elementwise:
        decomposes(*names)(lambda x: function(x.double()).to(torch.result_type(x, 1.0)))
        return function

    return register


def _polynomial(coefficients: Sequence[float], x: Tensor) -> Tensor:
    """The constant term comes first."""
    result = torch.full_like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result * x + coefficient
    return result


def _counting(count: int) -> Tensor:
    return torch.arange(count, dtype=torch.float64)


@_in_float64("special_erfcx")
def erfcx(x: Tensor) -> Tensor:
    series = [(-1) ** n * math.prod(range(1, 2 * n, 2)) / math.sqrt(math.pi) for n in range(7)]
    far = _polynomial(series, 0.5 / (x * x)) / x
    return torch.where(x > _ASYMPTOTIC_FROM, far, (x * x).exp() * x.erfc())


def _inverse_erf(y: Tensor, log_complement: Tensor) -> Tensor:
    """For y >= 0, given log(1 - y): Winitzki's estimate, then Newton's method on log(erfc(x))."""
    shape = 0.147
    log_area = log_complement + y.log1p()
    middle, excess = 2 / (math.pi * shape) + log_area / 2, (-log_area / shape).clamp(min=0)
    x = (excess / ((middle * middle + excess).sqrt() + middle)).sqrt()
    for _ in range(3):
        log_erfc = torch.where(x < 0.5, (-x.erf()).log1p(), x.erfc().log())
        x = x + (log_erfc - log_complement) * (log_erfc + x * x).exp() * (math.sqrt(math.pi) / 2)
    return torch.where(log_complement == -math.inf, math.inf, x)


@_in_float64("erfinv")
def erfinv(y: Tensor) -> Tensor:
    return _inverse_erf(y.abs(), (-y.abs()).log1p()).copysign(y)


@_in_float64("special_ndtri")
def normal_quantile(p: Tensor) -> Tensor:
    y = 2 * p - 1
    return math.sqrt(2) * _inverse_erf(y.abs(), (2 * torch.minimum(p, 1 - p)).log()).copysign(y)


@_in_float64("digamma")
def digamma(x: Tensor) -> Tensor:
    z = torch.where(x < 0, 1 - x, x)
    direct = (z.unsqueeze(-1) + _counting(_DIRECT_TERMS)).reciprocal().sum(-1)
    far = z + _DIRECT_TERMS
    series = [0, *(number / (2 * k) for k, number in enumerate(_BERNOULLI, 1))]
    result = far.log() - 0.5 / far - _polynomial(series, 1 / (far * far)) - direct
    reflected = torch.where(x == x.floor(), math.nan, result - math.pi / (math.pi * x.frac()).tan())
    return torch.where(x == 0, -1 / x, torch.where(x < 0, reflected, result))


def _zeta_of_positive(s: Tensor, q: Tensor) -> Tensor:
    """The sum of (q + k)^-s, by the Euler-Maclaurin formula."""
    direct = (q.unsqueeze(-1) + _counting(_DIRECT_TERMS)).pow(-s.unsqueeze(-1)).sum(-1)
    far = q + _DIRECT_TERMS
    tail, rising = 0.5 + far / (s - 1), s / far
    for k, number in enumerate(_BERNOULLI, 1):
        tail = tail + rising * (number / math.factorial(2 * k))
        rising = rising * ((s + (2 * k - 1)) * (s + 2 * k) / (far * far))
    power = far.pow(-s)
    return direct + torch.where(power == 0, 0, tail * power)


def _zeta(s: Tensor, q: Tensor) -> Tensor:
    # For q < 0 the terms with a negative base are the difference of two more such sums.
    fraction = q - q.floor()
    starts = torch.stack([torch.where(q > 0, q, fraction), 1 - fraction, 1 - q], -1)
    right, left, beyond = _zeta_of_positive(s.unsqueeze(-1), starts).unbind(-1)
    of_negative = torch.where(fraction == 0, math.inf, right + (-1.0) ** s * (left - beyond))
    result = torch.where(s < 1, math.nan, torch.where(q > 0, right, of_negative))
    return torch.where(s == 1, math.inf, result)


@decomposes("special_zeta", "special_zeta.other_scalar", "special_zeta.self_scalar")
def zeta(s: Tensor | float, q: Tensor | float) -> Tensor:
    dtype = torch.result_type(s, q)
    result = _zeta(tensor_of(s, torch.float64), tensor_of(q, torch.float64))
    return result.to(dtype if dtype.is_floating_point else torch.float32)


@decomposes("polygamma")
def polygamma(n: int, x: Tensor) -> Tensor:
    wide = x.double()
    if n == 0:
        result = digamma(wide)
    else:
        result = _zeta(wide.new_full((), n + 1), wide) * ((-1.0) ** (n + 1) * math.factorial(n))
    return result.to(torch.result_type(x, 1.0))


def _hankel_series(order: int) -> list[float]:
    """The coefficients, in 1 / x, of the Bessel functions' expansions for large x."""
    terms = [1.0]
    for k in range(1, 16):
        terms.append(terms[-1] * (4 * order**2 - (2 * k - 1) ** 2) / (8 * k))
    return terms


def _poisson_integral(order: int, x: Tensor, integrand: _Elementwise) -> Tensor:
    """J or I of order 0 or 1. The midpoint rule converges very fast on a periodic function."""
    angles = (_counting(_QUADRATURE_NODES) + 0.5) * (math.pi / _QUADRATURE_NODES)
    samples = integrand(x.unsqueeze(-1) * angles.cos())
    return x * (samples * angles.sin().square()).mean(-1) if order else samples.mean(-1)


def _scaled_bessel_i(order: int, x: Tensor) -> Tensor:
    size = x.abs()
    near = _poisson_integral(order, size, torch.exp) * (-size).exp()
    far = _polynomial(_hankel_series(order), -1 / size) / (2 * math.pi * size).sqrt()
    result = torch.where(size > _ASYMPTOTIC_FROM, far, near)
    return result.copysign(x) if order else result


def _bessel_i(order: int, x: Tensor) -> Tensor:
    return _scaled_bessel_i(order, x) * x.abs().exp()


def _bessel_j(order: int, x: Tensor) -> Tensor:
    size, series = x.abs(), _hankel_series(order)
    phase, ratio = size - (2 * order + 1) * math.pi / 4, -1 / (x * x)
    even, odd = _polynomial(series[::2], ratio), _polynomial(series[1::2], ratio) / size
    far = (even * phase.cos() - odd * phase.sin()) * (2 / (math.pi * size)).sqrt()
    far = far * x.sign() if order else far
    return torch.where(size > _ASYMPTOTIC_FROM, far, _poisson_integral(order, x, torch.cos))


for _order in (0, 1):
    _in_float64(f"special_i{_order}e")(partial(_scaled_bessel_i, _order))
    _in_float64(f"special_modified_bessel_i{_order}")(partial(_bessel_i, _order))
    _in_float64(f"special_bessel_j{_order}")(partial(_bessel_j, _order))
_in_float64("i0")(partial(_bessel_i, 0))
_in_float64("special_i1")(partial(_bessel_i, 1))


@_in_float64("special_spherical_bessel_j0")
def spherical_bessel_j0(x: Tensor) -> Tensor:
    return torch.where(x == 0, 1, torch.where(x.isinf(), 0, x.sin() / x))
