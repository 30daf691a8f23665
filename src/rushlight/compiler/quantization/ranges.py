"""Chooses the 256 values that a tensor's activations are rounded to."""

import numpy as np

from rushlight.format.dtypes import FLOAT32, Array
from rushlight.format.packing import Grid

_BINS = 1 << 16
_SHRINKINGS = np.geomspace(1, 1 / 8, 25)


class Statistics:
    """Counts values by their upper 16 bits, which needs no range beforehand."""

    def __init__(self) -> None:
        self._counts = np.zeros(_BINS, np.int64)
        self._means: list[Array] = []
        self._low = self._high = 0.0

    def add(self, array: Array) -> None:
        if array.size and np.isfinite(array).all():
            upper = np.ascontiguousarray(array, FLOAT32).view(np.uint32).ravel() >> 16
            self._counts += np.bincount(upper, minlength=_BINS)
            self._means.append(array.mean((0, *range(2, array.ndim)), np.float64))
            self._low, self._high = min(self._low, array.min()), max(self._high, array.max())

    @property
    def has_samples(self) -> bool:
        return bool(self._means)

    @property
    def channel_means(self) -> Array:
        return np.asarray(np.mean(self._means, 0))

    def best_grid(self) -> tuple[Grid, float]:
        """Clips as far as that lowers the squared error. Gives the relative error too."""
        bins = np.flatnonzero(self._counts)
        values = ((bins.astype(np.uint32) << 16) + (1 << 15)).view(FLOAT32).astype(np.float64)
        counts = self._counts[bins] * (np.abs(values) > 1e-30)

        def error(grid: Grid) -> float:
            low, high = -grid.zero_point * grid.scale, (255 - grid.zero_point) * grid.scale
            # Large values are rare and telling, so clipping one counts double.
            clipping = 2 * np.square(values - values.clip(low, high))
            return float(counts @ (clipping + np.minimum(grid.scale**2 / 12, values**2)))

        lows = self._low * _SHRINKINGS[:: 3 if self._low else len(_SHRINKINGS)]
        grid = min((_spanning(low, self._high * s) for low in lows for s in _SHRINKINGS), key=error)
        return grid, (error(grid) / (float(counts @ values**2) or 1)) ** 0.5


def _spanning(low: float, high: float) -> Grid:
    scale = float(np.float32(max((high - low) / 255, 1e-20)))
    return Grid(scale, round(-low / scale))
