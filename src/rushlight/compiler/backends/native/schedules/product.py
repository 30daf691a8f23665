"""The schedule of a matrix product, which linear layers and convolutions share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from rushlight.compiler.backends.native.kernel import Kernel, share
from rushlight.compiler.backends.native.schedules.arithmetic import Arithmetic, Halves
from rushlight.compiler.backends.native.schedules.tile import Tile, part_sizes, run_tile
from rushlight.compiler.ir.symbolic import Dim, bounds, ceil_divide, hint, maximum, minimum
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.indices import extent_of, position_of, variable
from rushlight.compiler.loops.scalars import TRUE, Load
from rushlight.compiler.loops.templates.steps import Product
from rushlight.format.dtypes import FLOAT16, FLOAT32
from rushlight.format.layouts import PANEL_WIDTH

_BLOCK_TILES = range(12, 25)
_MOST_CHUNK_DEPTH = 1024
_MOST_CHUNK_TAPS = 64


def write_product(product: Product, kernel: Kernel) -> None:
    Schedule(product, kernel, Halves() if product.right.dtype == FLOAT16 else Arithmetic()).write()


@dataclass(frozen=True)
class _Chunk:
    """A part of the sum: several whole taps, or a part of one tap's depth."""

    first_tap: Dim
    taps: Dim
    first_k: Dim
    depth: Dim


class Schedule:
    """A task takes a block of row tiles by a strip of columns, one chunk of the sum at a time.

    The chunk's weights stay in the cache while the block's tiles pass over them, and meanwhile
    the tiles prefetch the chunk that comes next.
    """

    def __init__(
        self,
        product: Product,
        kernel: Kernel,
        arithmetic: Arithmetic,
        scales: Load | None = None,
        padding: int = 0,
        result: Callable[[str], str] = "rl_load({})".format,
    ) -> None:
        """`result` gives a vector of floats, from the address of its sums."""
        self.product, self.kernel, self.arithmetic = product, kernel, arithmetic
        self.scales, self.padding, self.result = scales, padding, result
        self.level = level = arithmetic.tiled(kernel.level)
        self.step_bytes = PANEL_WIDTH * arithmetic.right_step * product.right.dtype.itemsize
        self.rows, self.columns = extent_of(product.row), extent_of(product.column)
        self.taps, self.depth = extent_of(product.tap), product.depth

        tile_bytes = (
            max(hint(self.depth), 1)
            * level.tile_rows
            * arithmetic.left_step
            * product.left.dtype.itemsize
        )
        fitting = level.cache_bytes // 2 // tile_bytes
        self.block_tiles = max(_BLOCK_TILES[0], min(fitting, _BLOCK_TILES[-1]))
        self.tile = variable(ceil_divide(self.rows, level.tile_rows))
        self.block = variable(ceil_divide(extent_of(self.tile), self.block_tiles))
        self.strip = variable(ceil_divide(self.columns, level.tile_columns))

        fitting = level.cache_bytes // 4 // (level.tile_columns * FLOAT32.itemsize)
        longest = min(fitting, _MOST_CHUNK_DEPTH) // arithmetic.right_step
        self.chunk_depth = _even_part(self.depth, longest)
        whole_taps = longest // self.chunk_depth if bounds(self.depth)[1] <= longest else 1
        self.chunk_taps = _even_part(self.taps, min(whole_taps, _MOST_CHUNK_TAPS))
        self.depth_chunks = maximum(ceil_divide(self.depth, self.chunk_depth), 1)
        self.chunk = variable(ceil_divide(self.taps, self.chunk_taps) * self.depth_chunks)

        # Threads split whichever operand is larger, so that it is read once.
        self.splits_weights = hint(self.columns * self.taps) > hint(self.rows)

    def write(self) -> None:
        kernel, product = self.kernel, self.product
        tile_size = self.level.tile_rows * self.level.tile_columns
        is_chunked = extent_of(self.chunk) != 1
        sums = Buffer(FLOAT32, tile_size * (self.block_tiles if is_chunked else 1))
        kernel.declare(sums, "sums")
        if product.exists is not TRUE:
            words = f"[0 ... {self.chunk_depth - 1}] = {self.padding * 0x01010101}u"
            kernel.line(f"static const uint32_t padding[] = {{{words}}};")
        loops = [(self.block, "block"), (self.strip, "strip")][:: -1 if self.splits_weights else 1]
        variables, names = zip((product.batch, "batch"), *loops, strict=True)
        terms = self.taps * self.depth
        work = (
            extent_of(product.batch)
            * self.rows
            * self.columns
            * (terms * self.arithmetic.terms // 2 + 1)
        )
        with kernel.parallel(variables, work, names):
            tiles = share(position_of(self.block), extent_of(self.block), extent_of(self.tile))
            first, stop = kernel.let("first_tile", tiles[0]), kernel.let("stop_tile", tiles[1])
            with kernel.loop(self.chunk, name="chunk"):
                chunk = self._name_chunk()
                with kernel.loop(self.tile, first, stop, name="tile"):
                    top, bottom = share(self.tile.dim, extent_of(self.tile), self.rows)
                    rows = kernel.let("top", top), kernel.let("bottom", bottom)
                    own = Load(sums, (self.tile.dim - first) * tile_size if is_chunked else 0)
                    self._point_at_rows(rows, chunk)
                    prefetch = self._prefetch(self.tile.dim - first, stop - first, chunk)
                    self._multiply(rows, chunk, own, prefetch)
                    is_last = f"{kernel.index(self.chunk.dim)} == {kernel.index(self.last_chunk)}"
                    with kernel.block(f"if ({is_last})" if is_chunked else ""):
                        self._finish(rows, own)

    @property
    def last_chunk(self) -> Dim:
        return extent_of(self.chunk) - 1

    @property
    def strip_columns(self) -> tuple[Dim, Dim]:
        first = position_of(self.strip) * self.level.tile_columns
        return first, minimum(first + self.level.tile_columns, self.columns)

    def _chunk_start(self, chunk: Dim) -> tuple[Dim, Dim]:
        tap_chunk, depth_chunk = chunk // self.depth_chunks, chunk % self.depth_chunks
        return tap_chunk * self.chunk_taps, depth_chunk * self.chunk_depth

    def _address(self, right: Load, step: int, strip: Dim, chunk: Dim) -> str:
        """Within panels that have `step` rows for each step of depth."""
        column = strip * self.level.tile_columns
        tap, k = self._chunk_start(chunk)
        panel_row = (column // PANEL_WIDTH * self.taps + tap) * self.depth + k
        offset = right.offset + panel_row * step * PANEL_WIDTH + column % PANEL_WIDTH
        return f"&{self.kernel.element(Load(right.buffer, offset))}"

    def _name_chunk(self) -> _Chunk:
        kernel, now = self.kernel, position_of(self.chunk)
        tap, k = self._chunk_start(now)
        tap, k = kernel.let("first_tap", tap), kernel.let("first_k", k)
        taps = kernel.let("taps", minimum(self.chunk_taps, self.taps - tap))
        depth = kernel.let("depth", minimum(self.chunk_depth, self.depth - k))
        moves_on = (now + 1) // extent_of(self.chunk)
        if self.splits_weights:
            moves_on *= (position_of(self.block) + 1) // extent_of(self.block)
        next_strip = (position_of(self.strip) + moves_on) % extent_of(self.strip)
        weights = partial(self._address, self.product.right, self.arithmetic.right_step)
        upcoming = weights(next_strip, (now + 1) % extent_of(self.chunk))
        kernel.line(f"const void *const weights = {weights(position_of(self.strip), now)};")
        kernel.line(f"const char *const upcoming = (const char *){upcoming};")
        return _Chunk(tap, taps, k, depth)

    def _point_at_rows(self, rows: tuple[Dim, Dim], chunk: _Chunk) -> None:
        kernel, product, stride = self.kernel, self.product, self.level.tile_rows
        kernel.line(f"const void *rows[{self.chunk_taps * stride}];")
        with kernel.loop(product.row, *rows, name="row"):
            kernel.hoist([product.exists], {product.tap})
            with kernel.loop(
                product.tap, chunk.first_tap, chunk.first_tap + chunk.taps, name="tap"
            ):
                first = Load(
                    product.left.buffer,
                    product.left.offset + chunk.first_k * self.arithmetic.left_step,
                )
                source = f"&{kernel.element(first)}"
                if product.exists is not TRUE:
                    source = f"{kernel.scalar(product.exists)} ? (const void *){source} : padding"
                place = (product.tap.dim - chunk.first_tap) * stride + product.row.dim - rows[0]
                kernel.line(f"rows[{kernel.index(place)}] = {source};")

    def _prefetch(self, tile: Dim, tiles: Dim, chunk: _Chunk) -> dict[str, Dim | str]:
        """Shares the upcoming panels among a block's tiles, to fetch them at an even pace."""
        kernel = self.kernel
        panels, rows = ceil_divide(self.level.tile_columns, PANEL_WIDTH), self.arithmetic.right_step
        parts = kernel.let("parts", maximum(tiles // panels, 1))
        step = kernel.let("step", ceil_divide(self.step_bytes // rows, parts))
        panel_start = tile % panels * self.taps * self.depth * self.step_bytes
        offset = (
            panel_start
            + minimum(tile // panels, parts - 1) * step * rows * chunk.taps * chunk.depth
        )
        return {"prefetch": f"upcoming + {kernel.index(offset)}", "prefetch_step": step}

    def _multiply(
        self, rows: tuple[Dim, Dim], chunk: _Chunk, sums: Load, prefetch: dict[str, Dim | str]
    ) -> None:
        level = self.level
        heights = part_sizes(self.rows, extent_of(self.tile), level.tile_rows)
        widths = set(range(1, level.tile_vectors + 1))
        if isinstance(vectors := ceil_divide(self.columns, level.lanes), int):
            widths &= {min(vectors, level.tile_vectors), vectors % level.tile_vectors}
        if self.scales is not None:
            prefetch["scales"] = self._address(
                self.scales, 1, position_of(self.strip), position_of(self.chunk)
            )
        first_column, stop_column = self.strip_columns
        run_tile(
            self.kernel,
            [Tile(height, width, self.arithmetic) for height in heights for width in widths],
            rows[1] - rows[0],
            ceil_divide(stop_column - first_column, level.lanes),
            rows="rows",
            taps=chunk.taps,
            depth=chunk.depth,
            columns="weights",
            panel_stride=self.taps * self.depth * self.arithmetic.right_step * PANEL_WIDTH,
            sums=f"&{self.kernel.element(sums)}",
            is_continued=position_of(self.chunk),
            **prefetch,
        )

    def _finish(self, rows: tuple[Dim, Dim], sums: Load) -> None:
        kernel, row, column = self.kernel, self.product.row, self.product.column
        with (
            kernel.loop(row, *rows, name="row"),
            kernel.vector_loop(column, *self.strip_columns, name="column"),
        ):
            down, across = row.dim - rows[0], column.dim - self.strip_columns[0]
            total = Load(sums.buffer, sums.offset + down * self.level.tile_columns + across)
            kernel.accumulate(self.product.store.value, self.result(f"&{kernel.element(total)}"))
            kernel.store(self.product.store)


def _even_part(total: Dim, most: int) -> int:
    """The size of the fewest near-equal parts, none above `most`, that the total could need."""
    largest = bounds(total)[1]
    if not isinstance(total, int):
        return max(int(min(largest, most)), 1)
    return -(-total // -(-total // most))
