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


TILE_CONSTANTS = ("threads", "rows", "columns", "splits", "unit", "subgroup")
"""A product's specialization constants, in order. `rl_tile` in the core's gpu.h explains them."""
