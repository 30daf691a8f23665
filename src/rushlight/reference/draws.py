"""Random numbers, each a hash of a seed and a position, as native code draws them too."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from rushlight.format.dtypes import Array

HASH_STEP, HASH_FACTORS = 0x9E3779B97F4A7C15, (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
_are_fixed = ContextVar("fixed_draws", default=False)


@contextmanager
def fixed_draws() -> Iterator[None]:
    """Makes a draw depend on its position alone, in models that are loaded and run inside.

    Eager PyTorch can then be given the same numbers, in whatever order the two of them draw.
    """
    token = _are_fixed.set(True)
    try:
        yield
    finally:
        _are_fixed.reset(token)


def new_seed() -> int:
    """Native code hashes each seed into the next, and 0 is the seed that hashes to itself."""
    return 0 if _are_fixed.get() else int.from_bytes(os.urandom(8))


def mixed(words: Array) -> Array:
    """SplitMix64's finaliser, on an array of uint64."""
    words = (words ^ words >> 30) * HASH_FACTORS[0]
    words = (words ^ words >> 27) * HASH_FACTORS[1]
    return np.asarray(words ^ words >> 31)


def uniform(shape: Sequence[int], bits: int = 53) -> Array:
    """Multiples of 2 ** -bits in [0, 1), as float64."""
    positions = np.arange(1, math.prod(shape) + 1, dtype=np.uint64)
    noise = mixed(positions * HASH_STEP + new_seed())
    return np.reshape((noise & ((1 << bits) - 1)) / (1 << bits), shape)


def normal(shape: Sequence[int]) -> Array:
    """By the Box-Muller transform, as float64."""
    return np.asarray(np.sqrt(-2 * np.log(1 - uniform(shape))) * np.cos(uniform(shape) * math.tau))
