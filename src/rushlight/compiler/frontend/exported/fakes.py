"""What tracing has in place of a value: a tensor with no data, or a symbolic number."""

from typing import TypeAlias

import sympy
import torch

Symbolic: TypeAlias = torch.SymInt | torch.SymFloat | torch.SymBool
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def expr_of(number: object) -> sympy.Basic:
    """A number of torch's, symbolic or not, as SymPy holds it."""
    return number.node.expr if isinstance(number, SYMBOLIC) else sympy.sympify(number)
