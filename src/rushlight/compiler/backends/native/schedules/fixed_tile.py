"""A tile of floats whose sizes are all known, written out with its epilogue.

Short sums could not repay a call, pointers to its rows, or a way through the stack.
"""

from collections.abc import Iterator
from dataclasses import replace

from rushlight.compiler.backends.native.kernel import Kernel, Span
from rushlight.compiler.backends.native.schedules import epilogue
from rushlight.compiler.ir.symbolic import Dim, ceil_divide, hint
from rushlight.compiler.loops.indices import extent_of, variable
from rushlight.compiler.loops.scalars import TRUE, const, loads_in, substitute, sums_in
from rushlight.compiler.loops.templates.operands import place_of
from rushlight.compiler.loops.templates.steps import Product, in_panels
from rushlight.format.dtypes import FLOAT32
from rushlight.format.layouts import PANEL_WIDTH
from rushlight.format.levels import Level


def can_fix_tiles(step: Product, level: Level) -> bool:
    """Narrower levels cannot load a factor into every lane at once, and have tiles of their own."""
    sizes = step.depth, extent_of(step.tap), extent_of(step.column)
    is_plain = type(step) is Product and step.exists is TRUE and extent_of(step.batch) == 1
    return is_plain and all(isinstance(x, int) for x in sizes) and 2 * level.lanes >= PANEL_WIDTH


class FixedTile:
    """Its rows lie equally far apart, and its columns begin a panel."""

    def __init__(self, step: Product, kernel: Kernel, rows: Span, columns: Span) -> None:
        self.bias, store = epilogue.without_bias(step.store, step.column)
        # Outside a band, it must round as other schedules of the same product do.
        if not kernel.is_private(store.target.buffer):
            self.bias, store = const(0, FLOAT32), step.store
        self.step, self.kernel = replace(step, store=store), kernel
        self.rows, self.columns = rows, columns
        self.height, self.lanes = hint(rows[1] - rows[0]), kernel.level.lanes
        self.vectors = hint(ceil_divide(columns[1] - columns[0], self.lanes))
        self.terms = extent_of(step.tap) * step.depth

    def multiply(self, apart: Dim, unroll: int) -> None:
        """`apart` is the distance from each row's elements to the next one's."""
        kernel, step, k = self.kernel, self.step, variable(self.step.depth)
        kernel.line(f"rl_vector sums[{self.height}][{self.vectors}];")
        with kernel.unrolling(), kernel.vector_loop(step.column, *self.columns, name="column"):
            v, bias = (step.column.dim - self.columns[0]) // self.lanes, kernel.vector(self.bias)
            kernel.line(
                " = ".join([*(kernel.item("sums", r, v) for r in range(self.height)), bias]) + ";"
            )
        first = place_of(substitute(step.left, {step.row: self.rows[0]}))
        with kernel.loop(step.tap, name="tap"):
            skipped = self.columns[0] * self.terms + step.tap.dim * step.depth * PANEL_WIDTH
            kernel.line(f"const float *const left = {kernel.address(first)};")
            kernel.line(f"const void *const right = {kernel.address(step.right, skipped)};")
            kernel.line(f"#pragma GCC unroll {unroll}")
            with kernel.loop(k, name="k"):
                kernel.code.lines(self._step(k.dim, apart))

    def _step(self, k: Dim, apart: Dim) -> Iterator[str]:
        kernel, step, vectors = self.kernel, self.step, range(self.vectors)
        is_half = kernel.is_half(step.right)
        for v in vectors:
            place = kernel.index(in_panels(v * self.lanes, k, self.terms))
            yield f"const rl_vector b{v} = rl_load_weights(right, {is_half}, {place});"
        for r in range(self.height):
            yield f"const rl_vector a{r} = rl_splat({kernel.item('left', r * apart + k)});"
            yield " ".join(f"sums[{r}][{v}] += a{r} * b{v};" for v in vectors)
        yield "RL_IN_ORDER;"

    def finish(self, due: Dim) -> None:
        """The rows before `due` are another tile's."""
        kernel, row, value = self.kernel, self.step.row, self.step.store.value
        # The result may lie over a residual, which a second visit would then add twice.
        has_residual = any(row in x.symbols for x in {*loads_in(value)} - {*sums_in(value)})
        own = variable(self.height)

        def result(across: Dim) -> str:
            return kernel.item("sums", own.dim, across // self.lanes)

        with kernel.unrolling(), kernel.loop(own, name="r"):
            kernel.bind(row, self.rows[0] + own.dim, "row")
            if has_residual:
                kernel.line(f"if ({kernel.index(row.dim)} < {kernel.index(due)}) continue;")
            epilogue.finish_row(self.step, kernel, self.columns, result)
