"""The schedule of a product of one row of floats, such as a classifier's.

It reads each weight once. A tile takes several panels, which memory serves faster than one, and
whose sums need not wait for each other.
"""

from rushlight.compiler.backends.native.kernel import Kernel
from rushlight.compiler.backends.native.schedules.fixed_tile import FixedTile, can_fix_tiles
from rushlight.compiler.backends.native.schedules.policies import STREAMS, at_most
from rushlight.compiler.ir.symbolic import ceil_divide, hint
from rushlight.compiler.loops.indices import extent_of, position_of, variable
from rushlight.compiler.loops.templates.steps import Product
from rushlight.format.layouts import PANEL_WIDTH
from rushlight.format.levels import Level

_WIDTH = STREAMS * PANEL_WIDTH


def suits_one_row(step: Product, level: Level) -> bool:
    is_wider = level.tile_columns < _WIDTH
    return extent_of(step.row) == 1 and is_wider and can_fix_tiles(step, level)


def write_one_row(step: Product, kernel: Kernel) -> None:
    whole, rest = divmod(hint(extent_of(step.column)), _WIDTH)
    strip = variable(whole + bool(rest))
    with kernel.parallel([strip], ceil_divide(step.flops(), 4), ["strip"]):
        first = position_of(strip) * _WIDTH
        for is_whole in kernel.cases(at_most(position_of(strip) + 1, whole)):
            tile = FixedTile(step, kernel, (0, 1), (first, first + (_WIDTH if is_whole else rest)))
            tile.multiply(apart=step.depth, unroll=1)
            tile.finish(0)
