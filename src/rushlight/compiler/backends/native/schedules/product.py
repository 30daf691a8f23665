"""The schedule of a matrix product, which linear layers and convolutions share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from math import ceil
from typing import NamedTuple

from rushlight.compiler.backends.native.kernel import Kernel, Results, Span, piece, share_of
from rushlight.compiler.backends.native.schedules import epilogue, halves, policies
from rushlight.compiler.backends.native.schedules.arithmetic import Arithmetic, Halves
from rushlight.compiler.backends.native.schedules.policies import at_most, ceiling, choose
from rushlight.compiler.backends.native.schedules.tile import Tile, Work, run_tile
from rushlight.compiler.ir.symbolic import Dim, Symbol, ceil_divide, hint, maximum, minimum
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.indices import extent_of, position_of, stride_of, variable
from rushlight.compiler.loops.scalars import TRUE, Load
from rushlight.compiler.loops.templates.steps import Product, in_panels
from rushlight.format.dtypes import FLOAT16, FLOAT32, INT32
from rushlight.format.layouts import PANEL_WIDTH

Loops = Callable[[Sequence[Symbol], Sequence[str]], AbstractContextManager[None]]
"""Takes variables and their names."""


def write_product(step: Product, kernel: Kernel, is_shared: bool = True) -> None:
    if halves.suits_halves(step, kernel.level):
        halves.write_half_product(step, kernel, is_shared)
        return
    arithmetic = Halves() if step.right.dtype == FLOAT16 else Arithmetic()
    Schedule(step, kernel, arithmetic).write(is_shared)


@contextmanager
def in_order(
    kernel: Kernel, block: Symbol, strip: Symbol, by_strip: Dim, loops: Loops
) -> Iterator[None]:
    """Loops over blocks and strips, with the strips outermost if the flag says so."""
    counts = extent_of(block), extent_of(strip)
    outer, inner = (
        variable(kernel.settle(choose(by_strip, *pair))) for pair in (counts[::-1], counts)
    )
    with loops([outer, inner], ["outer", "inner"]):
        kernel.bind(block, choose(by_strip, position_of(inner), position_of(outer)), "block")
        kernel.bind(strip, choose(by_strip, position_of(outer), position_of(inner)), "strip")
        yield


class _Chunk(NamedTuple):
    number: Dim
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
        step: Product,
        kernel: Kernel,
        arithmetic: Arithmetic,
        scales: Load | None = None,
        padding: Dim = 0,
    ) -> None:
        self.step, self.kernel, self.arithmetic = step, kernel, arithmetic
        self.scales, self.fill = scales, padding
        sizes = extent_of(step.row), extent_of(step.column), extent_of(step.tap), step.depth
        self.rows, self.columns, self.taps, self.depth = sizes
        self.blocking = kernel.settle(policies.block_product(*sizes, arithmetic, kernel.level))
        self.by_strip = kernel.settle(policies.goes_by_strip(step, kernel.level))
        self.height, self.width = self.blocking.tile_rows, kernel.level.tile_columns
        self.chunk = variable(self.blocking.chunks)
        self.strip = variable(ceil_divide(self.columns, self.width))
        self.tile = variable(ceil_divide(self.rows, self.height))
        self.block = variable(
            kernel.settle(ceil_divide(extent_of(self.tile), self.blocking.block_tiles))
        )
        self.strip_columns = piece(position_of(self.strip), self.width, self.columns)
        self.groups: Dim = 1
        """Of strips, where a task takes a tile across several."""
        self.group_columns = self.columns

    def write(self, is_shared: bool = True) -> None:
        """Unless it is shared among tasks, it is a part of another schedule's task."""
        kernel, step, blocking = self.kernel, self.step, self.blocking
        unfinished_tiles = 1 if blocking.chunks == 1 else ceiling(blocking.block_tiles)
        sums = Buffer(FLOAT32, unfinished_tiles * self.height * self.width)
        kernel.declare(sums, "sums")
        if blocking.unpacks != 0:
            copied = policies.most_unpacked_words(self.arithmetic, kernel.level)
            kernel.array("float", "unpacked", copied)
        has_padding = step.exists is not TRUE
        words = blocking.chunk_depth * self.arithmetic.right_step
        self.padding = kernel.padding(words, self.fill) if has_padding else "0"
        # Near-equal tiles, whose edges cost no division.
        tiles = maximum(extent_of(self.tile), 1)
        self.least_rows = kernel.let("least", kernel.settle(self.rows // tiles))
        self.longer_tiles = kernel.let("longer", kernel.settle(self.rows % tiles))
        terms = self.taps * self.depth * self.arithmetic.terms // 2 + 1
        work = extent_of(step.batch) * self.rows * self.columns * terms

        def loops(
            variables: Sequence[Symbol], names: Sequence[str]
        ) -> AbstractContextManager[None]:
            variables, names = [step.batch, *variables], ["batch", *names]
            return (
                kernel.parallel(variables, work, names)
                if is_shared
                else kernel.serial(variables, names)
            )

        strip = variable(choose(blocking.has_few_weights, self.groups, extent_of(self.strip)))
        with in_order(kernel, self.block, strip, self.by_strip, loops):
            kernel.name(self.strip, kernel.index(strip.dim))
            own = kernel.let_span(share_of(self.block, extent_of(self.tile)), "tile")
            for has_few_weights in kernel.cases(blocking.has_few_weights):
                if has_few_weights:
                    self._write_by_tile(own, self.strips_in(strip.dim), sums)
                else:
                    self._write_by_chunk(own, sums)

    def strips_in(self, group: Dim) -> Span:
        return 0, extent_of(self.strip)

    def _write_by_chunk(self, tiles: Span, sums: Buffer) -> None:
        kernel, chunks = self.kernel, self.blocking.chunks
        with kernel.loop(self.chunk, name="chunk"):
            chunk = self._enter_chunk()
            place = self.tile.dim - tiles[0]
            fetched, pace = self._share_prefetching(place, tiles[1] - tiles[0], chunk)
            is_last = f"{kernel.index(self.chunk.dim)} == {kernel.index(chunks - 1)}"
            if_last = "" if chunks == 1 else f"if ({is_last})"
            with kernel.loop(self.tile, *tiles, name="tile"):
                rows = self._enter_tile(chunk)
                own = Load(sums, 0 if chunks == 1 else place * self.height * self.width)
                with kernel.block(if_last):
                    epilogue.prefetch_for_finish(self.step, kernel, rows, self.strip_columns)
                upcoming = f"upcoming + {kernel.index(fetched)}"
                self._multiply(rows, chunk, own, Work(prefetch=upcoming, prefetch_step=pace))
                results = Results(rows, self.strip_columns, (self.height, self.width))
                with kernel.block(if_last), kernel.finishing(results):
                    self._finish(rows, self.strip_columns, own)

    def _write_by_tile(self, tiles: Span, strips: Span, sums: Buffer) -> None:
        """All the weights stay in the cache, so rows are read and written once, in order."""
        kernel, chunk = self.kernel, _Chunk(0, 0, self.taps, 0, self.depth)
        most = self.blocking.has_few_weights * minimum(
            self.blocking.block_tiles * self.height, self.rows
        )
        block = self._first_row(tiles[0]), self._first_row(tiles[1])
        columns = strips[0] * self.width, minimum(strips[1] * self.width, self.columns)
        results = Results(block, columns, (most, self.group_columns))
        with kernel.finishing(results), kernel.loop(self.tile, *tiles, name="tile"):
            top, bottom = rows = self._enter_tile(chunk)
            done: Dim = 0
            if self.blocking.is_shallow != 0 and epilogue.has_brief_finish(self.step):
                is_inline = self.blocking.is_shallow * at_most(self.height, bottom - top)
                with kernel.block(f"if ({kernel.index(is_inline)})"):
                    done = is_inline * self._write_in_registers((top, top + self.height), chunk)
            with kernel.loop(self.strip, strips[0] + done, strips[1], name="strip"):
                self._enter_strip(rows, self.strip_columns)
                self._multiply(rows, chunk, Load(sums, 0), self.prefetch_across())
                self._finish(rows, self.strip_columns, Load(sums, 0))

    def _write_in_registers(self, rows: Span, chunk: _Chunk) -> Dim:
        """With the tile inline and the epilogue unrolled, the sums never reach the stack.

        Gives how many strips it has done. Of an open width, it may leave a short last one.
        """
        kernel, lanes = self.kernel, self.kernel.level.lanes
        whole, rest = self.columns // self.width, self.columns % self.width
        self._write_inline(rows, chunk, (0, whole), self.width)
        if isinstance(rest, int):
            self._write_inline(rows, chunk, (whole, whole + bool(rest)), rest)
            return extent_of(self.strip)
        widths = range(lanes, self.width // 2 + 1, lanes)
        for width in widths:
            with kernel.block(f"if ({kernel.index(rest)} == {width})"):
                self._write_inline(rows, chunk, (whole, whole + 1), width)
        is_done = at_most(self.columns % lanes, 0) * at_most(rest, widths[-1])
        return choose(is_done, extent_of(self.strip), whole)

    def _write_inline(self, rows: Span, chunk: _Chunk, strips: Span, width: int) -> None:
        if strips[0] == strips[1]:
            return
        kernel, sums = self.kernel, Load(Buffer(FLOAT32, self.height * self.width), 0)
        columns = self.strip.dim * self.width, self.strip.dim * self.width + width
        with kernel.loop(self.strip, *strips, name="strip"):
            kernel.declare_registers(sums.buffer)
            self._enter_strip(rows, columns)
            work = self._work(chunk, sums) | self._prefetch_next_rows()
            self.run_inline(ceil(width / kernel.level.lanes), work)
            with kernel.unrolling():
                self._finish(rows, columns, sums)

    def _enter_chunk(self) -> _Chunk:
        kernel, blocking = self.kernel, self.blocking
        strip, now = position_of(self.strip), position_of(self.chunk)
        tap, k = map(kernel.let, ("first_tap", "first_k"), self._chunk_start(now))
        taps = kernel.let("taps", minimum(blocking.chunk_taps, self.taps - tap))
        depth = kernel.let("depth", minimum(blocking.chunk_depth, self.depth - k))
        ends_strip = (now + 1) // blocking.chunks
        ends_strip *= choose(
            self.by_strip, (position_of(self.block) + 1) // extent_of(self.block), 1
        )
        next_strip = (strip + ends_strip) % extent_of(self.strip)
        upcoming = self._weights(next_strip, (now + 1) % blocking.chunks)
        weights = self._weights(strip, now)
        if blocking.unpacks != 0:
            steps = kernel.index(depth if self.taps == 1 else taps * depth)
            scales = "0" if self.scales is None else self._address(self.scales, 1, strip, now)
            source = f"{weights}, {scales}" if self.arithmetic.right == INT32 else weights
            unpacked = f"{self.arithmetic.unpack}({source}, {steps}, unpacked)"
            weights = f"{kernel.index(blocking.unpacks)} ? {unpacked} : {weights}"
        kernel.line(f"const void *const weights = {weights};")
        kernel.line(f"const char *const upcoming = (const char *){upcoming};")
        return _Chunk(now, tap, taps, k, depth)

    def _enter_tile(self, chunk: _Chunk) -> Span:
        """Points at its rows, for each of the chunk's taps."""
        kernel, step, tile = self.kernel, self.step, self.tile.dim
        top, bottom = kernel.let_span((self._first_row(tile), self._first_row(tile + 1)))
        kernel.line(f"const void *rows[{ceiling(self.blocking.chunk_taps) * self.height}];")
        taps, skipped = (
            (chunk.first_tap, chunk.first_tap + chunk.taps),
            chunk.first_k * self.arithmetic.left_step,
        )
        kernel.point_at_rows(step, (top, bottom), taps, skipped, self.padding, self.height)
        return top, bottom

    def _enter_strip(self, rows: Span, columns: Span) -> None:
        self.kernel.line(f"const void *const weights = {self._weights(self.strip.dim, 0)};")
        next_rows = rows[1], 2 * rows[1] - rows[0]
        epilogue.prefetch_for_finish(self.step, self.kernel, next_rows, columns)

    def _first_row(self, tile: Dim) -> Dim:
        return tile * self.least_rows + minimum(tile, self.longer_tiles)

    def _chunk_start(self, chunk: Dim) -> tuple[Dim, Dim]:
        """Its first tap, and where it begins along the depth."""
        taps, depth = self.blocking.chunk_taps, self.blocking.chunk_depth
        along_depth = maximum(ceil_divide(self.depth, depth), 1)
        return chunk // along_depth * taps, chunk % along_depth * depth

    def _weights(self, strip: Dim, chunk: Dim) -> str:
        return self._address(self.step.right, self.arithmetic.panel_rows, strip, chunk)

    def _address(self, panels: Load, step_rows: Dim, strip: Dim, chunk: Dim) -> str:
        """Within panels that have this many rows for each step of depth."""
        tap, k = self._chunk_start(chunk)
        row, rows = (tap * self.depth + k) * step_rows, self.taps * self.depth * step_rows
        return self.kernel.address(panels, in_panels(strip * self.width, row, rows))

    def prefetch_across(self) -> Work:
        return self._prefetch_next_rows()

    def _prefetch_next_rows(self) -> Work:
        """Each strip fetches a share of the rows that follow this tile's."""
        if hint(self.taps) != 1 or stride_of(self.step.left.offset, self.step.row) != self.depth:
            return Work(prefetch="weights")
        step_bytes = self.height * self.arithmetic.left.itemsize
        pace = self.kernel.settle(ceil_divide(step_bytes, extent_of(self.strip)))
        ahead = self.kernel.index((step_bytes + pace * self.strip.dim) * self.depth)
        return Work(prefetch=f"(const char *)rows[0] + {ahead}", prefetch_step=pace)

    def _share_prefetching(self, tile: Dim, tiles: Dim, chunk: _Chunk) -> tuple[Dim, Dim]:
        """Where in the upcoming panels one of a block's tiles starts to fetch, and at what pace."""
        panels, step_rows = ceil(self.width / PANEL_WIDTH), self.arithmetic.panel_rows
        row_bytes = PANEL_WIDTH * self.arithmetic.weight_bytes
        parts = self.kernel.let("parts", maximum(tiles // panels, 1))
        pace = self.kernel.let("pace", ceil_divide(row_bytes, parts))
        panel, part = tile % panels, minimum(tile // panels, parts - 1)
        panel_bytes = self.taps * self.depth * step_rows * row_bytes
        part_bytes = chunk.taps * chunk.depth * step_rows * pace
        return panel * panel_bytes + part * part_bytes, pace

    def _multiply(self, rows: Span, chunk: _Chunk, sums: Load, fields: Work) -> None:
        kernel, (left, right), now = self.kernel, self.strip_columns, chunk.number
        if self.scales is not None:
            fields["scales"] = self._address(self.scales, 1, position_of(self.strip), now)
        work = self._work(chunk, sums) | Work(is_continued=now) | fields
        self.run_tile(rows[1] - rows[0], ceil_divide(right - left, kernel.level.lanes), work)

    def run_tile(self, height: Dim, vectors: Dim, work: Work) -> None:
        kernel = self.kernel
        shapes = policies.tile_shapes(self.rows, self.columns, self.height, kernel.level)
        for unpacks in kernel.cases(self.blocking.unpacks):
            if unpacks:
                own = self.arithmetic.unpacked()
                heights = policies.unpacked_heights(own, kernel.level)
                tiles = [Tile(*x, own) for x in shapes if x[0] in heights]
                run_tile(kernel, tiles, height, vectors, work)
                continue
            for looks_ahead in kernel.cases(self.blocking.looks_ahead):
                lookahead = kernel.level.lookahead * looks_ahead
                tiles = [Tile(*x, self.arithmetic, lookahead) for x in shapes]
                run_tile(kernel, tiles, height, vectors, work)

    def run_inline(self, vectors: int, work: Work) -> None:
        tile = Tile(self.height, vectors, self.arithmetic, is_inline=True)
        run_tile(self.kernel, [tile], self.height, vectors, work)

    def _work(self, chunk: _Chunk, sums: Load) -> Work:
        stride = self.taps * self.depth * self.arithmetic.panel_rows * PANEL_WIDTH
        work = Work(taps=chunk.taps, depth=chunk.depth, columns="weights", panel_stride=stride)
        return work | Work(sums=self.kernel.address(sums))

    def _finish(self, rows: Span, columns: Span, sums: Load) -> None:
        kernel, row = self.kernel, self.step.row

        def result(across: Dim) -> str:
            return f"rl_load({kernel.address(sums, (row.dim - rows[0]) * self.width + across)})"

        with kernel.loop(row, *rows, name="row"):
            epilogue.finish_row(self.step, kernel, columns, result)
