"""The one source of the memory that kernels write to, so that tests can put guards round it."""

import math

import numpy as np

from rushlight.format.alignment import aligned_bytes
from rushlight.format.dtypes import Array, DType

_LARGE_BYTES = 1 << 20


def allocate(shape: tuple[int, ...], dtype: DType, aligned: bool = False) -> Array:
    """An uninitialised array. State and working memory ask for a 64-byte boundary."""
    if not aligned:
        return np.empty(shape, dtype)
    return aligned_bytes(math.prod(shape) * dtype.itemsize).view(dtype).reshape(shape)


def aligned_copy(array: Array) -> Array:
    copy = allocate(array.shape, array.dtype, True)
    copy[...] = array
    return copy


def aligned_zeros(shape: tuple[int, ...], dtype: DType) -> Array:
    """A large array is left for the system to zero, so its pages cost nothing until written."""
    size = math.prod(shape) * dtype.itemsize
    if size < _LARGE_BYTES:
        return aligned_copy(np.zeros(shape, dtype))
    return aligned_bytes(size, zeroed=True).view(dtype).reshape(shape)
