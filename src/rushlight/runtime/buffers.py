"""The one source of the memory that kernels write to, so that tests can put guards round it."""

import math
import mmap
from contextlib import suppress

import numpy as np

from rushlight.format.alignment import address_of, aligned_bytes, round_up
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


def release_pages(weight: Array) -> None:
    """Lets go of the pages of a mapped weight that has been converted. It stays readable."""
    owner: object = weight
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    if isinstance(owner, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        offset = address_of(weight) - address_of(np.frombuffer(owner, np.uint8))
        start = round_up(offset, mmap.PAGESIZE)
        if (length := offset + weight.nbytes - start) >= mmap.PAGESIZE:
            with suppress(OSError):  # The application may have locked its memory.
                owner.madvise(mmap.MADV_DONTNEED, start, length - length % mmap.PAGESIZE)
