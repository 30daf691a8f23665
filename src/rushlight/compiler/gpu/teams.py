"""The schedule of attention: a running softmax over blocks of keys, with a team for each query."""

from dataclasses import dataclass
from typing import NamedTuple

from rushlight.compiler.gpu.quads import LANE, in_quads
from rushlight.compiler.gpu.schedules import THREADS, Schedule
from rushlight.compiler.ir.symbolic import Symbol, bounds, ceil_divide, hint
from rushlight.compiler.loops.indices import extent_of, variable
from rushlight.compiler.loops.scalars import Scalar, substitute
from rushlight.compiler.loops.steps import Store
from rushlight.compiler.loops.templates.steps import Attention

KEYS_FOR_A_MEMBER = 4


class Axis(NamedTuple):
    """A head's depth or width. It goes by a `unit` of its own if it divides into quads."""

    symbol: Symbol
    unit: Symbol

    @property
    def units(self) -> int:
        return hint(extent_of(self.unit))

    @property
    def is_in_quads(self) -> bool:
        return self.unit is not self.symbol

    def by_unit(self, scalar: Scalar) -> Scalar:
        lanes = {self.symbol: self.unit.dim * 4 + LANE.dim}
        return substitute(scalar, lanes) if self.is_in_quads else scalar


@dataclass(frozen=True)
class Teams(Schedule):
    """A team's members first take different keys. Then they take different features of the values,
    and different keys again where there are more members than features.
    """

    step: Attention
    store: Store
    depth: Axis
    width: Axis
    members: int
    block: Symbol
    """Which queries the workgroup has."""

    @staticmethod
    def of(step: Attention) -> "Teams":
        queries, length = extent_of(step.query), hint(extent_of(step.depth))
        feature, store = in_quads(step.feature, step.store)
        depth = Axis(step.depth, step.depth if length % 4 else variable(length // 4))
        width = Axis(step.feature, feature)
        # A lone query has the whole workgroup.
        members = THREADS if bounds(queries)[1] == 1 else THREADS // 4
        block = variable(ceil_divide(queries, THREADS // members))
        extents = (extent_of(step.batch) * extent_of(block),)
        return Teams(step, store, depth, width, members, block, extents=extents)

    @property
    def across(self) -> int:
        """How many members take different features."""
        return min(self.width.units, self.members)

    @property
    def splits(self) -> int:
        """How many take the same feature, and different keys."""
        return self.members // self.across

    @property
    def owned(self) -> int:
        """How many features each has."""
        return -(-self.width.units // self.across)
