"""Python numbers that are known only at run time, and what else a traced call may give.

An int is always a Dim. A float or a bool stays a formula over Dims for as long as that is exact,
and is otherwise computed in a tensor with no dimensions.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from rushlight.compiler.ir.graph import Value
from rushlight.compiler.ir.symbolic import Dim, to_size
from rushlight.format.sizes import Formula

SIGNS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<="}


@dataclass(frozen=True)
class Ratio:
    """A float that is the quotient of two ints."""

    numerator: Dim
    denominator: Dim


@dataclass(frozen=True)
class Comparison:
    """A bool. Its `op` is "eq", "ne", "lt" or "le"."""

    op: str
    left: Dim
    right: Dim

    @property
    def formula(self) -> Formula:
        return Formula(SIGNS[self.op], (to_size(self.left), to_size(self.right)))

    def __str__(self) -> str:
        return f"{self.left} {SIGNS[self.op]} {self.right}"


@dataclass(frozen=True)
class Computed:
    """A float64 or a bool, held in a tensor."""

    tensor: Value


Number: TypeAlias = Dim | float | bool | Ratio | Comparison | Computed
Imported: TypeAlias = Value | Number | None
"""What stands for one input or result of a traced call."""
Results: TypeAlias = "Imported | Sequence[Results]"
