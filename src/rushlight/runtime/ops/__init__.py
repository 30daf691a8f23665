"""The NumPy operators: the reference for every backend, and the fallback for all of them."""

from rushlight.runtime.ops import (  # noqa: F401 (importing a family registers it)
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
    pooling,
    primitives,
    reductions,
    resampling,
    scattering,
    shapes,
    sorting,
    unary,
)
from rushlight.runtime.ops.registry import OPERATORS

__all__ = ["OPERATORS"]
