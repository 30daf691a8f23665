"""The schedule of a matrix product, which linear layers and convolutions share."""

from collections.abc import Callable
from dataclasses import dataclass

from rushlight.compiler.backends.native.kernel import Kernel, Parts, share
from rushlight.compiler.backends.native.schedules.arithmetic import Arithmetic, Halves
from rushlight.compiler.backends.native.schedules.epilogue import (
    finish_row,
    has_brief_finish,
    prefetch_for_finish,
)
from rushlight.compiler.backends.native.schedules.tile import (
    Tile,
    even_part,
    part_sizes,
    run_tile,
    widths_of,
)
from rushlight.compiler.ir.symbolic import Dim, bounds, ceil_divide, hint, maximum, minimum
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.indices import extent_of, position_of, stride_of, variable
from rushlight.compiler.loops.scalars import TRUE, Load
from rushlight.compiler.loops.templates.steps import Product
from rushlight.format.dtypes import FLOAT16, FLOAT32
from rushlight.format.layouts import PANEL_WIDTH

_BLOCK_TILES = range(12, 25)
_MOST_CHUNK_DEPTH = 1024
_MOST_CHUNK_TAPS = 64
_SMALL_BLOCK_TILES = 4
_L1_BYTES = 1 << 15
_SHALLOW_TERMS = 96
"""With so few terms to a sum, its way through the stack is a good part of its cost."""
_LEAST_INLINE_ROWS = 48

_Fields = dict[str, Dim | str]
_Span = tuple[Dim, Dim]


def write_product(product: Product, kernel: Kernel, is_shared: bool = True) -> None:
    arithmetic = Halves() if product.right.dtype == FLOAT16 else Arithmetic()
    Schedule(product, kernel, arithmetic).write(is_shared)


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

        fitting = level.cache_bytes // 4 // (level.tile_columns * FLOAT32.itemsize)
        longest = min(fitting, _MOST_CHUNK_DEPTH) // arithmetic.right_step
        self.chunk_depth = even_part(self.depth, longest)
        whole_taps = longest // self.chunk_depth if bounds(self.depth)[1] <= longest else 1
        self.chunk_taps = even_part(self.taps, min(whole_taps, _MOST_CHUNK_TAPS))
        self.depth_chunks = maximum(ceil_divide(self.depth, self.chunk_depth), 1)
        self.chunk = variable(ceil_divide(self.taps, self.chunk_taps) * self.depth_chunks)

        self.strip = variable(ceil_divide(self.columns, level.tile_columns))
        weight_bytes = self.columns * self.taps * self.depth * (self.step_bytes // PANEL_WIDTH)
        fit = bounds(weight_bytes)[1] <= level.cache_bytes // 2
        self.has_few_weights = fit and extent_of(self.chunk) == 1

        strip_bytes = hint(self.taps * self.depth * minimum(self.columns, level.tile_columns))
        strip_bytes *= self.step_bytes // PANEL_WIDTH
        streams = strip_bytes > _L1_BYTES // 2 and arithmetic.right_step == 1
        self.lookahead = level.lookahead if streams else 0

        row_bytes = max(hint(self.depth), 1) * arithmetic.left_step * product.left.dtype.itemsize
        fitting = level.cache_bytes // 2 // (row_bytes * level.tile_rows)
        fitting = max(_BLOCK_TILES[0], min(fitting, _BLOCK_TILES[-1]))
        self.block_tiles = _SMALL_BLOCK_TILES if self.has_few_weights else fitting
        self.tile = variable(ceil_divide(self.rows, level.tile_rows))
        self.block = variable(ceil_divide(extent_of(self.tile), self.block_tiles))
        # Threads split whichever operand is larger, so that it is read once.
        self.splits_weights = product.has_larger_right

    def write(self, is_shared: bool = True) -> None:
        """Unless it is shared among tasks, it is a part of another schedule's task."""
        kernel, product = self.kernel, self.product
        self.tile_size = self.level.tile_rows * self.level.tile_columns
        self.is_chunked = extent_of(self.chunk) != 1
        self.sums = Buffer(FLOAT32, self.tile_size * (self.block_tiles if self.is_chunked else 1))
        kernel.declare(self.sums, "sums")
        if product.exists is not TRUE:
            words = f"[0 ... {self.chunk_depth - 1}] = {self.padding * 0x01010101}u"
            kernel.line(f"static const uint32_t padding[] = {{{words}}};")
        self.tiles = Parts(kernel, self.rows, extent_of(self.tile))
        loops = [(self.block, "block"), (self.strip, "strip")][:: -1 if self.splits_weights else 1]
        loops = [(self.block, "block")] if self.has_few_weights else loops
        variables, names = zip((product.batch, "batch"), *loops, strict=True)
        terms = self.taps * self.depth * self.arithmetic.terms // 2 + 1
        work = extent_of(product.batch) * self.rows * self.columns * terms
        with (
            kernel.parallel(variables, work, names)
            if is_shared
            else kernel.serial(variables, names)
        ):
            tiles = share(position_of(self.block), extent_of(self.block), extent_of(self.tile))
            first, stop = map(kernel.let, ("first_tile", "stop_tile"), tiles)
            (self._write_by_tile if self.has_few_weights else self._write_by_chunk)(first, stop)

    def _write_by_chunk(self, first: Dim, stop: Dim) -> None:
        kernel = self.kernel
        with kernel.loop(self.chunk, name="chunk"):
            chunk = self._name_chunk()
            prefetch = self._share_prefetching(stop - first, chunk)
            is_last = f"if ({kernel.index(self.chunk.dim)} == {kernel.index(self.last_chunk)})"
            with kernel.loop(self.tile, first, stop, name="tile"):
                rows, place = self._name_rows(), self.tile.dim - first
                own = Load(self.sums, place * self.tile_size if self.is_chunked else 0)
                self._point_at_rows(rows, chunk)
                with kernel.block(is_last if self.is_chunked else ""):
                    prefetch_for_finish(self.product, kernel, rows, self.strip_columns)
                self._multiply(rows, chunk, own, prefetch(place))
                with kernel.block(is_last if self.is_chunked else ""):
                    self._finish(rows, own)

    def _write_by_tile(self, first: Dim, stop: Dim) -> None:
        """All the weights stay in the cache, so rows are read and written once, in order."""
        kernel, sums, height = self.kernel, Load(self.sums, 0), self.level.tile_rows
        chunk = _Chunk(0, self.taps, 0, self.depth)
        with kernel.loop(self.tile, first, stop, name="tile"):
            rows = self._name_rows()
            self._point_at_rows(rows, chunk)
            if self._is_shallow():
                with kernel.block(f"if ({kernel.index(rows[1] - rows[0])} == {height})"):
                    self._write_in_registers((rows[0], rows[0] + height), chunk)
                    kernel.line("continue;")
            with kernel.loop(self.strip, name="strip"):
                self._enter_strip(rows, self.strip_columns)
                self._multiply(rows, chunk, sums, self._prefetch_next_rows())
                self._finish(rows, sums)

    def _enter_strip(self, rows: _Span, columns: _Span) -> None:
        self.kernel.line(f"const void *const weights = {self._weights(self.strip.dim, 0)};")
        prefetch_for_finish(self.product, self.kernel, (rows[1], 2 * rows[1] - rows[0]), columns)

    def _is_shallow(self) -> bool:
        is_fixed = isinstance(self.columns, int) and self.arithmetic.terms == 1
        is_shallow = bounds(self.taps * self.depth)[1] <= _SHALLOW_TERMS
        repays_code = hint(self.rows) >= _LEAST_INLINE_ROWS and has_brief_finish(self.product)
        return is_fixed and is_shallow and repays_code

    def _write_in_registers(self, rows: _Span, chunk: _Chunk) -> None:
        """With the tile inline and the epilogue unrolled, the sums never reach the stack."""
        kernel, level, sums = self.kernel, self.level, Buffer(FLOAT32, self.tile_size)
        whole, rest = divmod(hint(self.columns), level.tile_columns)
        for first, count, width in ((0, whole, level.tile_columns), (whole, 1, rest)):
            if not count * width:
                continue
            tile = Tile(level.tile_rows, -(-width // level.lanes), self.arithmetic, is_inline=True)
            with kernel.loop(self.strip, first, first + count, name="strip"):
                left = self.strip.dim * level.tile_columns
                kernel.declare(sums, "registers")
                self._enter_strip(rows, (left, left + width))
                work = self._work(chunk, Load(sums, 0)) | self._prefetch_next_rows()
                run_tile(kernel, [tile], tile.rows, tile.vectors, **work)
                self._finish(rows, Load(sums, 0), (left, left + width))

    def _prefetch_next_rows(self) -> _Fields:
        """Each strip fetches a share of the rows that follow this tile's."""
        product = self.product
        if self.taps != 1 or stride_of(product.left.offset, product.row) != self.depth:
            return {"prefetch": "weights"}
        row_bytes = self.level.tile_rows * product.left.dtype.itemsize
        step = ceil_divide(row_bytes, extent_of(self.strip))
        ahead = self.kernel.index((row_bytes + step * self.strip.dim) * self.depth)
        return {"prefetch": f"(const char *)rows[0] + {ahead}", "prefetch_step": step}

    def _name_rows(self) -> _Span:
        top, bottom = (self.tiles.start(self.tile.dim + n) for n in (0, 1))
        return self.kernel.let("top", top), self.kernel.let("bottom", bottom)

    def _weights(self, strip: Dim, chunk: Dim) -> str:
        return self._address(self.product.right, self.arithmetic.right_step, strip, chunk)

    @property
    def last_chunk(self) -> Dim:
        return extent_of(self.chunk) - 1

    @property
    def strip_columns(self) -> _Span:
        first = position_of(self.strip) * self.level.tile_columns
        if self.columns % self.level.tile_columns == 0:
            return first, first + self.level.tile_columns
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
        upcoming = self._weights(next_strip, (now + 1) % extent_of(self.chunk))
        kernel.line(f"const void *const weights = {self._weights(position_of(self.strip), now)};")
        kernel.line(f"const char *const upcoming = (const char *){upcoming};")
        return _Chunk(tap, taps, k, depth)

    def _point_at_rows(self, rows: _Span, chunk: _Chunk) -> None:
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

    def _share_prefetching(self, tiles: Dim, chunk: _Chunk) -> Callable[[Dim], _Fields]:
        """Shares the upcoming panels among a block's tiles, to fetch them at an even pace."""
        kernel = self.kernel
        panels, rows = ceil_divide(self.level.tile_columns, PANEL_WIDTH), self.arithmetic.right_step
        parts = kernel.let("parts", maximum(tiles // panels, 1))
        step = kernel.let("step", ceil_divide(self.step_bytes // rows, parts))

        def part_of(tile: Dim) -> _Fields:
            panel_start = tile % panels * self.taps * self.depth * self.step_bytes
            part = minimum(tile // panels, parts - 1) * step * rows * chunk.taps * chunk.depth
            return {
                "prefetch": f"upcoming + {kernel.index(panel_start + part)}",
                "prefetch_step": step,
            }

        return part_of

    def _multiply(self, rows: _Span, chunk: _Chunk, sums: Load, prefetch: _Fields) -> None:
        level = self.level
        heights = part_sizes(self.rows, extent_of(self.tile), level.tile_rows)
        widths = widths_of(self.columns, level)
        if self.scales is not None:
            prefetch["scales"] = self._address(
                self.scales, 1, position_of(self.strip), position_of(self.chunk)
            )
        first_column, stop_column = self.strip_columns
        run_tile(
            self.kernel,
            [Tile(h, w, self.arithmetic, self.lookahead) for h in heights for w in widths],
            rows[1] - rows[0],
            ceil_divide(stop_column - first_column, level.lanes),
            **self._work(chunk, sums),
            is_continued=position_of(self.chunk),
            **prefetch,
        )

    def _work(self, chunk: _Chunk, sums: Load) -> _Fields:
        return {
            "rows": "rows",
            "taps": chunk.taps,
            "depth": chunk.depth,
            "columns": "weights",
            "panel_stride": self.taps * self.depth * self.arithmetic.right_step * PANEL_WIDTH,
            "sums": f"&{self.kernel.element(sums)}",
        }

    def _finish(self, rows: _Span, sums: Load, unrolled_columns: _Span | None = None) -> None:
        kernel, row = self.kernel, self.product.row

        def result(across: Dim) -> str:
            place = sums.offset + (row.dim - rows[0]) * self.level.tile_columns + across
            return self.result(f"&{kernel.element(Load(sums.buffer, place))}")

        with kernel.unrolling(bool(unrolled_columns)), kernel.loop(row, *rows, name="row"):
            finish_row(self.product, kernel, unrolled_columns or self.strip_columns, result)
