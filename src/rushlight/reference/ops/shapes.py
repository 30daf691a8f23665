"""Views, and the operators that only move elements about."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.lib import stride_tricks

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import Array
from rushlight.reference.ops.checks import check_indices
from rushlight.reference.ops.operands import DTypeArgument, Ints, Number, axes, cast, part
from rushlight.reference.ops.promotion import as_dtype, promote
from rushlight.reference.ops.registry import operator


@operator("view")
def view(x: Array, size: Ints) -> Array:
    return x.reshape(size)


@operator("view.dtype")
def reinterpret(x: Array, dtype: DTypeArgument) -> Array:
    return x.copy().view(as_dtype(dtype))


@operator("permute")
def permute(x: Array, dims: Ints) -> Array:
    return x.transpose(dims)


@operator("expand")
def expand(x: Array, size: Ints, implicit: bool = False) -> Array:
    added = len(size) - x.ndim
    result = np.broadcast_to(x, [x.shape[i - added] if n == -1 else n for i, n in enumerate(size)])
    # Where no element repeats, the view may be written through.
    return x.reshape(result.shape) if result.size == x.size else result


@operator("slice.Tensor")
def slice_of(
    x: Array, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Array:
    return part(x, dim, slice(start, end, step))


@operator("select.int")
def select(x: Array, dim: int, index: int) -> Array:
    check_indices(np.asarray(index), x.shape[dim], allow_negative=True)
    return part(x, dim, index)


@operator("diagonal")
def diagonal(x: Array, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Array:
    result = np.diagonal(x, offset, dim1, dim2)
    result.flags.writeable = x.flags.writeable
    return result


@operator("unfold")
def unfold(x: Array, dim: int, size: int, step: int) -> Array:
    if x.ndim == 0:
        return x.reshape(1)[:size]
    return slice_of(stride_tricks.sliding_window_view(x, size, dim), dim % x.ndim, step=step)


@operator("as_strided")
def as_strided(x: Array, size: Ints, stride: Ints, offset: int | None = None) -> Array:
    """The strides and the offset count elements in the operand's row-major order."""
    # As Python's integers, since a file may give tensors, whose arithmetic would wrap round.
    size, stride, first = [*map(int, size)], [*map(int, stride)], int(offset or 0)
    reaches = [(n - 1) * step for n, step in zip(size, stride, strict=True)]
    last = first + sum(reaches)
    if math.prod(size) and (min([first, *reaches]) < 0 or last >= x.size):
        raise ExecutionError(
            f"as_strided reaches elements {first} to {last} of a tensor that has {x.size}"
        )
    return stride_tricks.as_strided(x.ravel()[first:], size, [n * x.itemsize for n in stride])


@operator("clone")
def clone(x: Array, memory_format: object = None) -> Array:
    return x.copy()


@operator("rushlight::upload", "rushlight::download")
def transfer(x: Array) -> Array:
    """With no GPU it is a copy."""
    return np.array(x)


@operator("flip")
def flip(x: Array, dims: Ints) -> Array:
    return np.array(np.flip(x, axes(x, dims)) if dims else x)


@operator("repeat")
def repeat(x: Array, repeats: Ints) -> Array:
    return np.tile(x, repeats)


@operator("cat")
def concatenate(tensors: Sequence[Array], dim: int = 0) -> Array:
    dtype = reduce(promote, (tensor.dtype for tensor in tensors))
    # An empty vector may be joined to tensors of any shape.
    parts = [tensor for tensor in tensors if tensor.shape != (0,)]
    if not parts:
        return np.empty(0, dtype)
    return np.asarray(np.concatenate([cast(x, dtype) for x in parts], dim), order="C")


@operator("constant_pad_nd")
def constant_pad(x: Array, pad: Ints, value: Number = 0) -> Array:
    """`pad` holds a pair for each dimension from the last. A negative amount crops."""
    pairs = list(zip(pad[::2], pad[1::2], strict=True))
    pairs = [(0, 0)] * (x.ndim - len(pairs)) + pairs[::-1]
    shape, source, target = [], [], []
    for size, (before, after) in zip(x.shape, pairs, strict=True):
        kept = max(size + min(before, 0) + min(after, 0), 0)
        shape.append(before + size + after)
        source.append(slice(max(-before, 0), max(-before, 0) + kept))
        target.append(slice(max(before, 0), max(before, 0) + kept))
    result = np.full(shape, cast(value, x.dtype))
    result[tuple(target)] = x[tuple(source)]
    return result
