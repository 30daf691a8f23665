"""The boundaries that a file's parts, and the memory that kernels work in, start on."""

import numpy as np

from rushlight.format.dtypes import Array

TENSOR_ALIGNMENT = 64
PAGE_ALIGNMENT = 16 * 1024
"""The largest page of any platform: Apple's, and newer Android's."""


def round_up(number: int, alignment: int) -> int:
    return number + -number % alignment


def address_of(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


def aligned_bytes(count: int, *, zeroed: bool = False) -> Array:
    """Bytes that start on a tensor boundary."""
    memory = (np.zeros if zeroed else np.empty)(count + TENSOR_ALIGNMENT, np.uint8)
    start = -address_of(memory) % TENSOR_ALIGNMENT
    return memory[start : start + count]
