"""The schedule of a product whose rows are mostly zeros, which it skips.

It adds the remaining terms in the order that the dense schedule does, so the two agree exactly.
"""

from dataclasses import dataclass

from rushlight.compiler.backends.native.kernel import THREADS, Kernel, Template, share
from rushlight.compiler.backends.native.headers import header
from rushlight.compiler.backends.native.schedules.epilogue import finish_row, prefetch_for_finish
from rushlight.compiler.ir.symbolic import Dim, ceil_divide, maximum, minimum
from rushlight.compiler.loops.indices import extent_of, position_of, variable
from rushlight.compiler.loops.scalars import TRUE, Load
from rushlight.compiler.loops.templates.steps import Product
from rushlight.format.dtypes import FLOAT16
from rushlight.format.layouts import PANEL_WIDTH
from rushlight.compiler.backends.native.schedules.epilogue import CACHE_LINE_FLOATS
from rushlight.sdk.code import defines

LINE_VECTORS = 8
"""As many sums as keep the multipliers busy."""
_CHUNK_DEPTH = 64
"""One bit of a word for each."""
_MOST_BLOCK_ROWS = 200
_ROWS_AHEAD = 2


@dataclass(eq=False)
class SparseProduct(Product, Template):
    def write(self, kernel: Kernel) -> None:
        constants = defines(RL_LINE_VECTORS=LINE_VECTORS, RL_CACHE_LINE_FLOATS=CACHE_LINE_FLOATS)
        kernel.helpers["sparse"] = f"{constants}\n{header('sparse.h')}"
        _Schedule(self, kernel).write()


class _Schedule:
    """A task takes a block of rows by a strip of columns, one chunk of the sum at a time."""

    def __init__(self, step: Product, kernel: Kernel) -> None:
        self.step, self.kernel, self.width = step, kernel, LINE_VECTORS * kernel.level.lanes
        self.rows, self.columns = extent_of(step.row), extent_of(step.column)
        self.taps = extent_of(step.tap)
        self.chunk = variable(ceil_divide(step.depth, _CHUNK_DEPTH))
        self.strip = variable(ceil_divide(self.columns, self.width))
        for_threads = minimum(ceil_divide(THREADS.dim, extent_of(self.strip)), self.rows)
        self.block = variable(maximum(ceil_divide(self.rows, _MOST_BLOCK_ROWS), for_threads))
        self.panel_size = self.taps * step.depth * PANEL_WIDTH

    def write(self) -> None:
        kernel, step = self.kernel, self.step
        kernel.line(f"rl_vector sums[{_MOST_BLOCK_ROWS}][{LINE_VECTORS}];")
        kernel.line(f"rl_vector lines[{_CHUNK_DEPTH * LINE_VECTORS}];")
        kernel.line(f"const float *rows[{_MOST_BLOCK_ROWS + _ROWS_AHEAD}] = {{0}};")
        # Threads split whichever operand is larger, so that it is read once.
        loops = [(self.block, "block"), (self.strip, "strip")]
        if step.has_larger_right:
            loops.reverse()
        variables, names = zip(*loops, strict=True)
        with kernel.parallel(variables, step.flops(), names):
            edges = share(position_of(self.block), maximum(extent_of(self.block), 1), self.rows)
            top, bottom = map(kernel.let, ("top", "bottom"), edges)
            with kernel.loop(step.tap, name="tap"):
                self._point_at_rows(top, bottom)
                with kernel.loop(self.chunk, name="chunk"):
                    self._write_chunk(top, bottom)

    def _point_at_rows(self, top: Dim, bottom: Dim) -> None:
        kernel, step = self.kernel, self.step
        with kernel.loop(step.row, top, bottom, name="row"):
            source = f"&{kernel.element(step.left)}"
            if step.exists is not TRUE:
                source = f"{kernel.scalar(step.exists)} ? {source} : 0"
            kernel.line(f"rows[{kernel.index(step.row.dim - top)}] = {source};")

    @property
    def _strip_columns(self) -> tuple[Dim, Dim]:
        left = position_of(self.strip) * self.width
        is_whole = self.columns % self.width == 0
        return left, left + self.width if is_whole else minimum(left + self.width, self.columns)

    def _weights(self, strip: Dim, k: Dim) -> str:
        """`k` counts through all the taps."""
        right, panel = self.step.right, strip * (self.width // PANEL_WIDTH)
        place = Load(right.buffer, right.offset + panel * self.panel_size + k * PANEL_WIDTH)
        is_half = int(right.dtype == FLOAT16)
        return f"&{self.kernel.element(place)}, {is_half}, {self.panel_size}"

    def _write_chunk(self, top: Dim, bottom: Dim) -> None:
        kernel, step, (left, right) = self.kernel, self.step, self._strip_columns
        strip, first = position_of(self.strip), position_of(self.chunk) * _CHUNK_DEPTH
        depth: Dim = _CHUNK_DEPTH
        if step.depth % _CHUNK_DEPTH != 0:
            depth = kernel.let("depth", minimum(step.depth - first, _CHUNK_DEPTH))
        done = kernel.let("done", position_of(step.tap) * step.depth + first)
        is_last = kernel.let("is_last", (done + depth) // (self.taps * step.depth))
        next_strip = kernel.let("next_strip", (strip + is_last) % extent_of(self.strip))
        upcoming = self._weights(next_strip, kernel.let("next_k", (done + depth) * (1 - is_last)))
        pace = kernel.let("pace", ceil_divide(_CHUNK_DEPTH, maximum(bottom - top, 1)))
        chunk = f"{kernel.index(first)}, {kernel.index(depth)}"

        kernel.call("rl_gather_lines", self._weights(strip, done), right - left, depth, "lines")
        # Each row's nonzeros are found a turn early, so that its loop need not wait for them.
        kernel.line(f"uint64_t next = rl_nonzeros(rows[0], {chunk});")
        with kernel.loop(step.row, top, bottom, name="row"):
            n, ahead = step.row.dim - top, step.row.dim + _ROWS_AHEAD
            own = kernel.index(n)
            kernel.line("const uint64_t nonzeros = next;")
            kernel.line(f"next = rl_nonzeros(rows[{own} + 1], {chunk});")
            kernel.call("rl_prefetch_row", f"rows[{own} + {_ROWS_AHEAD}]", chunk)
            turn = n * pace, minimum((n + 1) * pace, _CHUNK_DEPTH)
            kernel.call("rl_prefetch_lines", upcoming, *turn)
            sums = f"sums[{own}]"
            kernel.call("rl_add_lines", f"rows[{own}]", first, "nonzeros", "lines", done, sums)

            def result(across: Dim) -> str:
                return f"{sums}[{kernel.index(across // kernel.level.lanes)}]"

            with kernel.block(f"if ({kernel.index(is_last)})"):
                prefetch_for_finish(step, kernel, (ahead, ahead + 1), (left, right))
                finish_row(step, kernel, (left, right), result)
