"""Quantised products of a few rows, whose time goes in reading the weights.

Memory is read fastest at several distant places at once. So each thread cuts its share of the
panels into a few *streams*, and a tile takes a panel from each of them, a block at a time. The sums
are those of any other tile, bit for bit.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from rushlight.compiler.backends.native.kernel import Kernel, Results, Span, Template, share_of
from rushlight.compiler.backends.native.schedules import epilogue, policies
from rushlight.compiler.backends.native.schedules.arithmetic import Blocks, bounded_blocks
from rushlight.compiler.backends.native.schedules.policies import STREAMS
from rushlight.compiler.backends.native.schedules.tile import Tile, Work, run_tile
from rushlight.compiler.ir.symbolic import Dim, Symbol, ceil_divide, maximum, minimum
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.indices import extent_of, position_of, variable
from rushlight.compiler.loops.scalars import Load, Scalar, loads_in, substitute
from rushlight.compiler.loops.steps import Allocate, Step
from rushlight.compiler.loops.templates.quantized import BlockProduct
from rushlight.format.dtypes import FLOAT32
from rushlight.format.layouts import PANEL_WIDTH
from rushlight.format.levels import Level


@dataclass(eq=False)
class StreamedProducts(Template):
    """They read the same rows, and threads meet once for all of them."""

    products: list[BlockProduct]

    def scalars(self) -> Sequence[Scalar]:
        return [scalar for product in self.products for scalar in product.scalars()]

    def flops(self) -> Dim:
        return sum(product.flops() for product in self.products)

    def write(self, kernel: Kernel) -> None:
        write_streams(
            [Streams(x, kernel, blocks_for(x, kernel.level)) for x in self.products], kernel
        )


def blocks_for(step: BlockProduct, level: Level, has_strips: bool = True) -> Blocks:
    return bounded_blocks(level, has_strips) if step.is_bounded else Blocks(step.bits)


def has_few_rows(step: BlockProduct) -> bool:
    return policies.ceiling(extent_of(step.row)) <= policies.FEW_ROWS


def join_streams(steps: list[Step]) -> None:
    """Makes one step of neighbours such as attention's three projections, or a gated pair."""
    joined: list[Step] = []
    for step in steps:
        for body in step.nested():
            join_streams(body)
        place = next((n for n in range(len(joined))[::-1] if type(joined[n]) is not Allocate), 0)
        earlier = _products_in(joined[place]) if joined else []
        if earlier and (later := _products_in(step)) and all(_suits(x, *later) for x in earlier):
            step = StreamedProducts([*earlier, *later], label=joined.pop(place).label)
        joined.append(step)
    steps[:] = joined


def _products_in(step: Step) -> list[BlockProduct]:
    if isinstance(step, StreamedProducts):
        return step.products
    return [step] if isinstance(step, BlockProduct) and has_few_rows(step) else []


def _suits(first: BlockProduct, second: BlockProduct) -> bool:
    """The second may read the first's results, if only those that its own task has made."""
    renamed = {first.row: position_of(second.row), first.column: position_of(second.column)}
    made = substitute(first.store.target, renamed)
    reads = {x for x in loads_in(*second.scalars()) if x.buffer is first.store.target.buffer}
    is_aligned = reads == {made} and extent_of(first.column) == extent_of(second.column)
    has_same_rows = substitute(first.left, renamed) is second.left
    is_fresh = second.store.target.buffer not in first.buffers()
    return has_same_rows and is_fresh and (is_aligned or not reads)


def write_streams(products: Sequence["Streams"], kernel: Kernel) -> None:
    sizes = [(x.panels, x.panel_bytes) for x in products]
    blocking = kernel.settle(policies.block_streams(sizes, kernel.threads, kernel.level))
    share, part = variable(blocking.shares), variable(blocking.parts)
    sums = Buffer(FLOAT32, policies.MOST_PART_ROUNDS * products[0].round_floats)
    kernel.declare(sums, "sums")
    work = sum(x.panels * x.panel_bytes for x in products) * 2
    with kernel.parallel([share, part], work, ["share", "part"]):
        for product in products:
            with kernel.block():
                product.write(share, part, sums)


class Streams:
    """One product's work in a task. In a *round*, each stream gives one panel."""

    def __init__(self, step: BlockProduct, kernel: Kernel, arithmetic: Blocks) -> None:
        self.step, self.kernel, self.arithmetic = step, kernel, arithmetic
        self.height, self.width = arithmetic.tile_rows(kernel.level), kernel.level.tile_columns
        self.panels = ceil_divide(extent_of(step.column), PANEL_WIDTH)
        self.panel_words = step.depth * arithmetic.panel_rows * PANEL_WIDTH
        self.panel_bytes = self.panel_words * arithmetic.weight_bytes
        self.round_floats = STREAMS * PANEL_WIDTH * self.height

    def write(self, share: Symbol, part: Symbol, sums: Buffer) -> None:
        kernel, rows = self.kernel, extent_of(self.step.row)
        panels = kernel.let_span(share_of(share, self.panels), "panel")
        # Beside a wide product, a narrow one may have no panel in this share, and so no round.
        all_rounds = ceil_divide(panels[1] - panels[0], STREAMS)
        length = kernel.let("length", maximum(all_rounds, 1))
        rounds = kernel.let_span(share_of(part, all_rounds), "round")
        tile = variable(ceil_divide(rows, self.height))
        with kernel.loop(tile, name="tile"):
            own = kernel.let_span(share_of(tile, rows))
            kernel.line(f"const void *rows[{self.height}];")
            kernel.point_at_rows(self.step, own, (0, 1), 0, "0", self.height)
            self._multiply(own, panels, length, rounds, sums)
            self._finish(own, panels, length, rounds, sums)

    def _multiply(self, rows: Span, panels: Span, length: Dim, rounds: Span, sums: Buffer) -> None:
        kernel, step, now = self.kernel, self.step, variable(self.panels + 1)
        with kernel.loop(now, *rounds, name="round"):
            panel = panels[0] + now.dim
            columns = kernel.let("columns", ceil_divide(panels[1] - panel, length) * PANEL_WIDTH)
            weights = kernel.address(step.right, panel * self.panel_words)
            work = Work(depth=step.depth, columns=weights, prefetch=f"(const char *){weights}")
            work["panel_stride"] = length * self.panel_words
            work["more_strips"] = ceil_divide(columns, self.width) - 1
            work["sums"] = kernel.address(Load(sums, (now.dim - rounds[0]) * self.round_floats))
            if step.group_scales:
                work["scales"] = kernel.address(step.group_scales, panel * step.depth * PANEL_WIDTH)
            self.run_tile(rows[1] - rows[0], self._vectors(columns), work)

    def _vectors(self, columns: Dim) -> Dim:
        level = self.kernel.level
        return level.tile_vectors if self.width <= PANEL_WIDTH else columns // level.lanes

    def run_tile(self, height: Dim, vectors: Dim, work: Work) -> None:
        most = self.kernel.level.tile_vectors
        widths = [vectors] if isinstance(vectors, int) else range(1, most + 1)
        heights = policies.tile_heights(extent_of(self.step.row), self.height)
        tiles = [Tile(rows, width, self.arithmetic) for rows in heights for width in widths]
        run_tile(self.kernel, tiles, height, vectors, work)

    def _finish(self, rows: Span, panels: Span, length: Dim, rounds: Span, sums: Buffer) -> None:
        kernel, step, stream = self.kernel, self.step, variable(STREAMS)
        with kernel.loop(stream, name="stream"):
            first, stop = (panels[0] + stream.dim * length + x for x in rounds)
            end = minimum(minimum(stop, panels[1]) * PANEL_WIDTH, extent_of(step.column))
            columns = kernel.let_span((first * PANEL_WIDTH, end), "column")
            kernel.line(f"if ({kernel.index(columns[1] - columns[0])} <= 0) break;")

            def result(across: Dim) -> str:
                across = kernel.let("across", maximum(across, 0))
                lane = stream.dim * PANEL_WIDTH + across % PANEL_WIDTH
                row = lane // self.width * self.height + step.row.dim - rows[0]
                place = across // PANEL_WIDTH * self.round_floats + row * self.width
                return f"rl_load({kernel.address(Load(sums, place + lane % self.width))})"

            results = Results(rows, columns, (self.height, policies.MOST_PART_ROUNDS * PANEL_WIDTH))
            with kernel.finishing(results), kernel.loop(step.row, *rows, name="row"):
                epilogue.finish_row(step, kernel, columns, result)
