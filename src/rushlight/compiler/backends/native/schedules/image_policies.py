"""How bands and convolutions with few weights cut an image. Like `policies`, it writes no code."""

from math import ceil
from typing import NamedTuple

from rushlight.compiler.ir.symbolic import Dim, ceil_divide, maximum, minimum
from rushlight.format.dtypes import FLOAT32
from rushlight.format.levels import Level

MOST_TILE_PIXELS = 12
_BLOCK_BYTES, _LEAST_BLOCK_PIXELS = 1 << 16, 48
_MOST_WEIGHT_BYTES = 48 << 10
"""With more, the usual schedule loses less round its tiles than these do by overlapping."""
_LEAST_FETCHED_WEIGHTS = 1 << 13
_UNROLLED_STEPS, _MOST_WHOLE_STEPS = 4, 9


def are_few_weights(nbytes: int) -> bool:
    return nbytes <= _MOST_WEIGHT_BYTES


def fetches_weights(count: int) -> bool:
    return count >= _LEAST_FETCHED_WEIGHTS


def unrolled_steps(depth: int) -> int:
    return depth if depth <= _MOST_WHOLE_STEPS else _UNROLLED_STEPS


def lines_in_a_block(width: int, pixel_floats: int) -> int:
    return max(
        _BLOCK_BYTES // (width * pixel_floats * FLOAT32.itemsize), ceil(_LEAST_BLOCK_PIXELS / width)
    )


class Strips(NamedTuple):
    """Equal strips of columns, each of which begins a panel, and the height of their tiles."""

    first: int
    stop: int
    width: int
    height: int


def cut_into_strips(columns: int, level: Level) -> list[Strips]:
    """A lone last vector joins the strip before it."""
    usual, rest = level.tile_columns, columns % level.tile_columns
    if 0 < rest <= level.lanes and columns > usual:
        rest += usual
    cuts = (0, columns - rest, usual), (columns - rest, columns, rest)
    return [Strips(*cut, _tile_pixels(cut[2], level)) for cut in cuts if cut[0] < cut[1]]


def _tile_pixels(width: int, level: Level) -> int:
    """Its sums and its weights take no more registers than the usual tile's."""
    registers = (level.tile_rows + 1) * level.tile_vectors
    return min(registers // ceil(width / level.lanes) - 1, MOST_TILE_PIXELS)


LEAST_BANDED_BYTES = 1 << 18
"""Smaller tensors stay in the cache as they are."""
MOST_BAND_BYTES = 3 << 18
MOST_ROUND_LINES = 64
_LINES_FOR_A_BAND = 14
"""A band recomputes the lines that it shares with its neighbour."""
_ROUNDS_FOR_A_MIXED_CORE = 3


def suits_bands(height: int, line_floats: int, reach: int) -> bool:
    """Of an image, whose lines a window reads `reach` at a time."""
    line = line_floats * FLOAT32.itemsize
    return height * line >= LEAST_BANDED_BYTES and (reach + 1) * line <= MOST_BAND_BYTES


def count_bands(height: Dim, threads: Dim) -> Dim:
    """For the core, where a task is a band of several rounds."""
    for_each_thread = minimum(threads, maximum(height // _LINES_FOR_A_BAND // threads, 1))
    return minimum(threads * for_each_thread, height)


def count_rounds(height: Dim, most_lines: int, threads: Dim, level: Level) -> Dim:
    """As many for each thread. Where some may be slow, enough that the others can take a few."""
    least = minimum(threads, _ROUNDS_FOR_A_MIXED_CORE) if level.has_mixed_cores else 1
    for_each = maximum(ceil_divide(height, most_lines * threads), least)
    return minimum(for_each * threads, height)


def usual_round_bytes(level: Level) -> int:
    return min(level.cache_bytes * 3 // 4, LEAST_BANDED_BYTES)


def lines_in_a_round(first_floats: int, next_floats: int, weight_bytes: int, level: Level) -> int:
    """Of a band, given the room that the first line and each further one take.

    Each round reads all the weights, so where those are large the rounds had better be long.
    """
    room = min(max(usual_round_bytes(level), 4 * weight_bytes), MOST_BAND_BYTES) // FLOAT32.itemsize
    return min(1 + max(room - first_floats, 0) // next_floats, MOST_ROUND_LINES)
