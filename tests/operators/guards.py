"""Poisoned bytes round every buffer, which show a stray write, a stray read or a missed element."""

import math

import numpy as np

from rushlight.format.alignment import aligned_bytes
from rushlight.runtime import buffers
from rushlight.runtime.binding import file
from rushlight.runtime.library import ffi

_MARGIN = 256
_POISON = 0xFF  # NaN in every float type, and -1 or the largest value in the integer types
_BYTE = np.dtype(np.uint8)

_CORES_BLOCKS = {}
"""By the address that the core was given, until it releases that, which may be in a later test."""


@ffi.callback("void(void *, void *)")
def _release(_context, memory):
    _CORES_BLOCKS.pop(memory, None)


class Guards:
    def __init__(self):
        self.blocks = []

    def install(self, monkeypatch):
        """Python allocates the results, and the core its working memory and state."""
        new_options = file.new_options
        self._for_core = ffi.callback("void *(void *, size_t, int32_t)", self._allocate_for_core)

        def guarded_options():
            options = new_options()
            options.allocate, options.release = self._for_core, _release
            return options

        monkeypatch.setattr(buffers, "allocate", self.allocate)
        monkeypatch.setattr(file, "new_options", guarded_options)

    def allocate(self, shape, dtype, aligned=False):
        block = aligned_bytes(math.prod(shape) * dtype.itemsize + 2 * _MARGIN)
        block[:] = _POISON
        self.blocks.append(block)
        return block[_MARGIN:-_MARGIN].view(dtype).reshape(shape)

    def _allocate_for_core(self, _context, size, must_be_zero):
        inside = self.allocate((size,), _BYTE)
        if must_be_zero:
            inside[:] = 0
        memory = ffi.cast("char *", self.blocks[-1].ctypes.data) + _MARGIN
        _CORES_BLOCKS[memory] = inside, self._for_core
        return memory

    def surround(self, array):
        copy = self.allocate(array.shape, array.dtype)
        copy[...] = array
        return copy

    def assert_intact(self):
        for block in self.blocks:
            margins = np.concatenate([block[:_MARGIN], block[-_MARGIN:]])
            assert (margins == _POISON).all(), "a kernel wrote outside a buffer"
