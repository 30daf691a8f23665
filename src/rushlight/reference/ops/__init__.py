"""The NumPy operators: the reference for every backend, and what runs where there are no steps."""

from rushlight.reference.ops import (  # noqa: F401 (importing a family registers it)
    activations,
    arithmetic,
    attention,
    checks,
    convolution,
    factories,
    fourier,
    gathering,
    linear_algebra,
    matmul,
    normalization,
    photographs,
    pooling,
    primitives,
    quantization,
    reductions,
    resampling,
    scattering,
    shapes,
    sorting,
    unary,
)
from rushlight.reference.ops.registry import OPERATORS

__all__ = ["OPERATORS"]
