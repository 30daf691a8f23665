"""The usual schedule of a product, for whichever tiles the core has chosen.

So one kernel serves two types of weight, and levels that differ only in their dot products.
"""

from dataclasses import dataclass, replace

from rushlight.compiler.backends.native.built_in.kernel import IS_HALF, MAY_UNPACK, size
from rushlight.compiler.backends.native.kernel import Kernel, Span, Template, piece
from rushlight.compiler.backends.native.schedules.arithmetic import (
    Arithmetic,
    Blocks,
    Halves,
)
from rushlight.compiler.backends.native.schedules.halves import HalfSchedule
from rushlight.compiler.backends.native.schedules.policies import at_most, choose
from rushlight.compiler.backends.native.schedules.product import Schedule
from rushlight.compiler.backends.native.schedules.streams import Streams, write_streams
from rushlight.compiler.backends.native.schedules.tile import Tile, Work, call_with
from rushlight.compiler.ir.symbolic import Dim, ceil_divide, maximum, minimum
from rushlight.compiler.loops.indices import extent_of
from rushlight.compiler.loops.templates.quantized import BlockProduct
from rushlight.compiler.loops.templates.steps import Product
from rushlight.format.dtypes import FLOAT16, FLOAT32
from rushlight.format.layouts import PANEL_WIDTH
from rushlight.format.levels import Level

_MOST_GROUP_COLUMNS, _GROUPS_FOR_A_THREAD = 256, 4


class _FloatsOrHalves(Arithmetic):
    @property
    def weight_bytes(self) -> Dim:
        return choose(IS_HALF, FLOAT16.itemsize, FLOAT32.itemsize)


class _AnyBlocks(Blocks):
    def __init__(self, bits: int) -> None:
        super().__init__(bits)
        self.unpack = "step->unpack"

    def may_unpack(self, level: Level) -> Dim:
        return MAY_UNPACK

    @property
    def panel_rows(self) -> Dim:
        return size("bits", 4, 8)


class _Schedule(Schedule):
    """A product of one tile's rows goes across groups of strips, as one with few weights goes
    across all. Strip by strip, it would have too few results to repay the core's epilogue.
    """

    def write(self, is_shared: bool = True) -> None:
        kernel, few, strips = self.kernel, self.blocking.has_few_weights, extent_of(self.strip)
        is_thin = at_most(self.rows, self.height) * at_most(self.blocking.chunks, 1)
        self.is_thin = kernel.settle(is_thin * (1 - few))
        share = ceil_divide(strips, _GROUPS_FOR_A_THREAD * kernel.threads)
        thin_strips = minimum(share, _MOST_GROUP_COLUMNS // self.width)
        self.group_strips = kernel.settle(maximum(choose(self.is_thin, thin_strips, strips), 1))
        self.groups = kernel.settle(ceil_divide(strips, self.group_strips))
        self.group_columns = kernel.settle(minimum(self.group_strips * self.width, self.columns))
        by_tile = 0 if kernel.level.is_outdated else kernel.settle(maximum(few, self.is_thin))
        self.blocking = replace(self.blocking, has_few_weights=by_tile)
        super().write(is_shared)

    def strips_in(self, group: Dim) -> Span:
        return self.kernel.let_span(piece(group, self.group_strips, extent_of(self.strip)), "strip")

    def prefetch_across(self) -> Work:
        """A thin one has no next rows, and fetches the next strip's first panel."""
        rows, thin = super().prefetch_across(), self.kernel.index(self.is_thin)
        start = f"(const char *){self._weights(self.strip.dim + 1, 0)}"
        own = Work(prefetch=start, prefetch_step=PANEL_WIDTH * self.arithmetic.weight_bytes)
        index = self.kernel.index
        return {name: f"{thin} ? {index(own[name])} : {index(rows[name])}" for name in own}

    def run_tile(self, height: Dim, vectors: Dim, work: Work) -> None:
        tiles = f"({self.kernel.index(self.blocking.unpacks)} ? step->unpacked_tiles : step->tiles)"
        call_with(self.kernel, tiles, work, height, vectors)

    def run_inline(self, vectors: int, work: Work) -> None:
        for is_half in self.kernel.cases(IS_HALF):
            arithmetic = Halves() if is_half else Arithmetic()
            tile = Tile(self.height, vectors, arithmetic, is_inline=True)
            self.kernel.helpers[tile.name] = tile.source(self.kernel.level)
            call_with(self.kernel, tile.name, work)


@dataclass(eq=False)
class AnyProduct(Product, Template):
    def write(self, kernel: Kernel) -> None:
        _Schedule(self, kernel, _FloatsOrHalves()).write()


@dataclass(eq=False)
class AnyHalfProduct(Product, Template):
    def write(self, kernel: Kernel) -> None:
        HalfSchedule(self, kernel, "step->half_tiles").write()


@dataclass(eq=False)
class AnyBlockProduct(BlockProduct, Template):
    def write(self, kernel: Kernel) -> None:
        _Schedule(self, kernel, _AnyBlocks(self.bits), scales=self.group_scales).write()


class _Streams(Streams):
    def run_tile(self, height: Dim, vectors: Dim, work: Work) -> None:
        call_with(self.kernel, "step->tiles", work, height, vectors)


@dataclass(eq=False)
class AnyStreamedProduct(BlockProduct, Template):
    def write(self, kernel: Kernel) -> None:
        write_streams([_Streams(self, kernel, _AnyBlocks(self.bits))], kernel)
