"""The schedule of a product in float16 arithmetic.

Rounding a row costs about as much as multiplying it by twenty columns. So a task takes a block of
rows by a *group* of strips, and rounds each chunk of those rows once for all of them.
"""

from dataclasses import dataclass

from rushlight.compiler.backends.native.kernel import Kernel, Results, Span, piece, share_of
from rushlight.compiler.backends.native.schedules import epilogue, half_tiles
from rushlight.compiler.backends.native.schedules.half_tiles import (
    BLOCK_ROWS,
    CHUNK_TERMS,
    TILE_ROWS,
)
from rushlight.compiler.backends.native.schedules.policies import SKEW, at_most, ceiling
from rushlight.compiler.backends.native.schedules.tile import Work
from rushlight.compiler.ir.symbolic import Dim, ceil_divide, maximum, minimum
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.indices import extent_of, position_of, variable
from rushlight.compiler.loops.scalars import TRUE, Load
from rushlight.compiler.loops.templates.steps import Product, in_panels
from rushlight.format.dtypes import FLOAT16, FLOAT32
from rushlight.format.layouts import PANEL_WIDTH
from rushlight.format.levels import HALF_ARITHMETIC, Level

_LEAST_GROUP_STRIPS, _MOST_GROUP_STRIPS = 4, 16
_MOST_CHUNK_TAPS = 9
_UNITS_FOR_A_THREAD = 3
"""So that a fast core has some to take from a slow one."""


@dataclass(frozen=True)
class HalfBlocking:
    blocks: Dim
    groups: Dim
    chunk_taps: Dim
    chunk_depth: Dim
    """These two decide the rounding, and so depend neither on the rows nor on the threads."""


def block_halves(rows: Dim, columns: Dim, taps: Dim, depth: Dim, threads: Dim) -> HalfBlocking:
    blocks, strips = ceil_divide(rows, BLOCK_ROWS), ceil_divide(columns, PANEL_WIDTH)
    wanted = ceil_divide(at_most(2, threads) * threads * _UNITS_FOR_A_THREAD, maximum(blocks, 1))
    for_threads = minimum(wanted, strips // _LEAST_GROUP_STRIPS)
    groups = maximum(maximum(ceil_divide(strips, _MOST_GROUP_STRIPS), for_threads), 1)
    chunk_depth = maximum(minimum(depth, CHUNK_TERMS), 1)
    chunk_taps = minimum(minimum(CHUNK_TERMS // chunk_depth, _MOST_CHUNK_TAPS), taps)
    return HalfBlocking(blocks, groups, maximum(chunk_taps, 1), chunk_depth)


def suits_halves(step: Product, level: Level) -> bool:
    return step.right.buffer.allows_halves and HALF_ARITHMETIC in level.features


def write_half_product(step: Product, kernel: Kernel, is_shared: bool) -> None:
    kernel.helpers |= {"rl_half_work": half_tiles.TYPES, "halves": half_tiles.source()}
    HalfSchedule(step, kernel, "rl_multiply_halves").write(is_shared)


class HalfSchedule:
    def __init__(self, step: Product, kernel: Kernel, multiply: str) -> None:
        """`multiply` is the C function that takes an rl_half_work."""
        self.step, self.kernel, self.multiply = step, kernel, multiply
        self.rows, self.columns, self.taps = map(extent_of, (step.row, step.column, step.tap))
        self.strips = ceil_divide(self.columns, PANEL_WIDTH)
        self.height = max(min(ceiling(self.rows), BLOCK_ROWS), 1)
        self.width = min(ceiling(self.strips), _MOST_GROUP_STRIPS) * PANEL_WIDTH
        self.sums_step = self.width + SKEW
        self.sums = Load(Buffer(FLOAT32, self.height * self.sums_step), 0)

    def write(self, is_shared: bool = True) -> None:
        """Unless it is shared among tasks, it is a part of another schedule's task."""
        kernel, step = self.kernel, self.step
        sizes = self.rows, self.columns, self.taps, step.depth
        blocking = kernel.settle(block_halves(*sizes, kernel.threads if is_shared else 1))
        group, block = variable(blocking.groups), variable(blocking.blocks)
        units, names = [step.batch, group, block], ["batch", "group", "block"]
        kernel.declare(self.sums.buffer, "sums")
        rounded = Buffer(FLOAT32, self.height * CHUNK_TERMS * FLOAT16.itemsize // FLOAT32.itemsize)
        kernel.declare(rounded, "halves")
        padding = "0" if step.exists is TRUE else kernel.padding(CHUNK_TERMS, 0)
        work = step.flops() // 4 + extent_of(step.batch) * self.rows * self.columns
        with kernel.parallel(units, work, names) if is_shared else kernel.serial(units, names):
            top, bottom = share_of(block, ceil_divide(self.rows, TILE_ROWS))
            rows = kernel.let_span((top * TILE_ROWS, minimum(bottom * TILE_ROWS, self.rows)))
            strips = kernel.let_span(share_of(group, self.strips), "strip")
            self._multiply(rows, strips, blocking, Load(rounded, 0), padding)
            self._finish(rows, strips)

    def _multiply(
        self, rows: Span, strips: Span, blocking: HalfBlocking, rounded: Load, padding: str
    ) -> None:
        kernel, step, terms = self.kernel, self.step, self.taps * self.step.depth
        down = variable(ceil_divide(self.taps, blocking.chunk_taps))
        along = variable(maximum(ceil_divide(step.depth, CHUNK_TERMS), 1))
        kernel.line(f"const void *rows[{ceiling(blocking.chunk_taps) * BLOCK_ROWS}];")
        with kernel.serial([down, along], ["taps", "chunk"]):
            taps = kernel.let_span(piece(position_of(down), blocking.chunk_taps, self.taps), "tap")
            k = position_of(along) * CHUNK_TERMS
            kernel.point_at_rows(step, rows, taps, k, padding, BLOCK_ROWS)
            first = in_panels(strips[0] * PANEL_WIDTH, taps[0] * step.depth + k, terms)
            work = Work(
                count=rows[1] - rows[0],
                taps=taps[1] - taps[0],
                depth=minimum(step.depth - k, CHUNK_TERMS),
                halves=kernel.address(rounded),
                columns=kernel.address(step.right, first),
                strips=strips[1] - strips[0],
                panel_stride=terms * PANEL_WIDTH,
                sums=kernel.address(self.sums),
                sums_step=self.sums_step,
                is_continued=taps[0] + k,
            )
            kernel.line(f"{self.multiply}(&(rl_half_work){{")
            kernel.line("  .rows = rows,")
            kernel.code.lines(f"  .{name} = {kernel.index(x)}," for name, x in work.items())
            kernel.line("});")

    def _finish(self, rows: Span, strips: Span) -> None:
        kernel, row = self.kernel, self.step.row
        columns = strips[0] * PANEL_WIDTH, minimum(strips[1] * PANEL_WIDTH, self.columns)

        def result(across: Dim) -> str:
            place = (row.dim - rows[0]) * self.sums_step + across
            return f"rl_load({kernel.address(self.sums, place)})"

        results = Results(rows, columns, (self.height, self.width))
        with kernel.finishing(results), kernel.loop(row, *rows, name="row"):
            epilogue.finish_row(self.step, kernel, columns, result)
