"""The schedule of a product whose rows are mostly zeros, which it skips.

It adds the remaining terms in the order that the dense schedule does, so the two agree exactly.
"""

from dataclasses import dataclass

from rushlight.compiler.backends.native.headers import header
from rushlight.compiler.backends.native.kernel import Kernel, Results, Span, Template, piece, share
from rushlight.compiler.backends.native.schedules import policies
from rushlight.compiler.backends.native.schedules.epilogue import finish_row, prefetch_for_finish
from rushlight.compiler.backends.native.schedules.policies import CACHE_LINE_FLOATS, LINE_VECTORS
from rushlight.compiler.backends.native.schedules.product import in_order
from rushlight.compiler.ir.symbolic import Dim, ceil_divide, maximum, minimum
from rushlight.compiler.loops.indices import extent_of, position_of, variable
from rushlight.compiler.loops.templates.steps import Product, in_panels
from rushlight.format.layouts import PANEL_WIDTH
from rushlight.sdk.code import defines

_CHUNK_DEPTH = 64
"""One bit of a word for each."""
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
        self.step, self.kernel, self.terms = step, kernel, extent_of(step.tap) * step.depth
        self.rows, self.columns = extent_of(step.row), extent_of(step.column)
        blocking = policies.block_sparse(self.rows, self.columns, kernel.threads, kernel.level)
        self.blocking = kernel.settle(blocking)
        self.chunk = variable(ceil_divide(step.depth, _CHUNK_DEPTH))
        self.strip, self.block = variable(self.blocking.strips), variable(self.blocking.blocks)

    def write(self) -> None:
        kernel, step = self.kernel, self.step
        most, width = policies.MOST_SPARSE_ROWS, self.blocking.strip_columns
        kernel.array("rl_vector", "sums", most, LINE_VECTORS)
        kernel.array("rl_vector", "lines", _CHUNK_DEPTH * LINE_VECTORS)
        kernel.line(f"const void *rows[{most + _ROWS_AHEAD}] = {{0}};")
        order = self.block, self.strip, kernel.settle(policies.has_larger_right(step))
        with in_order(
            kernel, *order, lambda loops, names: kernel.parallel(loops, step.flops(), names)
        ):
            blocks = maximum(self.blocking.blocks, 1)
            rows = kernel.let_span(share(position_of(self.block), blocks, self.rows))
            results = Results(
                rows, piece(position_of(self.strip), width, self.columns), (most, width)
            )
            with kernel.finishing(results), kernel.loop(step.tap, name="tap"):
                tap = kernel.let("own_tap", step.tap.dim)
                with kernel.unrolling(False):  # it would take a fifth of the time to compile
                    kernel.point_at_rows(step, rows, (tap, tap + 1), 0, "0", most)
                with kernel.loop(self.chunk, name="chunk"):
                    self._write_chunk(rows)

    def _weights(self, strip: Dim, term: Dim) -> str:
        """As sparse.h takes them: where they begin, whether they are halves, and their stride."""
        right, column = self.step.right, strip * self.blocking.strip_columns
        start = self.kernel.address(right, in_panels(column, term, self.terms))
        others = self.kernel.is_half(right), self.terms * PANEL_WIDTH
        return ", ".join([start, *map(self.kernel.index, others)])

    def _write_chunk(self, rows: Span) -> None:
        kernel, step, (top, bottom) = self.kernel, self.step, rows
        strip, first = position_of(self.strip), position_of(self.chunk) * _CHUNK_DEPTH
        left, right = columns = piece(strip, self.blocking.strip_columns, self.columns)
        depth: Dim = _CHUNK_DEPTH
        if step.depth % _CHUNK_DEPTH != 0:
            depth = kernel.let("depth", minimum(step.depth - first, _CHUNK_DEPTH))
        done = kernel.let("done", position_of(step.tap) * step.depth + first)
        is_last = kernel.let("is_last", policies.at_most(self.terms, done + depth))
        next_strip = kernel.let("next_strip", (strip + is_last) % self.blocking.strips)
        upcoming = self._weights(next_strip, kernel.let("next_k", (done + depth) * (1 - is_last)))
        pace = kernel.let("pace", ceil_divide(_CHUNK_DEPTH, maximum(bottom - top, 1)))
        chunk = f"{kernel.index(first)}, {kernel.index(depth)}"

        kernel.call("rl_gather_lines", self._weights(strip, done), right - left, depth, "lines")
        # Each row's nonzeros are found a turn early, so that its loop need not wait for them.
        kernel.line(f"uint64_t next = rl_nonzeros(rows[0], {chunk});")
        with kernel.loop(step.row, *rows, name="row"):
            turn, ahead = step.row.dim - top, step.row.dim + _ROWS_AHEAD
            n, fetched = kernel.index(turn), (turn * pace, minimum((turn + 1) * pace, _CHUNK_DEPTH))
            sums, lanes = f"sums[{n}]", kernel.level.lanes
            kernel.line("const uint64_t nonzeros = next;")
            kernel.line(f"next = rl_nonzeros(rows[{n} + 1], {chunk});")
            kernel.line(f"rl_prefetch_row(rows[{n} + {_ROWS_AHEAD}], {chunk});")
            kernel.call("rl_prefetch_lines", upcoming, *fetched)
            kernel.call("rl_add_lines", f"rows[{n}]", first, "nonzeros", "lines", done, sums)
            with kernel.block(f"if ({kernel.index(is_last)})"):
                prefetch_for_finish(step, kernel, (ahead, ahead + 1), columns)
                finish_row(step, kernel, columns, lambda across: kernel.item(sums, across // lanes))
