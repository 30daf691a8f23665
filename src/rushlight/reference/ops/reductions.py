"""Reductions and scans."""

import math
from collections.abc import Callable

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import BOOL, FLOAT64, INT64, UINT8, Array, DType
from rushlight.reference.ops.operands import DTypeArgument, Ints, Number, axes, cast, widen
from rushlight.reference.ops.promotion import as_dtype
from rushlight.reference.ops.registry import operator


def _summand(x: Array, dtype: DTypeArgument) -> Array:
    """The operand in the type of its sum or product."""
    return cast(x, as_dtype(dtype, x.dtype if x.dtype.kind in "fc" else INT64))


def _accumulator(dtype: DType) -> DType:
    # NumPy adds one element after another along all but the last axis, which drifts in float32.
    return np.promote_types(dtype, FLOAT64) if dtype.kind in "fc" else dtype


def _count(x: Array, dims: Ints | None) -> int:
    return math.prod(x.shape[axis] for axis in axes(x, dims))


def _total(x: Array, dims: Ints | None, keepdim: bool) -> Array:
    return np.asarray(np.sum(x, axes(x, dims), _accumulator(x.dtype), keepdims=keepdim))


@operator("sum.dim_IntList")
def sum_over(
    x: Array, dims: Ints | None, keepdim: bool = False, dtype: DTypeArgument = None
) -> Array:
    x = _summand(x, dtype)
    return cast(_total(x, dims, keepdim), x.dtype)


@operator("mean.dim")
def mean_over(
    x: Array, dims: Ints | None, keepdim: bool = False, dtype: DTypeArgument = None
) -> Array:
    x = _summand(x, dtype)
    return cast(_total(x, dims, keepdim) / _count(x, dims), x.dtype)


@operator("mean")
def mean(x: Array, dtype: DTypeArgument = None) -> Array:
    return mean_over(x, None, False, dtype)


@operator("prod.dim_int")
def prod_over(
    x: Array, dim: int | None, keepdim: bool = False, dtype: DTypeArgument = None
) -> Array:
    x = _summand(x, dtype)
    wide = widen(x)
    return cast(np.prod(wide, axes(x, dim), wide.dtype, keepdims=keepdim), x.dtype)


@operator("prod")
def prod(x: Array, dtype: DTypeArgument = None) -> Array:
    return prod_over(x, None, False, dtype)


@operator("var.correction")
def variance(
    x: Array, dims: Ints | None = None, correction: Number | None = None, keepdim: bool = False
) -> Array:
    count = _count(x, dims)
    deviations = np.abs(x - _total(x, dims, True) / count)
    freedom = max(count - (1 if correction is None else correction), 0)
    return cast(_total(deviations * deviations, dims, keepdim) / freedom, x.real.dtype)


@operator("any.dims", "any.dim")
def any_over(x: Array, dims: int | Ints | None = None, keepdim: bool = False) -> Array:
    # Unlike the other reductions, this one takes an empty list to mean no dimensions.
    reduced = () if dims in ((), []) else axes(x, dims)
    return cast(np.any(x, reduced, keepdims=keepdim), UINT8 if x.dtype == UINT8 else BOOL)


@operator("any")
def any_at_all(x: Array) -> Array:
    return any_over(x)


def _nonempty_axes(x: Array, dims: int | Ints | None) -> tuple[int, ...]:
    reduced = axes(x, dims)
    if any(x.shape[axis] == 0 for axis in reduced):
        raise ExecutionError(
            f"a tensor of shape {x.shape} has no largest or smallest element along dimensions "
            f"{reduced}, which must not be empty"
        )
    return reduced


def _register_extreme(
    name: str, extreme: Callable[..., Array], locate: Callable[..., Array]
) -> None:
    @operator(f"a{name}")
    def value(x: Array, dims: int | Ints = (), keepdim: bool = False) -> Array:
        return extreme(x, _nonempty_axes(x, dims), keepdims=keepdim)

    @operator(f"arg{name}")
    def position(x: Array, dim: int | None = None, keepdim: bool = False) -> Array:
        _nonempty_axes(x, dim)
        return cast(locate(x, dim if x.ndim else None, keepdims=keepdim), INT64)

    @operator(f"{name}.dim")
    def both(x: Array, dim: int, keepdim: bool = False) -> tuple[Array, Array]:
        return value(x, dim, keepdim), position(x, dim, keepdim)


_register_extreme("max", np.max, np.argmax)
_register_extreme("min", np.min, np.argmin)


def _scan(function: Callable[..., Array], x: Array, dim: int) -> Array:
    running = function(np.atleast_1d(x), dim, _accumulator(x.dtype))
    return cast(running, x.dtype).reshape(x.shape)


@operator("cumsum")
def cumsum(x: Array, dim: int, dtype: DTypeArgument = None) -> Array:
    return _scan(np.cumsum, _summand(x, dtype), dim)


@operator("cumprod")
def cumprod(x: Array, dim: int, dtype: DTypeArgument = None) -> Array:
    return _scan(np.cumprod, _summand(x, dtype), dim)
