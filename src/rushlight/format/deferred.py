"""Arrays that are made as they are read, so that a large model is never in memory whole."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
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
    grain: int = 1
    """Reading fewer rows than this saves nothing."""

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


def spans_of(array: Rows) -> list[slice]:
    """Runs of rows that cover it, each small enough to be worked on in the cache."""
    grain = array.grain if isinstance(array, Deferred) else 1
    step = max(_ELEMENTS_AT_ONCE // max(_row_size(array) * grain, 1), 1) * grain
    return [slice(at, min(at + step, len(array))) for at in range(0, len(array) or 1, step)]


def taken(array: Rows, indices: Array) -> Array:
    """The rows at these indices, which have one dimension."""
    if not isinstance(array, Deferred):
        return np.asarray(array[indices])
    distinct, places = np.unique(indices, return_inverse=True)
    return np.concatenate([array[:0], *(array[n : n + 1] for n in distinct.tolist())])[places]


def elements(array: Deferred, start: int, stop: int) -> Array:
    """A run of them, in row-major order."""
    size = max(_row_size(array), 1)
    first = start // size
    return array[first : -(-stop // size)].reshape(-1)[start - first * size : stop - first * size]


def reshaped(array: Deferred, shape: tuple[int, ...]) -> Deferred:
    size = math.prod(shape[1:])

    def read(rows: slice) -> Array:
        found = elements(array, rows.start * size, rows.stop * size)
        return found.reshape(rows.stop - rows.start, *shape[1:])

    grain = max(array.grain * _row_size(array) // max(size, 1), 1)
    return replace(array, shape=shape, read=read, grain=grain)


def permuted(array: Deferred, axes: Sequence[int]) -> Deferred:
    """The first axis stays first."""
    shape = tuple(array.shape[axis] for axis in axes)
    return replace(array, shape=shape, read=lambda rows: array[rows].transpose(axes))


def joined(parts: Sequence[Rows], axis: int = 0) -> Rows:
    """It is deferred if any of its parts is."""
    if not any(isinstance(part, Deferred) for part in parts):
        return np.concatenate(parts, axis)
    *starts, length = accumulate((part.shape[axis] for part in parts), initial=0)

    def read(rows: slice) -> Array:
        if axis:
            return np.concatenate([part[rows] for part in parts], axis)
        spans = (slice(max(rows.start - at, 0), max(rows.stop - at, 0)) for at in starts)
        pairs = zip(parts, spans, strict=True)
        found = [part[span] for part, span in pairs if span.start < min(span.stop, len(part))]
        return np.concatenate(found or [parts[0][:0]])

    shape = (*parts[0].shape[:axis], length, *parts[0].shape[axis + 1 :])
    return Deferred(shape, parts[0].dtype, read)


def _row_size(array: Rows) -> int:
    return math.prod(array.shape[1:])
