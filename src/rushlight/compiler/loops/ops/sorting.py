"""Sorting, selection and running extremes."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from rushlight.compiler.ir.symbolic import Dim, prod
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.fields import Field, lookup
from rushlight.compiler.loops.ops.reductions import reduce
from rushlight.compiler.loops.ops.registry import at_least_1d, axis_of, index_function
from rushlight.compiler.loops.scalars import Scalar, apply, index, is_nan, where
from rushlight.compiler.loops.steps import RunningExtreme, Sort
from rushlight.format.dtypes import FLOAT32, INT64

_Skipped: TypeAlias = Callable[[Scalar, Scalar], Scalar]
"""How many of a row's order to pass over, given its length and how many of it are NaN."""


def _as_rows(context: Context, x: Field, dim: int) -> Field:
    """With that axis last, in dense memory, and in a type that the steps take."""
    x, axis = at_least_1d(x), axis_of(dim, x.rank)
    rows = x.permute([*(other for other in range(x.rank) if other != axis), axis])
    dtype = np.promote_types(x.dtype, FLOAT32) if x.dtype.kind == "f" else INT64
    return context.dense(rows.to(dtype))


def _from_rows(context: Context, dim: int, *results: Field) -> list[Field]:
    *axes, last = range(results[0].rank)
    axes.insert(axis_of(dim, last + 1), last)
    return [rows.permute(axes).reshape(context.shape) for rows in results]


def _in_order(
    context: Context,
    x: Field,
    dim: int,
    kept: Dim | None = None,
    is_descending: bool = False,
    skipped: _Skipped = lambda length, nans: index(0),
) -> list[Field]:
    rows = _as_rows(context, x, dim)
    *outer, length = rows.shape
    kept = length if kept is None else kept
    nans = reduce("add", rows.map(lambda value: is_nan(value).to(INT64)), [len(outer)])
    skips = context.copy(nans.map(partial(skipped, index(length))))
    positions = context.allocate(INT64, [*outer, kept])
    buffers = rows.buffer, skips.buffer, positions.buffer
    context.emit(Sort(*buffers, prod(outer), length, kept, is_descending))
    values = Field.of(
        positions.shape, lambda i: lookup(positions[i], length, lambda p: rows[(*i[:-1], p)])
    )
    return _from_rows(context, dim, values, positions)


def _length(x: Field, dim: int) -> Dim:
    return x.shape[dim] if x.rank else 1


@index_function("sort")
def sort(context: Context, x: Field, dim: int, descending: bool) -> list[Field]:
    return _in_order(context, x, dim, is_descending=descending)


@index_function("sort.stable")
def stable_sort(context: Context, x: Field, _: object, dim: int, descending: bool) -> list[Field]:
    return sort(context, x, dim, descending)


def _require_rank(context: Context, k: Dim, least: int, length: Dim) -> None:
    holds = (index(least) <= index(k)) & (index(k) <= index(length))
    context.require(holds, "k is {0}, of only {1} elements", k, length)


@index_function("topk")
def top_k(context: Context, x: Field, k: Dim, dim: int, largest: bool, *_: object) -> list[Field]:
    _require_rank(context, k, 0, _length(x, dim))
    return _in_order(context, x, dim, k if x.rank else None, largest)


@index_function("kthvalue")
def kth_value(context: Context, x: Field, k: Dim, dim: int, _: bool) -> list[Field]:
    _require_rank(context, k, 1, _length(x, dim))
    return _in_order(context, x, dim, 1, skipped=lambda length, nans: index(k - 1))


def _median(skipped: _Skipped, context: Context, x: Field, dim: int, _: bool) -> list[Field]:
    context.require(index(_length(x, dim)) > 0, "the dimension to search is empty")
    return _in_order(context, x, dim, 1, skipped=skipped)


def _middle_or_first_nan(length: Scalar, nans: Scalar) -> Scalar:
    return where(nans > 0, length - nans, (length - 1) / 2)


def _middle_of_numbers(length: Scalar, nans: Scalar) -> Scalar:
    return apply("max", length - nans - 1, 0) / 2


index_function("median.dim")(partial(_median, _middle_or_first_nan))
index_function("nanmedian.dim")(partial(_median, _middle_of_numbers))


def _running_extreme(is_least: bool, context: Context, x: Field, dim: int) -> list[Field]:
    rows = _as_rows(context, x, dim)
    *outer, length = rows.shape
    extremes, positions = (context.allocate(dtype, rows.shape) for dtype in (rows.dtype, INT64))
    buffers = rows.buffer, extremes.buffer, positions.buffer
    context.emit(RunningExtreme(*buffers, prod(outer), length, is_least))
    return _from_rows(context, dim, extremes, positions)


index_function("cummax")(partial(_running_extreme, False))
index_function("cummin")(partial(_running_extreme, True))
