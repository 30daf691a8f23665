"""Poisoned bytes round every buffer, which show a stray write, a stray read or a missed element."""

import math

import numpy as np

from rushlight.format.alignment import aligned_bytes

_MARGIN = 256
_POISON = 0xFF  # NaN in every float type, and -1 or the largest value in the integer types


class Guards:
    def __init__(self):
        self.blocks = []

    def allocate(self, shape, dtype, aligned=False):
        block = aligned_bytes(math.prod(shape) * dtype.itemsize + 2 * _MARGIN)
        block[:] = _POISON
        self.blocks.append(block)
        return block[_MARGIN:-_MARGIN].view(dtype).reshape(shape)

    def surround(self, array):
        copy = self.allocate(array.shape, array.dtype)
        copy[...] = array
        return copy

    def assert_intact(self):
        for block in self.blocks:
            margins = np.concatenate([block[:_MARGIN], block[-_MARGIN:]])
            assert (margins == _POISON).all(), "a kernel wrote outside a buffer"
