"""Every operator as an index function, by family."""

from rushlight.compiler.loops.ops import (  # noqa: F401  (importing a family registers it)
    calls,
    convolution,
    factories,
    fourier,
    gathering,
    linear_algebra,
    matmul,
    normalization,
    photographs,
    pointwise,
    pooling,
    quantization,
    reductions,
    resampling,
    scattering,
    sorting,
    views,
)
from rushlight.compiler.loops.ops.registry import INDEX_FUNCTIONS, POINTWISE

__all__ = ["INDEX_FUNCTIONS", "POINTWISE"]
