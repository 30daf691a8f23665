"""Quantised weights as int32 words, so that they take the same layouts as floats."""

from typing import NamedTuple

import numpy as np

from rushlight.format.dtypes import FLOAT32, INT32, UINT8, Array

BLOCK = 32
"""Activations, and 4-bit weights, have a scale for this many elements."""
BLOCK_STEPS = 127
"""A block of activations is rounded to this many steps on each side of zero."""
LEAST_BLOCK_RANGE = 1e-30
BLOCK_SCALE, BLOCK_OFFSET_4, BLOCK_OFFSET_8, BLOCK_WORDS = (BLOCK // 4 + n for n in range(4))
"""Its bytes are followed by their scale, and by what the offset of weights of 4 bits, and of 8,
takes from their sum."""
HALF_WEIGHTS_NORM = 190
HALF_BLOCK_NORM = 170
"""Half of a block is the first two bytes of each word, or the last two. In a *bounded* layer, no
half of the weights has a greater norm than the first, and activations are scaled to the second.
Rounding adds at most ROUNDING_NORM, so the halves' product fits 16 bits, by Cauchy and Schwarz."""
ROUNDING_NORM = 2
SUMMED_STEPS = 128
"""Weights that reach no further, all together, can multiply any bytes within 16 bits."""
WORD_BYTES, LAST_BYTE = 4, 255
MOST_BYTE_TERMS = 1 << 16
"""With more, a sum of bytes' products could overflow 32 bits."""
_LOW_HALVES = 0x0F0F0F0F


class Grid(NamedTuple):
    """A byte stands for (byte - zero_point) * scale."""

    scale: float
    zero_point: int


def middle(bits: int) -> int:
    """The unsigned number that stands for zero."""
    return 1 << (bits - 1)


def pack_unsigned(steps: Array, bits: int) -> Array:
    """Rows of signed steps. With 4 bits, a word's first four lie in the low halves of its bytes."""
    words = (steps + middle(bits)).astype(UINT8, order="C").view(INT32)
    if bits == 4:
        return np.asarray(words[:, ::2] | words[:, 1::2] << 4)
    return words


def unpack_unsigned(words: Array, bits: int) -> Array:
    halves = np.stack([words, words >> 4], -1) & _LOW_HALVES if bits == 4 else words
    unsigned = np.ascontiguousarray(halves).view(UINT8)
    steps: Array = (unsigned - np.uint8(middle(bits))).view(np.int8)
    return steps.reshape(*words.shape[:-1], words.shape[-1] * 32 // bits)


def pack_signed(steps: Array) -> Array:
    """A filter of (outputs, inputs, *window), with four inputs in each word."""
    last = np.moveaxis(steps.astype(np.int8), 1, -1)
    padded = np.pad(last, [*[(0, 0)] * (last.ndim - 1), (0, -last.shape[-1] % 4)])
    return np.ascontiguousarray(np.moveaxis(np.ascontiguousarray(padded).view(INT32), -1, 1))


def has_small_pairs(words: Array) -> bool:
    """Whether each half of each word can multiply any two bytes within 16 bits."""
    pairs = np.ascontiguousarray(words).view(np.int8).reshape(-1, 2)
    return bool(np.abs(np.add(*pairs.T, dtype=np.int16)).max() <= SUMMED_STEPS)


def reach_of_quads(weight: Array) -> Array:
    """For each output of a filter, the most that any quad adds to a sum, or takes from it.

    A quad is the same half of two neighbouring words. The inputs must be a multiple of 8.
    """
    quads = np.moveaxis(weight, 1, -1).reshape(len(weight), -1, 2, 2, 2).astype(FLOAT32)
    members = [quads[:, :, word, :, byte] for word in range(2) for byte in range(2)]
    reach = np.asarray(sum(map(np.abs, members)) + np.abs(sum(members))) / 2
    return np.asarray(reach.max((1, 2)))


def unpack_signed(words: Array, inputs: int) -> Array:
    last = np.ascontiguousarray(np.moveaxis(words, 1, -1)).view(np.int8)
    return np.moveaxis(last[..., :inputs], -1, 1)
