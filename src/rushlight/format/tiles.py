"""What a product's shader and the host that chooses its tile agree on. Saved files rely on it."""

from enum import Enum, auto
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")
STAGED_QUADS = 8
"""How much of each row a cooperative tile copies to shared memory at a time, in fours of halves."""
STAGED_STRIDE = STAGED_QUADS + 2
"""From one such row to the next. The gap spreads the rows over the banks."""


class Tiling(Enum):
    FIXED = auto()
    """The shader leaves the host no choice."""
    SCALAR = auto()
    COOPERATIVE = auto()


class Extents(NamedTuple, Generic[T]):
    batch: T
    rows: T
    columns: T
    taps: T
    depth: T


class Tile(NamedTuple):
    """The shader's specialization constants, in order."""

    threads: int
    rows: int
    columns: int
    splits: int
    """How many parts of the workgroup share each sum."""
    unit: int
    """The rows of one invocation, or the side of a cooperative matrix."""
    subgroup: int = 0

    def workgroups(self, extents: Extents[int]) -> int:
        return extents.batch * -(-extents.rows // self.rows) * -(-extents.columns // self.columns)

    @property
    def shared_bytes(self) -> int:
        sums, staged = 4 * self.columns, 8 * STAGED_STRIDE if self.subgroup else 0
        return self.splits * self.rows * (sums + staged)
