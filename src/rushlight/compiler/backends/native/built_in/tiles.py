"""The register tiles of built-in kernels, which may be asked for any shape.

All the tiles of one arithmetic lie behind one function, an rl_tiles. Only the widest do much of the
work, so the others are few and brief.
"""

from collections.abc import Iterable, Sequence
from itertools import product

from rushlight.compiler.backends.native.built_in.kernel import BuiltInKernel
from rushlight.compiler.backends.native.schedules.arithmetic import (
    Arithmetic,
    Blocks,
    Bytes,
    Quads,
    Strided,
    Zipped,
)
from rushlight.compiler.backends.native.schedules.tile import Tile, Work, call_with, run_tile
from rushlight.compiler.ir.symbolic import Dim
from rushlight.format.dtypes import FLOAT32
from rushlight.format.layouts import PANEL_WIDTH
from rushlight.format.levels import Level
from rushlight.sdk.code import Code

_FEW_SUMS = 4
"""A tile with no more has too little work in a trip to hide a loop over the block."""


def define_tiles(
    helpers: dict[str, str],
    level: Level,
    arithmetic: Arithmetic,
    lookahead: int = 0,
    heights: Sequence[int] = (),
) -> str:
    """Adds the function and its tiles to the helpers, and gives its name."""
    name, most = f"{arithmetic.name}_tiles{'_fetching' * bool(lookahead)}", level.tile_vectors
    heights = heights or range(1, 1 + arithmetic.tile_rows(level))
    # Within a panel, the weights for a wider tile exist.
    may_waste = level.is_outdated or isinstance(arithmetic, Blocks)
    rounds_up = may_waste and level.tile_columns <= PANEL_WIDTH
    wanted = list(product(heights, [most] if rounds_up else range(1, 1 + most)))
    tiles = [
        _tile(*x, arithmetic, lookahead, level) for x in wanted if _is_kept(*x, arithmetic, level)
    ]
    for tile in tiles:
        is_small = level.is_outdated or tile.vectors < most
        helpers[tile.name] = f"RL_APART {'RL_SMALL ' * is_small}{tile.source(level)}"

    code = Code()
    with code.block(f"static void {name}(const rl_tile_work *work, int64_t rows, int64_t vectors)"):
        with code.block(f"switch (rows * {most} + {most if rounds_up else 'vectors'})"):
            code.lines(f"case {x.rows * most + x.vectors}: {x.name}(work); return;" for x in tiles)
        if len(tiles) < len(wanted):
            size, is_strided = arithmetic.right.itemsize, int(isinstance(arithmetic, Strided))
            code.line(f"rl_split_tile(work, rows, vectors, {name}, {most}, {size}, {is_strided});")
    helpers[name] = str(code)
    return name


def define_quad_tiles(helpers: dict[str, str], level: Level, others: str) -> str:
    """They take an even depth in words, as do the `others`, which do their rare shapes."""
    tallest, most = Quads().tile_rows(level), level.tile_vectors
    code = Code()
    with code.block(
        "static void quad_tiles(const rl_tile_work *work, int64_t rows, int64_t vectors)"
    ):
        code.line("rl_tile_work halved = *work;")
        code.line("halved.depth >>= 1;")
        for shape in (tallest, most), (tallest - 1, most), (tallest, 1):
            tile = Tile(*shape, Quads(), may_unroll=shape == (tallest, most))
            helpers[tile.name] = f"__attribute__((always_inline)) {tile.source(level)}"
            with code.block(f"if (rows == {tile.rows} && vectors == {tile.vectors})"):
                code.lines([f"{tile.name}(&halved);", "return;"])
        code.line(f"{others}(work, rows, vectors);")
    helpers["quad_tiles"] = str(code)
    return "quad_tiles"


def _is_bulky(arithmetic: Arithmetic, level: Level) -> bool:
    """Whether a step takes much code, and does enough to hide the loop round it."""
    return type(arithmetic) is not Arithmetic and level.tile_columns > PANEL_WIDTH


def _is_kept(rows: int, vectors: int, arithmetic: Arithmetic, level: Level) -> bool:
    """rl_split_tile makes up for the rest. Many rows need only the two tallest.

    Of bytes they need only the tallest, since none but a product's last tile is short.
    """
    is_bytes = isinstance(arithmetic, Bytes) and not isinstance(arithmetic, Zipped)
    if is_bytes and 2 < rows < arithmetic.tile_rows(level):
        return False
    widths = 1, 2 if arithmetic.right == FLOAT32 else 1, level.tile_vectors
    is_middling = 2 < rows < arithmetic.tile_rows(level) - 1
    return vectors in widths and not (
        is_middling and (level.is_outdated or _is_bulky(arithmetic, level))
    )


def _tile(rows: int, vectors: int, arithmetic: Arithmetic, lookahead: int, level: Level) -> Tile:
    is_hot = vectors == level.tile_vectors and not level.is_outdated
    if isinstance(arithmetic, Blocks):
        is_usual = rows * vectors <= _FEW_SUMS or rows == level.block_rows
        arithmetic = arithmetic.rolled(not (is_hot and is_usual))
    may_unroll = is_hot and not _is_bulky(arithmetic, level)
    return Tile(rows, vectors, arithmetic, lookahead * is_hot, may_unroll=may_unroll)


@run_tile.register
def _(kernel: BuiltInKernel, tiles: Iterable[Tile], height: Dim, width: Dim, work: Work) -> None:
    first, *others = tiles
    heights = sorted({tile.rows for tile in (first, *others)})
    name = define_tiles(kernel.helpers, kernel.level, first.arithmetic, first.lookahead, heights)
    call_with(kernel, name, work, height, width)
