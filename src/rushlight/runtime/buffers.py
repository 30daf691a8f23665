"""The one source of the memory that kernels write to, so that tests can put guards round it."""

import math

import numpy as np

from rushlight.format.alignment import aligned_bytes
from rushlight.format.dtypes import Array, DType


def allocate(shape: tuple[int, ...], dtype: DType, aligned: bool = False) -> Array:
    """An uninitialised array. State and working memory ask for a 64-byte boundary."""
    if not aligned:
        return np.empty(shape, dtype)
    return aligned_bytes(math.prod(shape) * dtype.itemsize).view(dtype).reshape(shape)
