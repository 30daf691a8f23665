"""The product of Householder reflections, which the `orthogonal` parametrization makes."""

import torch
from torch import Tensor

from rushlight.compiler.frontend.decompositions.registry import decomposes


@decomposes("linalg_householder_product")
def householder_product(x: Tensor, strengths: Tensor) -> Tensor:
    """All at once, as I - V T V*, where T is triangular."""
    (rows, columns), count = x.shape[-2:], strengths.shape[-1]
    vectors = x.narrow(-1, 0, count).tril(-1) + torch.eye(rows, count, dtype=x.dtype)
    weighted = strengths.unsqueeze(-1) * vectors.mH
    shares: Tensor = torch.linalg.solve_triangular(
        weighted @ vectors, weighted.narrow(-1, 0, columns), upper=True, unitriangular=True
    )
    return torch.eye(rows, columns, dtype=x.dtype) - vectors @ shares
