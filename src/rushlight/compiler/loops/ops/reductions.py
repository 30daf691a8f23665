"""Reductions and scans."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from rushlight.compiler.ir.symbolic import Dim, prod
from rushlight.compiler.loops.complex_numbers import conjugate, is_complex
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.fields import Field, number, reduce_over
from rushlight.compiler.loops.indices import Indices, with_item
from rushlight.compiler.loops.ops.registry import Operand, at_least_1d, axis_of, index_function
from rushlight.compiler.loops.scalars import (
    Combine,
    Scalar,
    apply,
    branch,
    identity_of,
    index,
    is_nan,
    where,
)
from rushlight.format.dtypes import BOOL, FLOAT64, INT64, DType, real_type

_Dims: TypeAlias = Sequence[int] | int | None


def axes_of(dims: _Dims, rank: int) -> list[int]:
    """ATen reduces over every axis when it is given none."""
    chosen = [dims] if isinstance(dims, int) else dims or range(rank)
    return sorted(axis_of(dim, rank) for dim in chosen) if rank else []


def reduce(combine: Combine, x: Field, axes: Sequence[int]) -> Field:
    """Keeps each reduced axis, with size 1."""

    def element(i: Indices) -> Scalar:
        def term(k: Indices) -> Scalar:
            moving = dict(zip(axes, k, strict=True))
            return x[[moving.get(axis, position) for axis, position in enumerate(i)]]

        return reduce_over(combine, [x.shape[axis] for axis in axes], term)

    return Field.of([1 if axis in axes else size for axis, size in enumerate(x.shape)], element)


def product_of(context: Context, x: Field, axes: Sequence[int]) -> Field:
    """As `reduce`. A reduction carries one real, so a complex product is the end of a scan."""
    if not is_complex(x.body):
        return reduce("mul", x, axes)
    for axis in axes:
        x = _last_product(context.scan("mul", x, axis), axis)
    return x


def _last_product(running: Field, axis: int) -> Field:
    size = running.shape[axis]
    return Field.of(
        with_item(running.shape, axis, 1),
        lambda i: branch(index(size) > 0, running[with_item(i, axis, size - 1)], 1),
    )


def combined(function: Callable[..., Scalar], x: Field, *statistics: Field) -> Field:
    """A function of each element of x, and of statistics that broadcast to it."""
    return Field.of(x.shape, lambda i: function(x[i], *(s.broadcast_at(i) for s in statistics)))


def count_of(x: Field, axes: Sequence[int]) -> Scalar:
    return index(prod(x.shape[axis] for axis in axes)).to(x.dtype)


def mean_of(x: Field, axes: Sequence[int]) -> Field:
    return reduce("add", x, axes).map(lambda total: total / count_of(x, axes))


def squared_deviations(x: Field, mean: Field) -> Field:
    def square(value: Scalar, centre: Scalar) -> Scalar:
        return ((value - centre) * conjugate(value - centre)).to(real_type(x.dtype))

    return combined(square, x, mean)


def _reduction(
    combine: Combine, context: Context, x: Field, dims: _Dims = None, *_: object
) -> Field:
    terms = context.simple(x).to(context.dtype).widened()
    return reduce(combine, terms, axes_of(dims, x.rank)).reshape(context.shape)


index_function("sum.dim_IntList")(partial(_reduction, "add"))
index_function("amax")(partial(_reduction, "max"))
index_function("amin")(partial(_reduction, "min"))


@index_function("prod.dim_int")
def multiply_along(context: Context, x: Field, dims: _Dims, *_: object) -> Field:
    terms = context.simple(x).to(context.dtype).widened()
    return product_of(context, terms, axes_of(dims, x.rank)).reshape(context.shape)


@index_function("prod")
def multiply_all(context: Context, x: Field, dtype: DType | None) -> Field:
    return multiply_along(context, x, None)


@index_function("any", "any.dim", "any.dims")
def any_(context: Context, x: Field, dims: _Dims = None, keepdim: bool = False) -> Field:
    axes = [] if dims == [] else axes_of(dims, x.rank)
    return reduce("max", context.simple(x).to(BOOL), axes).reshape(context.shape)


@index_function("mean.dim")
def mean(context: Context, x: Field, dims: _Dims, *_: object) -> Field:
    terms = context.simple(x).to(context.dtype).widened()
    return mean_of(terms, axes_of(dims, x.rank)).reshape(context.shape)


@index_function("mean")
def mean_of_all(context: Context, x: Field, dtype: DType | None) -> Field:
    return mean(context, x, None)


@index_function("var.correction")
def variance(
    context: Context, x: Field, dims: _Dims, correction: Operand | None, keepdim: bool
) -> Field:
    x, axes = context.rereadable(x).widened(), axes_of(dims, x.rank)
    squares = squared_deviations(x, mean_of(x, axes))
    lost = number(1 if correction is None else correction, squares.dtype)
    freedom = apply("max", count_of(squares, axes) - lost, 0)
    return reduce("add", squares, axes).map(lambda total: total / freedom).reshape(context.shape)


def position_if_extreme(value: Scalar, extreme: Scalar, position: Dim) -> Scalar:
    """The least of these is where the extreme first stands. A NaN is always the extreme."""
    is_extreme = value.equals(extreme) | is_nan(value)
    return where(is_extreme, index(position), identity_of("min", INT64))


def _extreme(
    combine: Combine, context: Context, x: Field, dim: int | None, *_: object
) -> list[Field]:
    x = context.rereadable(x).widened()
    x = x.reshape([prod(x.shape)]) if dim is None else at_least_1d(x)
    axis = axis_of(dim or 0, x.rank)
    context.require(index(x.shape[axis]) > 0, "the dimension to search is empty")
    extreme = context.stored(reduce(combine, x, [axis]))
    places = Field.of(x.shape, lambda i: position_if_extreme(x[i], extreme[i], i[axis]))
    return [field.reshape(context.shape) for field in (extreme, reduce("min", places, [axis]))]


def _position_of_extreme(
    combine: Combine, context: Context, x: Field, dim: int | None, _: bool
) -> Field:
    return _extreme(combine, context, x, dim)[1]


for _combine in ("max", "min"):
    index_function(f"{_combine}.dim")(partial(_extreme, _combine))
    index_function(f"arg{_combine}")(partial(_position_of_extreme, _combine))


def _cumulative(
    combine: Combine, context: Context, x: Field, dim: int, dtype: DType | None
) -> Field:
    terms = at_least_1d(x).to(context.dtype)
    if terms.dtype.kind in "fc":
        terms = terms.to(np.promote_types(terms.dtype, FLOAT64))
    return context.scan(combine, terms, axis_of(dim, x.rank)).reshape(context.shape)


index_function("cumsum")(partial(_cumulative, "add"))
index_function("cumprod")(partial(_cumulative, "mul"))
