"""Operators that are a line or two of arithmetic on others."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from rushlight.compiler.frontend.decompositions.idioms import aten, dense, require, widened
from rushlight.compiler.frontend.decompositions.registry import Decomposition, decomposes, overloads


def _copy_of(view: Callable[..., Tensor]) -> Decomposition:
    return lambda *args, **kwargs: dense(view(*args, **kwargs))


for _name in (
    "as_strided",
    "narrow",
    "select.int",
    "slice.Tensor",
    "view.dtype",
    "view_as_complex",
    "view_as_real",
):
    _base, _dot, _overload = _name.partition(".")
    decomposes(f"{_base}_copy{_dot}{_overload}")(_copy_of(*overloads(_name)))


decomposes("__lshift__.Tensor", "__lshift__.Scalar")(torch.bitwise_left_shift)
decomposes("__rshift__.Tensor", "__rshift__.Scalar")(torch.bitwise_right_shift)


@decomposes("resize")
def resize(x: Tensor, size: list[int], memory_format: object = None) -> object:
    if not x.is_contiguous() or memory_format not in (None, torch.contiguous_format):
        return NotImplemented
    return torch.constant_pad_nd(x.flatten(), [0, math.prod(size) - x.numel()]).view(size)


@decomposes("prims::broadcast_in_dim")
def broadcast_in_dim(x: Tensor, shape: list[int], broadcast_dimensions: list[int]) -> Tensor:
    for dim in range(len(shape)):
        if dim not in broadcast_dimensions:
            x = x.unsqueeze(dim)
    return x.expand(shape)


@decomposes("prims::iota")
def iota(length: int, *, start: int, step: int, dtype: torch.dtype, **placement: object) -> Tensor:
    return torch.arange(length, dtype=dtype) * step + start


decomposes("_assert_async")(lambda x: require(x, "an assertion in the model failed"))
decomposes("_is_all_true")(torch.all)
decomposes("_is_any_true")(torch.any)
decomposes("max")(torch.amax)
decomposes("min")(torch.amin)


@decomposes("var_mean.correction")
def variance_and_mean(
    x: Tensor,
    dim: list[int] | None = None,
    *,
    correction: float | None = None,
    keepdim: bool = False,
) -> tuple[Tensor, Tensor]:
    variance = aten.var.correction(x, dim, correction=correction, keepdim=keepdim)
    return variance, aten.mean.dim(x, dim, keepdim)


@decomposes("round.decimals")
def round_to_decimals(x: Tensor, *, decimals: int) -> Tensor:
    wide, power = widened(x), 10.0 ** abs(decimals)
    rounded = (wide / power).round() * power if decimals < 0 else (wide * power).round() / power
    return rounded.to(x.dtype)


def _times_power_of_two(x: Tensor, exponent: Tensor) -> Tensor:
    """In three steps, since the power may overflow where the product does not."""
    x = widened(x)
    reach = 3 * math.frexp(torch.finfo(x.dtype).max)[1] - 12
    exponent = exponent.to(x.dtype).clamp(-reach, reach)
    third = (exponent / 3).trunc()
    return x * (exponent - 2 * third).exp2() * third.exp2() * third.exp2()


@decomposes("ldexp.Tensor")
def ldexp(x: Tensor, exponent: Tensor) -> Tensor:
    if exponent.is_floating_point() or not x.is_floating_point():
        return x * torch.pow(2.0, exponent)
    return _times_power_of_two(x, exponent).to(x.dtype)


@decomposes("frexp.Tensor")
def frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    ordinary = x.isfinite() & (x != 0)
    nearest = torch.where(ordinary, widened(x).abs().log2().round(), 0)
    exponent = nearest + (ordinary & (_times_power_of_two(x, -nearest).abs() >= 1))
    return _times_power_of_two(x, -exponent).to(x.dtype), exponent.int()


@decomposes("angle")
def angle(x: Tensor) -> Tensor:
    if x.is_complex():
        return torch.atan2(x.imag, x.real)
    x = x if x.is_floating_point() else x.float()
    return torch.where(x.isnan(), x, (x < 0).to(x.dtype) * math.pi)


@decomposes("polar")
def polar(magnitude: Tensor, phase: Tensor) -> Tensor:
    return torch.complex(magnitude * phase.cos(), magnitude * phase.sin())


@decomposes("_conj_physical")
def conjugate(x: Tensor) -> Tensor:
    return torch.complex(x.real, -x.imag) if x.is_complex() else x.clone()


@decomposes("addbmm")
def addbmm(x: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    side_by_side = a.transpose(0, 1).flatten(1)
    return torch.addmm(x, side_by_side, b.flatten(0, 1), beta=beta, alpha=alpha)


@decomposes("_int_mm")
def integer_mm(a: Tensor, b: Tensor) -> Tensor:
    return torch.mm(a.int(), b.int())


@decomposes("_trilinear")
def trilinear(
    a: Tensor,
    b: Tensor,
    c: Tensor,
    expand_a: list[int],
    expand_b: list[int],
    expand_c: list[int],
    summed: list[int],
    unroll_dim: int = 1,
) -> Tensor:
    rank = a.dim() + len(expand_a)

    def all_but(dims: list[int]) -> list[int]:
        return sorted(set(range(rank)) - {dim % rank for dim in dims})

    operands = a, all_but(expand_a), b, all_but(expand_b), c, all_but(expand_c)
    return dense(torch.einsum(*operands, all_but(summed)))


@decomposes("_cdist_forward")
def cdist(a: Tensor, b: Tensor, p: float, compute_mode: int | None) -> Tensor:
    differences = a.unsqueeze(-2) - b.unsqueeze(-3)
    if statically_known_true(a.shape[-1] == 0):
        return differences.sum(-1)  # The largest of no differences is 0 here, not an error.
    distances: Tensor = torch.linalg.vector_norm(differences, p, -1)
    return distances


@decomposes("_pdist_forward")
def pdist(x: Tensor, p: float = 2) -> Tensor:
    count = x.shape[0]
    row, column = torch.arange(count).unsqueeze(1), torch.arange(count)
    pairs = count * (count - 1) // 2
    # Each distance above the diagonal goes to its place, and the others to a spare one at the end.
    place = torch.where(row < column, row * count - (row + 1) * (row + 2) // 2 + column, pairs)
    distances = cdist(x, x, p, None).flatten()
    return x.new_zeros(pairs + 1).scatter(0, place.flatten(), distances).narrow(0, 0, pairs)


@decomposes("linalg_householder_product")
def householder_product(x: Tensor, strengths: Tensor) -> Tensor:
    """The `orthogonal` parametrization's reflections, all at once: I - V T V*, T triangular."""
    (rows, columns), count = x.shape[-2:], strengths.shape[-1]
    vectors = x.narrow(-1, 0, count).tril(-1) + torch.eye(rows, count, dtype=x.dtype)
    weighted = strengths.unsqueeze(-1) * vectors.mH
    shares: Tensor = torch.linalg.solve_triangular(
        weighted @ vectors, weighted.narrow(-1, 0, columns), upper=True, unitriangular=True
    )
    return torch.eye(rows, columns, dtype=x.dtype) - vectors @ shares
