"""Operators that only move elements, and so are arithmetic on indices."""

import operator
from collections.abc import Sequence
from functools import reduce

import numpy as np

from rushlight.compiler.ir.operators import Pad, Permute, Select, Slice, View
from rushlight.compiler.ir.symbolic import Dim, as_symbol, ceil_divide, maximum, minimum, prod
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.encoding import grid_of
from rushlight.compiler.loops.fields import Field, number
from rushlight.compiler.loops.indices import Indices, with_item
from rushlight.compiler.loops.ops.registry import (
    Operand,
    at_least_1d,
    axis_of,
    broadcastable,
    index_function,
)
from rushlight.compiler.loops.scalars import TRUE, Scalar, apply, bitcast, branch, index, within
from rushlight.format.dtypes import BOOL, UINT8, DType, real_type


def from_start(position: Dim, size: Dim) -> Dim:
    """A position that may count from the end, as one that counts from the start."""
    return position + minimum(maximum(-position, 0), 1) * size


def slice_range(size: Dim, start: Dim | None, end: Dim | None, step: Dim) -> tuple[Dim, Dim]:
    """The first position and the length of a Python slice."""

    def clamp(position: Dim) -> Dim:
        is_past_any_size = isinstance(position, int) and position >= 2**62
        return size if is_past_any_size else minimum(maximum(from_start(position, size), 0), size)

    first = 0 if start is None else clamp(start)
    last = size if end is None else clamp(end)
    return first, ceil_divide(maximum(last - first, 0), step)


def narrow(x: Field, axis: int, start: Dim, length: Dim, step: Dim = 1) -> Field:
    return Field.of(
        with_item(x.shape, axis, length), lambda i: x[with_item(i, axis, start + i[axis] * step)]
    )


def checked_position(context: Context, position: Dim, size: Dim) -> Dim:
    message = "index {0} is out of range for a dimension of size {1}"
    context.require(within(position, -size, size), message, position, size)
    return from_start(position, size)


def strided_offset(i: Indices, strides: Sequence[Dim], start: Dim | None) -> Dim:
    return sum((position * stride for position, stride in zip(i, strides, strict=True)), start or 0)


@index_function(View.op)
def view(context: Context, x: Field, shape: list[Dim]) -> Field:
    regroups = [size for size in x.shape if size != 1] != [s for s in context.shape if s != 1]
    return (context.simple(x) if regroups else x).reshape(context.shape)


@index_function("view.dtype")
def reinterpret(context: Context, x: Field, dtype: DType) -> Field:
    """A type of another size regroups the bytes of the last axis, lowest first."""
    if x.dtype.kind == "c":
        x = x.as_real().reshape([*x.shape[:-1], 2 * prod(x.shape[-1:])])
    real = real_type(context.dtype)
    shape = [*context.shape, 2] if context.dtype.kind == "c" else context.shape
    if real.itemsize != x.dtype.itemsize:
        x = _regrouped(context.rereadable(x), real.itemsize)
    if real != x.dtype:
        x = x.map(lambda v: bitcast(v, UINT8).differs(0) if real == BOOL else bitcast(v, real))
    x = x if x.shape == shape else x.reshape(shape)
    return x.as_complex() if context.dtype.kind == "c" else x


def _regrouped(x: Field, size: int) -> Field:
    """The bytes of each row, as unsigned integers of this size."""
    x, old, new = at_least_1d(x), x.dtype.itemsize, np.dtype(f"u{size}")
    words = x.map(lambda value: bitcast(value, np.dtype(f"u{old}")))

    def piece(i: Indices) -> Scalar:
        word, place = words[(*i[:-1], i[-1] // (old // size))], i[-1] % (old // size)
        return apply("right_shift", word, index(place * size * 8).to(word.dtype)).to(new)

    def joined(i: Indices) -> Scalar:
        pieces = (words[(*i[:-1], i[-1] * (size // old) + k)].to(new) for k in range(size // old))
        shifted = (apply("left_shift", bits, k * old * 8) for k, bits in enumerate(pieces))
        return reduce(operator.or_, shifted)

    return Field.of([*x.shape[:-1], x.shape[-1] * old // size], piece if size < old else joined)


@index_function(Permute.op)
def permute(context: Context, x: Field, dims: list[int]) -> Field:
    return x.permute([axis_of(dim, x.rank) for dim in dims])


@index_function("expand")
def expand(context: Context, x: Field, *_: object) -> Field:
    return Field.of(context.shape, broadcastable(context, x).broadcast_at)


@index_function("copy")
def copy(context: Context, target: Field, source: Field, non_blocking: bool) -> Field:
    return expand(context, source)


@index_function(Slice.op)
def slice_(
    context: Context, x: Field, dim: int, start: Dim | None, end: Dim | None, step: Dim
) -> Field:
    axis = axis_of(dim, x.rank)
    first, length = slice_range(x.shape[axis], start, end, step)
    declared = context.shape[axis]
    if as_symbol(declared) not in context.node.binds:
        message = "the slice has {0} elements here, but was exported for {1}"
        context.require(index(length).equals(index(declared)), message, length, declared)
        length = declared
    return narrow(x, axis, first, length, step)


@index_function(Select.op)
def select(context: Context, x: Field, dim: int, position: Dim) -> Field:
    axis = axis_of(dim, x.rank)
    chosen = checked_position(context, position, x.shape[axis])
    return Field.of(context.shape, lambda i: x[(*i[:axis], chosen, *i[axis:])])


@index_function("diagonal")
def diagonal(context: Context, x: Field, offset: int, dim1: int, dim2: int) -> Field:
    starts = {axis_of(dim1, x.rank): max(-offset, 0), axis_of(dim2, x.rank): max(offset, 0)}

    def element(i: Indices) -> Scalar:
        others = iter(i)
        return x[[i[-1] + starts[a] if a in starts else next(others) for a in range(x.rank)]]

    return Field.of(context.shape, element)


@index_function("unfold")
def unfold(context: Context, x: Field, dim: int, size: Dim, step: Dim) -> Field:
    if x.rank == 0:
        return expand(context, x)
    x, axis = context.rereadable(x), axis_of(dim, x.rank)
    return Field.of(context.shape, lambda i: x[with_item(i[:-1], axis, i[axis] * step + i[-1])])


@index_function("as_strided")
def as_strided(
    context: Context, x: Field, shape: list[Dim], strides: list[Dim], start: Dim | None
) -> Field:
    flat = context.rereadable(x).reshape([prod(x.shape)])
    return Field.of(context.shape, lambda i: flat[[strided_offset(i, strides, start)]])


@index_function("flip")
def flip(context: Context, x: Field, dims: list[int]) -> Field:
    axes = {axis_of(dim, x.rank) for dim in dims}
    return Field.of(
        x.shape, lambda i: x[[x.shape[a] - 1 - p if a in axes else p for a, p in enumerate(i)]]
    )


@index_function("repeat")
def repeat(context: Context, x: Field, repeats: list[Dim]) -> Field:
    x = broadcastable(context, x)

    def element(i: Indices) -> Scalar:
        return x[[p % size for p, size in zip(i[len(i) - x.rank :], x.shape, strict=True)]]

    return Field.of(context.shape, element)


@index_function("cat")
def cat(context: Context, parts: list[Field], dim: int) -> Field:
    """Each part is computed straight into its place. Bytes of one grid stay bytes."""
    grid, *others = {grid_of(part.body) for part in parts}
    if grid and not others:
        return _joined(context, [part.map(grid.encode) for part in parts], dim, UINT8).map(
            grid.decode
        )
    return _joined(context, parts, dim, context.dtype)


def _joined(context: Context, parts: list[Field], dim: int, dtype: DType) -> Field:
    joined = context.allocate(dtype, context.shape, context.order)
    axis = axis_of(dim, joined.rank)
    start: Dim = 0
    # ATen ignores a part of shape (0,), whatever the others' rank.
    for part in (part for part in parts if part.shape != (0,)):
        context.assign(narrow(joined, axis, start, part.shape[axis]), part)
        start += part.shape[axis]
    return joined


def padded(x: Field, before: Sequence[Dim], shape: Sequence[Dim], fill: Scalar) -> Field:
    """The field moved by `before` on each axis, inside a tensor of `fill`."""

    def element(i: Indices) -> Scalar:
        source = [position - shift for position, shift in zip(i, before, strict=True)]
        inside: Scalar = TRUE
        for position, size in zip(source, x.shape, strict=True):
            inside &= within(position, 0, size)
        return branch(inside, x[source], fill)

    return Field.of(shape, element)


@index_function(Pad.op)
def constant_pad(context: Context, x: Field, pads: list[Dim], value: Operand) -> Field:
    x, (before, after) = context.simple(x), Pad.read(context.node).sides
    result = padded(x, before, context.shape, number(value, x.dtype))
    is_around_space = not any(before[:2] + after[:2])
    if value == 0 and is_around_space and all(isinstance(p, int) and p >= 0 for p in pads):
        context.zero_padded[result.variables, result.body] = x, before[2:]
    return result


@index_function("_local_scalar_dense")
def item(context: Context, x: Field) -> Field:
    return x.reshape([])
