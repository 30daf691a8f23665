"""Arrays that are made as they are read, so that a large model is never in memory whole."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from rushlight.format.dtypes import Array, DType

_ELEMENTS_AT_ONCE = 1 << 18


@dataclass(frozen=True, eq=False)
class Deferred:
    """Each read makes its rows again, as by widening those of a checkpoint, and none is kept."""

    shape: tuple[int, ...]
    dtype: DType
    read: Callable[[slice], Array]
    release: Callable[[], None] = lambda: None
    """Gives back the memory that reading has brought in. It can still be read afterwards."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Array:
        return self.read(slice(*rows.indices(len(self))))

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> Array:
        whole = np.empty(self.shape, dtype or self.dtype)
        for rows in spans_of(self):
            whole[rows] = self[rows]
        return whole


Rows: TypeAlias = Array | Deferred


def spans_of(array: Rows, elements: int = _ELEMENTS_AT_ONCE) -> list[slice]:
    """Runs of rows that cover it, each small enough to be worked on in the cache."""
    step = max(elements * len(array) // max(array.size, 1), 1)
    return [slice(start, min(start + step, len(array))) for start in range(0, len(array), step)]
