"""Conversions that the operators of every family apply to their operands and results."""

from collections.abc import Sequence
from typing import Annotated, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from rushlight.format.dtypes import FLOAT32, INT64, Array, DType
from rushlight.reference.ops.promotion import arithmetic_type

Number: TypeAlias = bool | int | float
Operand: TypeAlias = Array | Number
Ints: TypeAlias = Sequence[int]
_Size = TypeVar("_Size")
DTypeArgument: TypeAlias = int | DType | None

# A `*placement` parameter takes the arguments named here, which mean nothing to NumPy.
Placement: TypeAlias = Annotated[object, "layout", "device", "pin_memory"]
PlacementAndFormat: TypeAlias = Annotated[Placement, "memory_format"]


def cast(operand: ArrayLike, dtype: DType) -> Array:
    """Converts as ATen does, so integers wrap. The result may be the operand itself."""
    array = np.asarray(operand)
    if array.dtype.kind == "c" and dtype.kind not in "cb":
        array = array.real
    if array.dtype.kind == "f" and dtype.kind == "u" and dtype.itemsize < INT64.itemsize:
        array = array.astype(INT64)
    return array.astype(dtype, copy=False)


def widen(x: Array) -> Array:
    """The operand in the type that its arithmetic is done in."""
    return x.astype(arithmetic_type(x.dtype), copy=False)


def floating(dtype: DType) -> DType:
    """The result type of a function such as sine, which takes integers too."""
    return dtype if dtype.kind in "fc" else FLOAT32


def axes(x: Array, dims: int | Ints | None) -> tuple[int, ...]:
    """The dimensions to reduce. None and () mean all, and a tensor with none accepts 0 and -1."""
    listed = (dims,) if isinstance(dims, int) else dims
    if not listed or x.ndim == 0:
        return tuple(range(x.ndim))
    return tuple(dim % x.ndim for dim in listed)


def part(x: Array, dim: int, key: int | slice) -> Array:
    """The view that `key` picks along one dimension. It is an array even if it has no others."""
    view: Array = x[(*[slice(None)] * (dim % x.ndim), key, ...)]
    return view


def per_dimension(setting: int | Sequence[_Size], count: int) -> tuple[int | _Size, ...]:
    """A stride, padding or the like, where a single number stands for every dimension."""
    listed = (setting,) if isinstance(setting, int) else tuple(setting)
    return listed * count if len(listed) == 1 else listed


def lowest(dtype: DType) -> Number:
    if dtype.kind in "fc":
        return -np.inf
    return False if dtype.kind == "b" else np.iinfo(dtype).min


def highest(dtype: DType) -> Number:
    if dtype.kind in "fc":
        return np.inf
    return True if dtype.kind == "b" else np.iinfo(dtype).max
