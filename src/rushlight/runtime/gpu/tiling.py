"""Chooses a product's tile for its sizes and the device, by estimating each candidate's time."""

import itertools
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from rushlight.format.vulkan import Tiling
from rushlight.runtime.backends.vulkan.adapters import Limits

_SPLITS = (1, 2, 4, 8, 16, 32, 64)
_STAGED_ROW_BYTES = 80
_RESIDENT_THREADS = 1024


class Extents(NamedTuple):
    batch: int
    rows: int
    columns: int
    taps: int
    depth: int


class Tile(NamedTuple):
    """The shaders' specialization constants, in order."""

    threads: int
    rows: int
    columns: int
    splits: int
    unit: int
    subgroup: int = 0

    def workgroups(self, extents: Extents) -> int:
        return extents.batch * -(-extents.rows // self.rows) * -(-extents.columns // self.columns)

    @property
    def shared_bytes(self) -> int:
        return (
            self.splits * self.rows * (4 * self.columns + _STAGED_ROW_BYTES * bool(self.subgroup))
        )


def candidates(tiling: Tiling, limits: Limits) -> Iterator[Tile]:
    for rows, columns, splits in itertools.product((1, 4, 8, 16, 32, 64), (16, 32, 64), _SPLITS):
        if tiling is Tiling.COOPERATIVE:
            tile = Tile(
                splits * limits.subgroup, rows, columns, splits, limits.matrix_side, limits.subgroup
            )
            tiles = [tile] if rows >= 16 and rows * columns <= 2048 else []
        else:
            units = [unit for unit in (1, 2, 4, 8) if unit <= rows <= 16 * unit]
            tiles = [
                Tile(rows // unit * columns // 4 * splits, rows, columns, splits, unit)
                for unit in units
            ]
        for tile in tiles:
            if (
                min(32, limits.subgroup or 32) <= tile.threads <= limits.invocations
                and tile.shared_bytes <= limits.shared_bytes
            ):
                yield tile


@lru_cache(maxsize=4096)
def choose_tile(tiling: Tiling, extents: Extents, limits: Limits, cores: int) -> Tile:
    return min(candidates(tiling, limits), key=lambda tile: estimate(tile, extents, cores))


def estimate(tile: Tile, extents: Extents, cores: int) -> float:
    """In nanoseconds. The costs are fitted to what `benchmarks.tiles` measures on a Hopper GPU."""
    if tile.subgroup:
        trips = -(-extents.taps * -(-extents.depth // 32) // tile.splits)
        loads, (issue, wait, join) = (tile.rows + tile.columns) / 16, (12.0, 130.0, 50.0)
    else:
        trips = extents.taps * -(-extents.depth // (4 * tile.splits))
        loads, (issue, wait, join) = tile.unit + 4, (2.4, 14.0, 22.0)
    rounds = -(-tile.workgroups(extents) // cores)
    waves = -(-rounds * tile.threads // _RESIDENT_THREADS)
    loading = trips * loads * (issue * rounds * tile.threads / 32 + wait * waves)
    return loading + join * rounds * tile.splits * tile.rows * tile.columns / 256
