"""The schedule of a matrix product, which linear layers and convolutions share."""

from collections.abc import Sequence
from dataclasses import dataclass

from rushlight.compiler.backends.native.kernel import Kernel, Template, share
from rushlight.compiler.backends.native.targets import Level
from rushlight.compiler.backends.native.templates.tile import Tile, part_sizes, run_tile
from rushlight.compiler.ir.symbolic import Dim, Symbol, bounds, ceil_divide, hint, maximum, minimum
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.indices import extent_of, position_of, variable
from rushlight.compiler.loops.scalars import TRUE, Load, Scalar
from rushlight.compiler.loops.steps import Store
from rushlight.format.dtypes import FLOAT32
from rushlight.format.layouts import PANEL_WIDTH

_MOST_BLOCK_TILES = 24
_MOST_CHUNK_DEPTH = 1024
_MOST_CHUNK_TAPS = 64
_PANEL_ROW_BYTES = PANEL_WIDTH * FLOAT32.itemsize


@dataclass(eq=False)
class Product(Template):
    """result[batch, row, column] is the sum over taps and depth of left times right.

    A task takes a block of rows by a strip of columns. It goes through the depth in chunks, so
    that the strip's weights stay in the cache while the block's tiles pass over them, and it
    prefetches the next chunk meanwhile.
    """

    batch: Symbol
    row: Symbol
    column: Symbol
    tap: Symbol
    depth: Dim
    left: Load
    """The first of `depth` adjacent elements, for a batch, a row and a tap."""
    exists: Scalar
    """Where this is false, the elements are zeros."""
    right: Load
    """The start of a batch's panels."""
    store: Store

    def scalars(self) -> Sequence[Scalar]:
        return [self.left, self.right, *self.store.scalars]

    def write(self, kernel: Kernel) -> None:
        level = kernel.level
        rows, columns, taps = map(extent_of, (self.row, self.column, self.tap))
        tiles = ceil_divide(rows, level.tile_rows)
        block = variable(ceil_divide(tiles, self._block_tiles(level)))
        strip = variable(ceil_divide(columns, level.tile_columns))
        chunk_taps, chunk_depth = self._chunk(level)
        tap_chunks = ceil_divide(taps, chunk_taps)
        depth_chunks = maximum(ceil_divide(self.depth, chunk_depth), 1)
        chunk = variable(tap_chunks * depth_chunks)
        is_chunked = extent_of(chunk) != 1
        kept_tiles = self._block_tiles(level) if is_chunked else 1
        sums = Buffer(FLOAT32, kept_tiles * level.tile_rows * level.tile_columns)
        kernel.declare(sums, "sums")

        # Whichever operand is larger is split between the threads, and so is read once.
        weights_are_larger = hint(columns * taps) > hint(rows)
        outer = (
            {"strip": strip, "block": block}
            if weights_are_larger
            else {"block": block, "strip": strip}
        )
        work = extent_of(self.batch) * rows * columns * (taps * self.depth // 2 + 1)
        with kernel.parallel([self.batch, *outer.values()], work, ["batch", *outer]):
            first, stop = share(position_of(block), extent_of(block), tiles)
            first, stop = kernel.let("first_tile", first), kernel.let("stop_tile", stop)
            first_column = position_of(strip) * level.tile_columns
            stop_column = minimum(first_column + level.tile_columns, columns)

            def weights(strip: Dim, chunk: Dim) -> str:
                column = strip * level.tile_columns
                k = (
                    chunk // depth_chunks * chunk_taps * self.depth
                    + chunk % depth_chunks * chunk_depth
                )
                panel_row = column // PANEL_WIDTH * taps * self.depth + k
                offset = self.right.offset + panel_row * PANEL_WIDTH + column % PANEL_WIDTH
                return f"&{kernel.element(Load(self.right.buffer, offset))}"

            with kernel.loop(chunk, name="chunk"):
                now = position_of(chunk)
                first_tap = kernel.let("first_tap", now // depth_chunks * chunk_taps)
                first_k = kernel.let("first_k", now % depth_chunks * chunk_depth)
                tap_count = kernel.let("taps", minimum(chunk_taps, taps - first_tap))
                depth = kernel.let("depth", minimum(chunk_depth, self.depth - first_k))
                is_last = (now + 1) // extent_of(chunk)
                next_strip = position_of(strip) + is_last * (
                    (position_of(block) + 1) // extent_of(block) if weights_are_larger else 1
                )
                upcoming = weights(next_strip % extent_of(strip), (now + 1) % extent_of(chunk))
                kernel.line(f"const float *const upcoming = {upcoming};")
                tile = variable(tiles)
                with kernel.loop(tile, first, stop, name="tile"):
                    top, bottom = share(tile.dim, tiles, rows)
                    top = kernel.let("top", top)
                    height = kernel.let("height", bottom - top)
                    self._point_at_rows(kernel, top, height, first_tap, tap_count, first_k)
                    size = level.tile_rows * level.tile_columns
                    own = Load(sums, (tile.dim - first) * size if is_chunked else 0)
                    run_tile(
                        kernel,
                        self._tiles(level),
                        height,
                        ceil_divide(stop_column - first_column, level.lanes),
                        rows="rows",
                        taps=tap_count,
                        depth=depth,
                        columns=weights(position_of(strip), now),
                        panel_stride=taps * self.depth * PANEL_WIDTH,
                        sums=f"&{kernel.element(own)}",
                        is_continued=now,
                        **self._prefetch(kernel, tile.dim - first, stop - first, tap_count * depth),
                    )
                    with kernel.block(f"if ({kernel.index(is_last)})" if is_chunked else ""):
                        self._finish(kernel, own, top, height, first_column, stop_column)

    def _block_tiles(self, level: Level) -> int:
        """As many as keep their rows in half of the cache."""
        row_bytes = max(hint(self.depth), 1) * FLOAT32.itemsize
        fitting = level.cache_bytes // 2 // (row_bytes * level.tile_rows)
        return max(_MOST_BLOCK_TILES // 2, min(fitting, _MOST_BLOCK_TILES))

    def _chunk(self, level: Level) -> tuple[int, int]:
        """The taps and depth of a chunk: several whole taps, or a part of one."""
        most = min(
            level.cache_bytes // 4 // (level.tile_columns * FLOAT32.itemsize), _MOST_CHUNK_DEPTH
        )
        depth, taps = bounds(self.depth)[1], bounds(extent_of(self.tap))[1]
        if depth > most:
            return 1, _even_part(depth, most)
        depth = max(int(depth), 1)
        return _even_part(taps, min(most // depth, _MOST_CHUNK_TAPS)), depth

    def _tiles(self, level: Level) -> list[Tile]:
        rows, vectors = extent_of(self.row), ceil_divide(extent_of(self.column), level.lanes)
        heights = part_sizes(rows, ceil_divide(rows, level.tile_rows), level.tile_rows)
        widths = set(range(1, level.tile_vectors + 1))
        if isinstance(vectors, int):
            widths &= {min(vectors, level.tile_vectors), vectors % level.tile_vectors}
        return [Tile(height, width, reads_panels=True) for height in heights for width in widths]

    def _point_at_rows(
        self, kernel: Kernel, top: Dim, height: Dim, first_tap: Dim, taps: Dim, first_k: Dim
    ) -> None:
        stride = kernel.level.tile_rows
        kernel.line(f"const float *rows[{self._chunk(kernel.level)[0] * stride}];")
        with kernel.loop(self.row, top, top + height, name="row"):
            kernel.hoist([self.exists], {self.tap})
            with kernel.loop(self.tap, first_tap, first_tap + taps, name="tap"):
                source = f"&{kernel.element(Load(self.left.buffer, self.left.offset + first_k))}"
                if self.exists is not TRUE:
                    kernel.helpers["zeros"] = f"static const float zeros[{_MOST_CHUNK_DEPTH}];"
                    source = f"{kernel.scalar(self.exists)} ? {source} : zeros"
                place = (self.tap.dim - first_tap) * stride + self.row.dim - top
                kernel.line(f"rows[{kernel.index(place)}] = {source};")

    def _prefetch(self, kernel: Kernel, tile: Dim, tiles: Dim, depth: Dim) -> dict[str, Dim | str]:
        """Shares the upcoming panels among a block's tiles, to fetch them at an even pace."""
        panels = ceil_divide(kernel.level.tile_columns, PANEL_WIDTH)
        parts = kernel.let("parts", maximum(tiles // panels, 1))
        panel_bytes = extent_of(self.tap) * self.depth * _PANEL_ROW_BYTES
        step = kernel.let("step", ceil_divide(_PANEL_ROW_BYTES, parts))
        offset = tile % panels * panel_bytes + minimum(tile // panels, parts - 1) * step * depth
        return {
            "prefetch": f"(const char *)upcoming + {kernel.index(offset)}",
            "prefetch_step": step,
        }

    def _finish(
        self, kernel: Kernel, sums: Load, top: Dim, height: Dim, first_column: Dim, stop_column: Dim
    ) -> None:
        with (
            kernel.loop(self.row, top, top + height, name="row"),
            kernel.vector_loop(self.column, first_column, stop_column, name="column"),
        ):
            place = (
                (self.row.dim - top) * kernel.level.tile_columns + self.column.dim - first_column
            )
            source = kernel.element(Load(sums.buffer, sums.offset + place))
            kernel.accumulate(self.store.value, f"rl_load(&{source})")
            kernel.store(self.store)


def _even_part(total: float, most: int) -> int:
    """The size of the fewest near-equal parts, none above `most`."""
    if total > 2**31:
        return most
    return max(-(-int(total) // max(-(-int(total) // most), 1)), 1)
