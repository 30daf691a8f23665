"""Operators whose results share their operand's memory, and those that reshape it in place."""

import math
import warnings
from collections.abc import Sequence
from functools import wraps
from itertools import accumulate, pairwise

import numpy as np
from numpy.lib import array_utils, stride_tricks

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import Array
from rushlight.mobile.ops.table import aten, operator
from rushlight.mobile.state import storage_of
from rushlight.reference.ops import fourier, shapes
from rushlight.reference.ops.operands import DTypeArgument, Ints, axes, part
from rushlight.reference.ops.promotion import as_dtype
from rushlight.reference.ops.registry import Implementation


def dimension(dim: int, rank: int) -> int:
    """Counted from the front. A tensor with no dimensions accepts 0 and -1."""
    return array_utils.normalize_axis_index(dim, max(rank, 1))


operator("reshape", "_unsafe_view")(shapes.view)
operator("view_as", "reshape_as")(lambda x, other: x.reshape(other.shape))
operator("expand_as")(lambda x, other: shapes.expand(x, other.shape))
operator("broadcast_to")(lambda x, size: shapes.expand(x, size))
operator("alias", "detach", "prim::data", "data")(lambda x: x.view())
operator("ravel")(lambda x: x.ravel())
operator("t", "numpy_T", "numpy_T.a")(lambda x: x.T)
operator("mT", "mT.a")(lambda x: x.mT)
operator("unsqueeze")(lambda x, dim: np.expand_dims(x, dim))
operator("squeeze")(lambda x: x.squeeze().view())
operator("real")(lambda x: x.real)
operator("imag")(lambda x: x.imag)
operator("movedim.int", "movedim.intlist", "moveaxis.int", "moveaxis.intlist")(
    lambda x, source, destination: np.moveaxis(x, source, destination) if x.ndim else x.view()
)
operator("atleast_1d")(lambda x: np.atleast_1d(x))
operator("atleast_2d")(lambda x: np.atleast_2d(x))
operator("atleast_3d")(lambda x: np.atleast_3d(x))


@operator("view.dtype")
def reinterpret(x: Array, dtype: DTypeArgument) -> Array:
    return x.view(as_dtype(dtype))


@operator("view_as_real")
def view_as_real(x: Array) -> Array:
    return x[..., None].view(x.real.dtype)


@operator("view_as_complex")
def view_as_complex(x: Array) -> Array:
    if x.strides[-1] != x.itemsize or x.itemsize < 4:
        return fourier.view_as_complex(x)
    return x.view(np.promote_types(x.dtype, np.complex64)).squeeze(-1)


@operator("transpose.int", "swapaxes", "swapdims")
def transpose(x: Array, dim0: int, dim1: int) -> Array:
    return x.swapaxes(dim0, dim1) if x.ndim else x.view()


@operator("squeeze.dim", "squeeze.dims")
def squeeze(x: Array, dims: int | Ints) -> Array:
    listed = [dimension(dim, x.ndim) for dim in ((dims,) if isinstance(dims, int) else dims)]
    return x.squeeze(tuple(dim for dim in listed if x.shape[dim : dim + 1] == (1,))).view()


@operator("flatten.using_ints")
def flatten(x: Array, start: int = 0, end: int = -1) -> Array:
    first, stop = dimension(start, x.ndim), dimension(end, x.ndim) + 1
    return x.reshape(*x.shape[:first], math.prod(x.shape[first:stop]), *x.shape[stop:])


@operator("unflatten.int")
def unflatten(x: Array, dim: int, sizes: Ints, *names: object) -> Array:
    """Before PyTorch 1.13 it took names too."""
    dim = dimension(dim, x.ndim)
    return x.reshape(*x.shape[:dim], *sizes, *x.shape[dim + 1 :])


@operator("narrow", "narrow.Tensor")
def narrow(x: Array, dim: int, start: int | Array, length: int) -> Array:
    size = x.shape[dim]
    first = int(start) + (size if start < 0 else 0)
    if not 0 <= first <= first + length <= size:
        raise ExecutionError(f"{length} elements from {start} do not fit a dimension of {size}")
    return part(x, dim, slice(first, first + length))


def _between(x: Array, dim: int, bounds: Sequence[int | None]) -> list[Array]:
    return [part(x, dimension(dim, x.ndim), slice(*pair)) for pair in pairwise(bounds)]


@operator("split_with_sizes", "unsafe_split_with_sizes", "split", "split.sizes")
def split_with_sizes(x: Array, sizes: Ints, dim: int = 0) -> list[Array]:
    if sum(sizes) != x.shape[dim] or min(sizes, default=0) < 0:
        raise ExecutionError(f"the sizes {list(sizes)} do not add up to {x.shape[dim]}")
    return _between(x, dim, [0, *accumulate(sizes)])


@operator("split.Tensor", "unsafe_split.Tensor")
def split(x: Array, size: int, dim: int = 0) -> list[Array]:
    return _between(x, dim, [*range(0, x.shape[dim], size), None]) if x.shape[dim] else [x.view()]


@operator("chunk", "unsafe_chunk")
def chunk(x: Array, count: int, dim: int = 0) -> list[Array]:
    if x.shape[dim] == 0:
        return [x.view() for _ in range(count)]
    return split(x, -(-x.shape[dim] // count), dim)


@operator("tensor_split.sections", "tensor_split.indices")
@operator("tensor_split.tensor_indices_or_sections")
def tensor_split(x: Array, where: int | Ints | Array, dim: int = 0) -> list[Array]:
    return np.array_split(x, np.asarray(where).tolist(), dim)


@operator("unbind.int")
def unbind(x: Array, dim: int = 0) -> list[Array]:
    return [part(x, dim, index) for index in range(x.shape[dim])]


@operator("broadcast_tensors")
def broadcast_together(tensors: Sequence[Array]) -> list[Array]:
    shape = np.broadcast_shapes(*(x.shape for x in tensors))
    return [shapes.expand(x, shape) for x in tensors]


@operator("meshgrid.indexing")
def meshgrid(tensors: Sequence[Array], indexing: str) -> list[Array]:
    order = list(range(len(tensors)))
    if indexing == "xy":
        order[:2] = order[1::-1]
    lines = zip(tensors, order, strict=True)
    return broadcast_together([x.reshape(-1, *[1] * (len(order) - 1 - dim)) for x, dim in lines])


operator("meshgrid")(lambda tensors: meshgrid(tensors, "ij"))


@operator("storage_offset")
def storage_offset(x: Array) -> int:
    return int(x.ctypes.data - array_utils.byte_bounds(storage_of(x))[0]) // x.itemsize


@operator("as_strided")
def as_strided(x: Array, size: Ints, stride: Ints, offset: int | None = None) -> Array:
    """The strides and the offset count elements in the storage."""
    _, high = array_utils.byte_bounds(storage_of(x))
    if min(x.strides, default=0) < 0:
        raise ExecutionError("as_strided cannot take a tensor that runs backwards in memory")
    own = storage_offset(x)
    to_start = stride_tricks.as_strided(x, (2,), (-own * x.itemsize,))[1:]
    count = (high - to_start.ctypes.data) // x.itemsize
    storage = stride_tricks.as_strided(to_start, (count,), (x.itemsize,))
    return shapes.as_strided(storage, size, stride, own if offset is None else offset)


def _reshaping_in_place(view_of: Implementation) -> Implementation:
    """Every register that holds the array must see the change, so the object itself changes."""

    @wraps(view_of)
    def run(x: Array, *arguments: object) -> Array:
        view = np.asarray(view_of(x, *arguments))
        with warnings.catch_warnings():
            # NumPy frowns on these assignments, but has no other way to do this.
            warnings.simplefilter("ignore", DeprecationWarning)
            if _steps(view) == _steps(x):
                x.shape = view.shape
            else:
                # An array with these strides takes any shape without a copy.
                dense = [x.itemsize * math.prod(x.shape[i + 1 :]) for i in axes(x, None)]
                x.strides = tuple(dense) if x.flags.owndata else (0,) * x.ndim
                x.shape, x.strides = view.shape, view.strides
        return x

    return run


def _steps(x: Array) -> list[tuple[int, int]]:
    return [pair for pair in zip(x.shape, x.strides, strict=True) if pair[0] != 1 and x.size]


for _name in ("unsqueeze", "squeeze", "squeeze.dim", "squeeze.dims", "t"):
    operator("{}_{}{}".format(*_name.partition(".")))(_reshaping_in_place(aten(_name)))
operator("transpose_", "swapaxes_", "swapdims_")(_reshaping_in_place(transpose))
