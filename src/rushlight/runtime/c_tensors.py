"""Arrays as the core's tensors, and back. Neither keeps the other's memory alive."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight.format.dtypes import CODE_OF_DTYPE, DTYPE_OF_CODE, Array, DType
from rushlight.runtime import buffers
from rushlight.runtime.library import ffi

BYTES = ffi.typeof("char[]")


class Tensors:
    """An array of rushlight_tensor, with no data yet."""

    def __init__(self, forms: Sequence[tuple[Sequence[int], DType]]) -> None:
        self._shapes = [ffi.new("int64_t[]", [*shape]) for shape, _ in forms]
        fields = (
            (ffi.NULL, shape, len(shape), CODE_OF_DTYPE[dtype])
            for shape, (_, dtype) in zip(self._shapes, forms, strict=True)
        )
        self.array = ffi.new("rushlight_tensor[]", [*fields])
        self.each = [*self.array]

    @classmethod
    def over(cls, arrays: Sequence[Array]) -> "Tensors":
        own = cls([(array.shape, array.dtype) for array in arrays])
        for tensor, array in zip(own.each, arrays, strict=True):
            tensor.data = ffi.from_buffer(BYTES, array)
        return own


def shape_of(tensor: Any) -> tuple[int, ...]:
    return tuple(tensor.shape[0 : tensor.rank]) if tensor.rank else ()


def view_at(data: Any, shape: tuple[int, ...], dtype: DType) -> Array:
    memory = ffi.buffer(data, math.prod(shape) * dtype.itemsize)
    return np.frombuffer(memory, dtype).reshape(shape)


def view_of(tensor: Any) -> Array:
    return view_at(tensor.data, shape_of(tensor), DTYPE_OF_CODE[tensor.dtype])


def copy_of(tensor: Any) -> Array:
    view = view_of(tensor)
    copy = buffers.allocate(view.shape, view.dtype)
    copy[...] = view
    return copy
