"""How each schedule cuts its work to fit the registers, the caches and the threads.

Each policy is a plain value, made from sizes and a level. Nothing here writes code. For a built-in
kernel the sizes are open, and a policy's fields are then formulas that the device works out.
A flag is a size that is 0 or 1.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from math import ceil

from rushlight.compiler.backends.native.schedules.arithmetic import Arithmetic, Blocks, Bytes
from rushlight.compiler.ir.symbolic import (
    Dim,
    Symbol,
    bounds,
    ceil_divide,
    hint,
    maximum,
    minimum,
    prod,
    symbols_of,
)
from rushlight.compiler.loops.indices import extent_of, rounded_up
from rushlight.compiler.loops.templates.steps import Product
from rushlight.format.dtypes import FLOAT32
from rushlight.format.layouts import PANEL_WIDTH
from rushlight.format.levels import LEVELS, Level
from rushlight.format.routines import AREA

CACHE_LINE_FLOATS = 16
_L1_BYTES = 1 << 15


_VAST = 1 << 40


@dataclass(frozen=True)
class Open(Symbol):
    """A size that a built-in kernel is given. No guess may stand in for it."""


def is_open(size: Dim) -> bool:
    return any(isinstance(symbol, Open) for symbol in symbols_of(size))


def usual(size: Dim) -> Dim:
    return size if is_open(size) else hint(size)


def ceiling(size: Dim) -> int:
    return int(min(bounds(size)[1], _VAST))


def largest(size: Dim) -> Dim:
    return size if is_open(size) else ceiling(size)


def at_most(a: Dim, b: Dim) -> Dim:
    return minimum(maximum(b - a + 1, 0), 1)


def choose(flag: Dim, then: Dim, otherwise: Dim) -> Dim:
    return otherwise + flag * (then - otherwise)


def even_part(total: Dim, most: Dim) -> Dim:
    """The size of the fewest near-equal parts, none above `most`, that the total could need."""
    if isinstance(total, int) or is_open(total):
        total = ceil_divide(total, maximum(ceil_divide(total, most), 1))
    return maximum(minimum(largest(total), most), 1)


def tile_heights(rows: Dim, tile_rows: int) -> list[int]:
    """Those that near-equal tiles can have."""
    if not isinstance(rows, int):
        return list(range(1, max(min(tile_rows, ceiling(rows)), 1) + 1))
    tiles = ceil(rows / tile_rows)
    return sorted({rows // tiles, ceil(rows / tiles)})


def tile_shapes(rows: Dim, columns: Dim, tile_rows: int, level: Level) -> list[tuple[int, int]]:
    """The rows and vectors that tiles can have."""
    heights, widths = tile_heights(rows, tile_rows), set(range(1, level.tile_vectors + 1))
    if isinstance(vectors := ceil_divide(columns, level.lanes), int):
        widths &= {min(vectors, level.tile_vectors), vectors % level.tile_vectors}
    return sorted((height, width) for height in heights for width in widths)


def has_larger_right(step: Product) -> Dim:
    """Threads split whichever operand is larger, so that it is read once."""
    rows, columns, taps = (usual(extent_of(v)) for v in (step.row, step.column, step.tap))
    # Taps that overlap read the same elements of the left.
    distinct_rows = usual(step.left.buffer.count) // maximum(usual(step.depth), 1)
    return 1 - at_most(columns * taps, minimum(rows * taps, distinct_rows))


_MOST_REREAD_FLOATS = 1 << 20
"""So many stay in the cache that cores share."""


def goes_by_strip(step: Product, level: Level) -> Dim:
    """Each strip then reads all the rows. If those outgrow the cache, blocks reread the weights."""
    left, weights = step.left.buffer, extent_of(step.column) * extent_of(step.tap) * step.depth
    may_reread = at_most(usual(weights), _MOST_REREAD_FLOATS) * int(left.dtype == FLOAT32)
    fits = at_most(usual(left.nbytes), level.cache_bytes)
    return has_larger_right(step) * choose(may_reread, fits, 1)


_SMALL_BLOCK_TILES, _LEAST_BLOCK_TILES, _MOST_BLOCK_TILES = 4, 12, 24
_MOST_CHUNK_DEPTH, _MOST_CHUNK_TAPS = 1024, 64
_SHALLOW_TERMS = 96
"""With so few terms to a sum, its way through the stack is a good part of its cost."""
_LEAST_INLINE_ROWS = 48
_MOST_UNPACKED_BLOCKS, _MOST_UNPACKED_WORDS = 32, 384
"""Of one panel, they fill about half of L1."""
_UNPACKED_BLOCK_TILES = 32


@dataclass(frozen=True)
class ProductBlocking:
    tile_rows: int
    block_tiles: Dim
    chunk_taps: Dim
    chunk_depth: Dim
    """A chunk of the sum is several whole taps, or a part of one tap's depth."""
    chunks: Dim
    has_few_weights: Dim
    """Whether all of them stay in the cache."""
    is_shallow: Dim
    """Whether inline tiles would repay their code."""
    looks_ahead: Dim
    """Whether tiles fetch their weights into L1."""
    unpacks: Dim = 0
    """Whether a chunk's weights are copied, once for a block's tiles, to a form that is faster."""


def unpacked_heights(arithmetic: Arithmetic, level: Level) -> Sequence[int]:
    """Integers wait for so many rows that near-equal tiles are tall. Wider strips outgrow L1."""
    most = arithmetic.tile_rows(level)
    least = most - 1 if isinstance(arithmetic, Blocks | Bytes) else 1
    return range(least, most + 1) if level.tile_columns == PANEL_WIDTH else ()


def _most_unpacked_steps(arithmetic: Arithmetic) -> int:
    if isinstance(arithmetic, Blocks):
        return _MOST_UNPACKED_BLOCKS
    return _MOST_UNPACKED_WORDS if isinstance(arithmetic, Bytes) else _MOST_CHUNK_DEPTH


def most_unpacked_words(arithmetic: Arithmetic, level: Level) -> int:
    return _most_unpacked_steps(arithmetic) * arithmetic.unpacked().copy_rows(level) * PANEL_WIDTH


def _least_unpacked_rows(tile_rows: int, level: Level) -> int:
    """Arm gains as soon as the tiles are tall."""
    return (tile_rows - 1) * (tile_rows - 2 if level.indexes_lanes else tile_rows)


def repays_unpacking(
    rows: Dim, taps: Dim, depth: Dim, are_small: Dim, arithmetic: Arithmetic, level: Level
) -> Dim:
    """Of integers. Small weights would give up their own schedule, which only Arm's gain repays."""
    if not level.indexes_lanes:
        return 1 - are_small
    least = _least_unpacked_rows(arithmetic.unpacked().tile_rows(level), level)
    repays = maximum(1 - are_small, at_most(least, usual(rows)))
    if not isinstance(arithmetic, Bytes):
        return repays
    is_deep = 1 - at_most(largest(taps * depth * arithmetic.terms), _SHALLOW_TERMS)
    # Words are zipped in twos, and no two may lie in different taps.
    is_in_twos = 1 if taps == 1 else maximum(at_most(taps, 1), 1 - depth % 2)
    return repays * is_deep * is_in_twos


def block_product(
    rows: Dim, columns: Dim, taps: Dim, depth: Dim, arithmetic: Arithmetic, level: Level
) -> ProductBlocking:
    is_arm_blocks = level.indexes_lanes and isinstance(arithmetic, Blocks)
    tile_rows = (arithmetic.unpacked() if is_arm_blocks else arithmetic).tile_rows(level)
    half_cache = level.cache_bytes // 2
    fitting_depth = half_cache // 2 // (level.tile_columns * FLOAT32.itemsize)
    longest = min(fitting_depth, _MOST_CHUNK_DEPTH) // arithmetic.panel_rows
    column_bytes = taps * depth * arithmetic.panel_rows * arithmetic.weight_bytes
    are_small = at_most(largest(columns * column_bytes), half_cache)
    can_unpack = int(bool(unpacked_heights(arithmetic, level)))
    may_unpack = can_unpack * arithmetic.may_unpack(level)
    may_unpack *= repays_unpacking(rows, taps, depth, are_small, arithmetic, level)
    longest = minimum(longest, choose(may_unpack, _most_unpacked_steps(arithmetic), longest))
    chunk_depth = even_part(depth, longest)
    whole_taps = choose(at_most(largest(depth), longest), longest // chunk_depth, 1)
    chunk_taps = even_part(taps, minimum(whole_taps, _MOST_CHUNK_TAPS))
    chunks = ceil_divide(taps, chunk_taps) * maximum(ceil_divide(depth, chunk_depth), 1)

    # Wasm has no instruction for halves, and widening them takes as long as a tile's own work.
    # On Arm it takes a third as long, which matters less than the schedule for few weights.
    is_slow_to_widen = int(level.is_virtual) + int(level.indexes_lanes) * (1 - are_small)
    may_widen = can_unpack * is_slow_to_widen * arithmetic.has_halves
    widens = may_widen * (1 - at_most(usual(rows), 2 * tile_rows))
    has_few_weights = at_most(largest(chunks), 1) * are_small * (1 - widens) * (1 - may_unpack)
    strip_bytes = usual(minimum(columns, level.tile_columns) * column_bytes)
    may_look_ahead = int(level.lookahead > 0 and arithmetic.panel_rows == 1)
    row_bytes = maximum(usual(depth), 1) * arithmetic.left_step * arithmetic.left.itemsize
    block_tiles = maximum(half_cache // (tile_rows * row_bytes), _LEAST_BLOCK_TILES)
    # The core's epilogues take a block at a time, and need many results to repay each instruction.
    filling = AREA // maximum(tile_rows * columns, 1) if is_open(columns) else 0
    block_tiles = choose(has_few_weights, maximum(filling, _SMALL_BLOCK_TILES), block_tiles)
    block_tiles = minimum(block_tiles, _MOST_BLOCK_TILES)
    # A built-in kernel is handed its tiles of integers, and so cannot have them inline.
    may_inline = int(arithmetic.terms == 1 if is_open(columns) else isinstance(columns, int))
    may_inline *= not isinstance(arithmetic, Blocks)
    has_few_terms = at_most(largest(taps * depth * arithmetic.terms), _SHALLOW_TERMS)
    return ProductBlocking(
        tile_rows=tile_rows,
        block_tiles=maximum(
            block_tiles, maximum(minimum(may_unpack, 1) * _UNPACKED_BLOCK_TILES, 1)
        ),
        chunk_taps=chunk_taps,
        chunk_depth=chunk_depth,
        chunks=chunks,
        has_few_weights=has_few_weights,
        is_shallow=may_inline * has_few_terms * at_most(_LEAST_INLINE_ROWS, usual(rows)),
        looks_ahead=may_look_ahead * (1 - at_most(strip_bytes, _L1_BYTES // 2)),
        unpacks=may_unpack * at_most(_least_unpacked_rows(tile_rows, level), rows) + widens,
    )


FEW_ROWS = 8
"""With no more, a quantised product streams its weights."""
STREAMS = 4
MOST_PART_ROUNDS = 16
_LEAST_SHARE_BYTES, _PART_BYTES = 1 << 15, 1 << 17


@dataclass(frozen=True)
class StreamBlocking:
    shares: Dim
    parts: Dim
    """Of a share. Each goes on where the last left off, and an idle thread may take one."""


def block_streams(weights: Sequence[tuple[Dim, Dim]], threads: Dim, level: Level) -> StreamBlocking:
    """For each product, `weights` has the number of its panels, and the bytes of one."""
    total = sum(panels * nbytes for panels, nbytes in weights)
    widest = reduce(maximum, (panels for panels, _ in weights))
    shares = maximum(minimum(threads, minimum(widest, total // _LEAST_SHARE_BYTES)), 1)
    rounds = ceil_divide(widest, STREAMS)
    # A share of one part would leave a fast core nothing to take from a slow one.
    part_bytes = _LEAST_SHARE_BYTES if level.has_mixed_cores else _PART_BYTES
    parts = minimum(ceil_divide(total, part_bytes), rounds)
    parts = maximum(parts, ceil_divide(rounds, MOST_PART_ROUNDS))
    return StreamBlocking(shares, ceil_divide(parts, shares))


_MOST_BLOCK_PATCHES, _MOST_PATCH_DEPTH = 54, 64
_FEW_PATCHES = 8
"""With so few, transforming filters is most of the work, and a chunk of them had best fit L1."""
SKEW = CACHE_LINE_FLOATS
"""Floats between arrays that are used together, which keeps them in different cache sets."""


WINOGRAD_SIDE, WINOGRAD_POINTS, WINOGRAD_TAPS = 4, 36, 9
_PATCH_COST, _FILTER_COST = 20, 10
MOST_WINOGRAD_COST = 850


def winograd_cost(inputs: Dim, shape: Sequence[Dim]) -> Dim:
    """In thousandths of the direct multiply-adds, in which the transforms are measured too."""
    count, outputs, *space = map(usual, shape)
    patches = count * prod(ceil_divide(size, WINOGRAD_SIDE) for size in space)
    transforms = _PATCH_COST * patches * (inputs + outputs) + _FILTER_COST * inputs * outputs
    cost = WINOGRAD_POINTS * (patches * inputs * outputs + transforms)
    return cost // maximum(WINOGRAD_TAPS * count * prod(space) * inputs * outputs // 1000, 1)


def chunk_patches(patches: Dim, channels: Dim) -> Dim:
    """The depth of a chunk of Winograd's patches, which is alike on every level."""
    are_few = at_most(usual(patches), _FEW_PATCHES)
    longest = choose(are_few, _MOST_PATCH_DEPTH // 2, _MOST_PATCH_DEPTH)
    return rounded_up(even_part(channels, longest), PANEL_WIDTH)


@dataclass(frozen=True)
class WinogradBlocking:
    block_tiles: int
    strip_panels: int
    panel_floats: Dim
    """Of a chunk's transformed filters, at one point."""
    point_floats: int
    """Of a block's sums, at one point."""


def block_winograd(chunk_depth: Dim, level: Level) -> WinogradBlocking:
    tiles, panels = _MOST_BLOCK_PATCHES // level.tile_rows, ceil(level.tile_columns / PANEL_WIDTH)
    sums = tiles * level.tile_rows * level.tile_columns
    return WinogradBlocking(tiles, panels, chunk_depth * PANEL_WIDTH + SKEW, sums + SKEW)


LINE_VECTORS = 8
"""As many sums as keep the multipliers busy in a sparse product."""
MOST_SPARSE_ROWS = 200
_WIDEST_STRIP = LINE_VECTORS * max(level.lanes for levels in LEVELS.values() for level in levels)
_EVEN_DENSITY = 650
"""With so many nonzeros in a thousand, skipping is still as fast as the dense schedule."""
_COPYING_ROWS = 3
"""Copying the weights costs as much as this many dense rows."""
LEAST_DENSITY = 300
"""Inputs are seldom sparser, so a kernel that needs them to be is not worth its code."""
SAMPLE_RUNS, SAMPLE_RUN = 61, 16
"""A call counts the nonzeros in so many runs, of this length."""


def density_limit(rows: Dim, columns: Dim, cost: Dim = 1000) -> Dim:
    """Skipping wins with fewer nonzeros in a thousand. `cost` is Winograd's, if that is used."""
    rows, columns = (maximum(usual(size), 1) for size in (rows, columns))
    even = _EVEN_DENSITY * cost * columns // (1000 * rounded_up(columns, _WIDEST_STRIP))
    return even - 1000 * _COPYING_ROWS // rows


@dataclass(frozen=True)
class SparseBlocking:
    strip_columns: int
    strips: Dim
    blocks: Dim


def block_sparse(rows: Dim, columns: Dim, threads: Dim, level: Level) -> SparseBlocking:
    """Each block copies the weights again, so there are only as many as must be."""
    width = LINE_VECTORS * level.lanes
    strips = ceil_divide(columns, width)
    for_threads = minimum(ceil_divide(threads, strips), rows)
    return SparseBlocking(width, strips, maximum(ceil_divide(rows, MOST_SPARSE_ROWS), for_threads))


RUN_PIXELS, _MOST_EDGE_RUNS, MOST_UNROLLED_TAPS = 7, 4, 7


def longest_run(level: Level) -> int:
    """Arm has the registers for twice as many sums, and needs eight to hide their latency."""
    return 2 * RUN_PIXELS if level.indexes_lanes else RUN_PIXELS


def fixed_runs(
    width: Dim, taps: Dim, most: int, is_inside: Callable[[int, int], bool]
) -> range | None:
    """Where a depthwise line's runs of pixels start, unless too many would need code of their own.

    `is_inside` says whether a run with that start and length reads no padding.
    """
    if not isinstance(width, int) or not isinstance(taps, int) or taps > MOST_UNROLLED_TAPS:
        return None
    runs = range(0, width, hint(even_part(width, most)))
    return runs if sum(not is_inside(x, runs.step) for x in runs) <= _MOST_EDGE_RUNS else None


FEW_QUERIES = 8
"""So many go by row, through parts of the keys."""
PART_KEYS = 128
PARTIAL_TAIL = 2
"""The floats that follow a part's sums."""


def query_rows(level: Level) -> int:
    """How many share each load of a key or a value."""
    return 1 if level.is_outdated else 4 if level.indexes_lanes else 3


@dataclass(frozen=True)
class AttentionBlocking:
    strips: Dim
    blocks: Dim
    block_strips: int
    """Of queries, which share the copying of each block of keys."""
    block_keys: Dim
    """A strip's scores for so many stay in L1, while the keys and values stream through it."""


def block_attention(queries: Dim, keys: Dim, level: Level) -> AttentionBlocking:
    strips = ceil_divide(ceil_divide(queries, level.lanes), level.tile_vectors)
    most_strips, most_tiles = (12, 24) if level.tile_columns <= PANEL_WIDTH else (6, 16)
    return AttentionBlocking(
        strips,
        blocks=ceil_divide(strips, most_strips),
        block_strips=ceiling(even_part(strips, most_strips)),
        block_keys=even_part(ceil_divide(keys, level.tile_rows), most_tiles) * level.tile_rows,
    )
