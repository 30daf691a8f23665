"""Flat memory that kernels read and write."""

from dataclasses import dataclass
from enum import Enum, auto

from rushlight.compiler.ir.symbolic import Dim
from rushlight.format.dtypes import DType, real_type


class Home(Enum):
    INPUT = auto()
    OUTPUT = auto()
    WEIGHT = auto()
    TEMPORARY = auto()
    ACCUMULATOR = auto()
    """Not memory: the result that a template holds when it runs its epilogue."""


@dataclass(eq=False)
class Buffer:
    dtype: DType
    count: Dim
    home: Home = Home.TEMPORARY
    position: int = 0
    """Which input, output or weight it is."""
    slack: int = 0
    """Bytes past its end that must be safe to read."""
    allows_halves: bool = False
    """Of a weight, as its constant does."""

    @staticmethod
    def holding(
        dtype: DType, count: Dim, home: Home = Home.TEMPORARY, position: int = 0
    ) -> "Buffer":
        """For elements of any type. A complex one is a pair of reals."""
        parts = 2 if dtype.kind == "c" else 1
        return Buffer(real_type(dtype), count * parts, home, position)

    @property
    def nbytes(self) -> Dim:
        return self.count * self.dtype.itemsize + self.slack
