"""The built-in product of bytes, for whichever tiles the core has chosen.

Its epilogue is a call, so that had better be rare and long: tiles go down a block of rows, and
the core then finishes the whole strip. All the strips share the block's pointers to its rows.
"""

from dataclasses import dataclass

from rushlight.compiler.backends.native.built_in.kernel import MAY_UNPACK
from rushlight.compiler.backends.native.kernel import Kernel, Span, Template, piece, share_of
from rushlight.compiler.backends.native.schedules import policies
from rushlight.compiler.backends.native.schedules.arithmetic import Bytes, Zipped
from rushlight.compiler.backends.native.schedules.policies import at_most, choose
from rushlight.compiler.backends.native.schedules.tile import Work, call_with
from rushlight.compiler.ir.symbolic import Dim, ceil_divide, maximum, minimum
from rushlight.compiler.loops.indices import extent_of, variable
from rushlight.compiler.loops.templates.steps import Product, in_panels
from rushlight.format.dtypes import INT32
from rushlight.format.layouts import PANEL_WIDTH
from rushlight.format.levels import Level
from rushlight.sdk.code import braced

_LEAST_TILES, _MOST_TILES = 12, 24
_MOST_STRIP_WORDS = 1 << 16
"""Of all a block's tiles. It bounds their pointers, and the time until a call can be stopped."""
_UNITS_FOR_A_THREAD = 4


@dataclass(frozen=True)
class ByteBlocking:
    blocks: Dim
    block_tiles: Dim
    groups: Dim
    """Of strips. There are several only where threads would have too few blocks."""
    by_group: Dim
    """Whether groups are outermost. Threads split the larger operand, so that it is read once."""
    pace: Dim
    """The bytes of the next strip that a tile fetches for each word of its own depth."""
    unpacks: Dim


def block_bytes(step: Product, tiles: Dim, strips: Dim, threads: Dim, level: Level) -> ByteBlocking:
    rows, taps, depth = extent_of(step.row), extent_of(step.tap), maximum(step.depth, 1)
    fitting = level.cache_bytes // 2 // (Bytes().tile_rows(level) * INT32.itemsize) // depth
    most = minimum(maximum(fitting, _LEAST_TILES), _MOST_TILES)
    blocks = ceil_divide(tiles, maximum(minimum(most, _MOST_STRIP_WORDS // (taps * depth)), 1))
    units = choose(at_most(2, threads), _UNITS_FOR_A_THREAD * threads, 1)
    return ByteBlocking(
        blocks=blocks,
        block_tiles=ceil_divide(tiles, blocks),
        groups=minimum(ceil_divide(units, blocks), strips),
        by_group=policies.has_larger_right(step),
        pace=ceil_divide(level.tile_columns * INT32.itemsize, maximum(tiles // blocks, 1)),
        unpacks=MAY_UNPACK * policies.repays_unpacking(rows, taps, step.depth, 1, Bytes(), level),
    )


class _Schedule:
    def __init__(self, step: Product, kernel: Kernel) -> None:
        self.step, self.kernel, level = step, kernel, kernel.level
        self.height, self.width = Bytes().tile_rows(level), level.tile_columns
        self.rows, self.columns, self.taps = map(extent_of, (step.row, step.column, step.tap))
        self.tiles = kernel.settle(ceil_divide(self.rows, self.height))
        self.strips = kernel.settle(ceil_divide(self.columns, self.width))
        self.words = kernel.settle(self.taps * step.depth)
        policy = block_bytes(step, self.tiles, self.strips, kernel.threads, level)
        self.blocking, self.tile = kernel.settle(policy), variable(self.tiles)

    def write(self) -> None:
        kernel, blocking, strip = self.kernel, self.blocking, variable(self.strips)
        blocks, groups, by_group = blocking.blocks, blocking.groups, blocking.by_group
        unit, block, group = map(variable, (blocks * groups, blocks, groups))
        kernel.array("float", "sums", blocking.block_tiles * self.height * self.width)
        kernel.array("const void *", "pointers", blocking.block_tiles * self.taps * self.height)
        if blocking.unpacks != 0:
            kernel.array("float", "unpacked", blocking.unpacks * self.words * PANEL_WIDTH)
        with kernel.parallel([unit], self.step.flops()):
            kernel.bind(block, choose(by_group, unit.dim % blocks, unit.dim // groups), "block")
            kernel.bind(group, choose(by_group, unit.dim // blocks, unit.dim % groups), "group")
            tiles = kernel.let_span(share_of(block, self.tiles), "tile")
            with kernel.loop(self.tile, *tiles, name="tile"):
                rows, taps = self._enter_tile(tiles), (0, self.taps)
                kernel.point_at_rows(self.step, rows, taps, 0, "step->padding", self.height)
            strips = kernel.let_span(share_of(group, self.strips), "strip")
            with kernel.loop(strip, *strips, name="strip"):
                columns = kernel.let_span(piece(strip.dim, self.width, self.columns), "column")
                self._multiply(tiles, columns)
                rows = tiles[0] * self.height, minimum(tiles[1] * self.height, self.rows)
                finish(kernel, rows, columns, "sums", self.width)

    def _enter_tile(self, tiles: Span) -> Span:
        place = self.kernel.item("pointers", (self.tile.dim - tiles[0]) * self.taps * self.height)
        self.kernel.line(f"const void **const rows = &{place};")
        return self.kernel.let_span(piece(self.tile.dim, self.height, self.rows))

    def _multiply(self, tiles: Span, columns: Span) -> None:
        kernel, (left, right), unpacks = self.kernel, columns, self.blocking.unpacks
        vectors = kernel.let("vectors", ceil_divide(right - left, kernel.level.lanes))
        weights = kernel.address(self.step.right, in_panels(left, 0, self.words))
        kernel.line(f"const void *const weights = {weights};")
        if unpacks != 0:
            with kernel.block(f"if ({kernel.index(unpacks)})"):
                kernel.call("step->unpack", "weights", 0, self.words, "unpacked")
        least = min(policies.unpacked_heights(Zipped(), kernel.level), default=0)
        with kernel.loop(self.tile, *tiles, name="tile"):
            top, bottom = self._enter_tile(tiles)
            place, pace = self.tile.dim - tiles[0], self.blocking.pace
            kernel.call(
                "rl_prefetch_results", "&step->job.plain", top, self.height, left, self.width
            )
            ahead = self.words * (self.width * INT32.itemsize + place * pace)
            work = Work(
                taps=self.taps,
                depth=self.step.depth,
                panel_stride=self.words * PANEL_WIDTH,
                sums=f"&{kernel.item('sums', place * self.height * self.width)}",
                prefetch=f"(const char *)weights + {kernel.index(ahead)}",
                prefetch_step=pace,
            )
            for case in kernel.cases(unpacks * at_most(least, bottom - top)):
                own, form = ("unpacked_tiles", "unpacked") if case else ("tiles", "weights")
                call_with(kernel, f"step->{own}", work | {"columns": form}, bottom - top, vectors)


def finish(kernel: Kernel, rows: Span, columns: Span, sums: str, step: Dim) -> None:
    """Hands integer sums to the core, for the epilogue."""
    area = braced(kernel.index(x) for start, stop in (rows, columns) for x in (start, stop - start))
    kernel.call("rl_finish", "packed", f"(rl_area){area}", sums, step)
    kernel.line("if (step->job.is_long && !rl_goes_on(packed)) return;")


@dataclass(eq=False)
class AnyByteProduct(Product, Template):
    def write(self, kernel: Kernel) -> None:
        _Schedule(self, kernel).write()
