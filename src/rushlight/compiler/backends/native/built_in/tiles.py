"""The register tiles of built-in kernels, which may be asked for any shape.

All the tiles of one arithmetic lie behind one function, an rl_tiles. Only the widest do much of the
work, so the others are few and brief.
"""

from collections.abc import Iterable, Sequence

from rushlight.compiler.backends.native.built_in.kernel import BuiltInKernel
from rushlight.compiler.backends.native.schedules.arithmetic import Arithmetic, Blocks, Strided
from rushlight.compiler.backends.native.schedules.tile import Tile, Work, call_with, run_tile
from rushlight.compiler.backends.native.spelling import c_type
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
    name = f"{arithmetic.name}_tiles{'_fetching' * bool(lookahead)}"
    widths = _widths(arithmetic, level)
    tiles = [
        _tile(rows, vectors, arithmetic, lookahead, level)
        for rows in heights or range(1, 1 + arithmetic.tile_rows(level))
        for vectors in widths
    ]
    helpers |= {
        tile.name: f"RL_APART {'RL_SMALL ' * _is_rare(tile, level)}{tile.source(level)}"
        for tile in tiles
    }
    code = Code()
    with code.block(f"static void {name}(const rl_tile_work *work, int64_t rows, int64_t vectors)"):
        if widths[0] > 1:
            code.line(f"vectors = {widths[0]};")
        with code.block(f"switch ((rows - 1) * {level.tile_vectors} + vectors - 1)"):
            for tile in tiles:
                shape = (tile.rows - 1) * level.tile_vectors + tile.vectors - 1
                code.line(f"case {shape}: {tile.name}(work); return;")
        if widths != [*range(widths[0], level.tile_vectors + 1)]:
            size = f"sizeof({c_type(arithmetic.right)})"
            is_strided = int(isinstance(arithmetic, Strided))
            code.line(f"rl_split_tile(work, rows, vectors, {name}, {size}, {is_strided});")
    helpers[name] = str(code)
    return name


def _widths(arithmetic: Arithmetic, level: Level) -> list[int]:
    """Other widths are split, or else rounded up, which is safe within a panel."""
    if level.is_outdated and level.tile_columns <= PANEL_WIDTH:
        return [level.tile_vectors]
    return sorted({1, 2 if arithmetic.right == FLOAT32 else 1, level.tile_vectors})


def _is_rare(tile: Tile, level: Level) -> bool:
    return level.is_outdated or tile.vectors < level.tile_vectors


def _tile(rows: int, vectors: int, arithmetic: Arithmetic, lookahead: int, level: Level) -> Tile:
    is_widest = vectors == level.tile_vectors
    if isinstance(arithmetic, Blocks):
        is_brief = is_widest and rows * vectors <= _FEW_SUMS and not level.is_outdated
        arithmetic = Blocks(arithmetic.bits, is_rolled=not is_brief)
    is_long = level.tile_columns > PANEL_WIDTH and arithmetic.right != FLOAT32
    may_unroll = is_widest and not is_long and not level.is_outdated
    return Tile(rows, vectors, arithmetic, lookahead * is_widest, may_unroll=may_unroll)


@run_tile.register
def _(kernel: BuiltInKernel, tiles: Iterable[Tile], height: Dim, width: Dim, work: Work) -> None:
    first, *others = tiles
    heights = sorted({tile.rows for tile in (first, *others)})
    name = define_tiles(kernel.helpers, kernel.level, first.arithmetic, first.lookahead, heights)
    call_with(kernel, name, work, height, width)
