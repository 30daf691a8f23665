"""The usual schedule of a product, for whichever tiles the core has chosen.

So one kernel serves two types of weight, and levels that differ only in their dot products.
"""

from dataclasses import dataclass, replace
from functools import partial

from rushlight.compiler.backends.native.built_in.kernel import IS_HALF, size
from rushlight.compiler.backends.native.kernel import Kernel, Template
from rushlight.compiler.backends.native.schedules.arithmetic import (
    Arithmetic,
    Blocks,
    Bytes,
    Halves,
)
from rushlight.compiler.backends.native.schedules.policies import choose
from rushlight.compiler.backends.native.schedules.product import Schedule
from rushlight.compiler.backends.native.schedules.quantized import byte_result
from rushlight.compiler.backends.native.schedules.tile import Tile, Work, call_with
from rushlight.compiler.ir.symbolic import Dim
from rushlight.compiler.loops.templates.quantized import BlockProduct, ByteProduct
from rushlight.compiler.loops.templates.steps import Product
from rushlight.format.dtypes import FLOAT16, FLOAT32


class _FloatsOrHalves(Arithmetic):
    @property
    def weight_bytes(self) -> Dim:
        return choose(IS_HALF, FLOAT16.itemsize, FLOAT32.itemsize)


class _AnyBlocks(Blocks):
    @property
    def panel_rows(self) -> Dim:
        return size("bits", 4, 8)


class _Schedule(Schedule):
    def write(self, is_shared: bool = True) -> None:
        if self.kernel.level.is_outdated:
            self.blocking = replace(self.blocking, has_few_weights=0)
        super().write(is_shared)

    def run_tile(self, height: Dim, vectors: Dim, work: Work) -> None:
        call_with(self.kernel, "step->tiles", work, height, vectors)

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
class AnyByteProduct(ByteProduct, Template):
    def write(self, kernel: Kernel) -> None:
        result = partial(byte_result, self, kernel, "step->dot_shift")
        _Schedule(self, kernel, Bytes(), result=result).write()


@dataclass(eq=False)
class AnyBlockProduct(BlockProduct, Template):
    def write(self, kernel: Kernel) -> None:
        _Schedule(self, kernel, _AnyBlocks(self.bits), scales=self.group_scales).write()
