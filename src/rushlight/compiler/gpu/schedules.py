"""How one dispatch shares its work among workgroups. A backend writes a shader for each kind.

No workgroup waits for another or reads what it wrote, so a host may run them in any order.
"""

from dataclasses import dataclass

from rushlight.compiler.ir.symbolic import Dim, Symbol, ceil_divide
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.indices import count_of, extent_of
from rushlight.compiler.loops.scalars import Reduce
from rushlight.compiler.loops.steps import Check, Store
from rushlight.compiler.loops.templates.steps import Product
from rushlight.format.gpu import DeviceLimits
from rushlight.format.tiles import Extents, Tiling

THREADS = DeviceLimits().invocations
"""The most that every device allows in a workgroup."""


@dataclass(frozen=True, kw_only=True)
class Schedule:
    extents: tuple[Dim, ...]
    """The number of workgroups, or the sizes for which the host chooses a tile."""
    threads: int = THREADS
    tiling: Tiling = Tiling.FIXED


@dataclass(frozen=True)
class Elements(Schedule):
    """An invocation takes one index of the variables, and runs the serial loops there."""

    variables: tuple[Symbol, ...]
    serial: tuple[Symbol, ...]
    store: Store


@dataclass(frozen=True)
class Rows(Schedule):
    """A workgroup takes one outer index. It shares each reduction, and then the row's results."""

    outer: tuple[Symbol, ...]
    inner: tuple[Symbol, ...]
    reductions: list[Reduce]
    store: Store


@dataclass(frozen=True)
class Checks(Schedule):
    """An invocation takes one index. The first to fail writes the code and details to `status`."""

    check: Check
    code: int
    status: Buffer


@dataclass(frozen=True)
class Tiles(Schedule):
    """A workgroup takes a tile of the result. At batch 1 there are too few tiles to fill a GPU, so
    its invocations also split the sum, and add their parts in shared memory.
    """

    product: Product

    @staticmethod
    def of(product: Product, tiling: Tiling) -> "Tiles":
        batch, rows, columns = map(extent_of, (product.batch, product.row, product.column))
        extents = Extents(batch, rows, columns, extent_of(product.tap), product.depth)
        return Tiles(product, extents=extents, tiling=tiling)


def workgroups_for(variables: tuple[Symbol, ...]) -> Dim:
    """With an invocation for each index."""
    return ceil_divide(count_of(variables), THREADS)
