"""Chooses a product's tile for its sizes and the device, by estimating each candidate's time."""

import itertools
from collections.abc import Iterator
from functools import lru_cache

from rushlight.format.gpu import DeviceLimits
from rushlight.format.tiles import STAGED_QUADS, Extents, Tile, Tiling

_ROWS, _COLUMNS, _SPLITS = (1, 4, 8, 16, 32, 64), (16, 32, 64), (1, 2, 4, 8, 16, 32, 64)
_RESIDENT_THREADS = 1024


def candidates(tiling: Tiling, limits: DeviceLimits) -> Iterator[Tile]:
    fewest = min(32, limits.subgroup or 32)
    for tile in _tiles(tiling, limits.matrix_side, limits.subgroup):
        has_room = tile.shared_bytes <= limits.shared_bytes
        if has_room and fewest <= tile.threads <= limits.invocations:
            yield tile


def _tiles(tiling: Tiling, matrix_side: int, subgroup: int) -> Iterator[Tile]:
    for rows, columns, splits in itertools.product(_ROWS, _COLUMNS, _SPLITS):
        if tiling is not Tiling.COOPERATIVE:
            for unit in (unit for unit in (1, 2, 4, 8) if unit <= rows <= 16 * unit):
                yield Tile(rows // unit * columns // 4 * splits, rows, columns, splits, unit)
        elif rows >= 16 and rows * columns <= 2048:
            yield Tile(splits * subgroup, rows, columns, splits, matrix_side, subgroup)


@lru_cache(maxsize=4096)
def choose_tile(tiling: Tiling, extents: Extents[int], limits: DeviceLimits, cores: int) -> Tile:
    return min(candidates(tiling, limits), key=lambda tile: estimate(tile, extents, cores))


def estimate(tile: Tile, extents: Extents[int], cores: int) -> float:
    """In nanoseconds. The costs are fitted to what `benchmarks.tiles` measures on a Hopper GPU."""
    if tile.subgroup:
        chunks = -(-extents.depth // (4 * STAGED_QUADS))
        trips = -(-extents.taps * chunks // tile.splits)
        loads, (issue, wait, join) = (tile.rows + tile.columns) / 16, (12.0, 130.0, 50.0)
    else:
        trips = extents.taps * -(-extents.depth // (4 * tile.splits))
        loads, (issue, wait, join) = tile.unit + 4, (2.4, 14.0, 22.0)
    rounds = -(-tile.workgroups(extents) // cores)
    waves = -(-rounds * tile.threads // _RESIDENT_THREADS)
    loading = trips * loads * (issue * rounds * tile.threads / 32 + wait * waves)
    return loading + join * rounds * tile.splits * tile.rows * tile.columns / 256
