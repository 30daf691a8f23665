"""Matrix products."""

import math

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.runtime.ops.operands import Number, cast, widen
from rushlight.runtime.ops.registry import operator


def wide_product(a: Array, b: Array) -> Array:
    """a @ b, not yet rounded to half precision."""
    a, b = widen(a), widen(b)
    if a.ndim > 2 and b.ndim == 2:
        # One large product is much faster than one for each matrix of the batch.
        rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        return np.asarray(rows @ b).reshape(*a.shape[:-1], b.shape[1])
    return np.asarray(a @ b)


@operator("matmul", "mm", "bmm")
def matmul(a: Array, b: Array) -> Array:
    return cast(wide_product(a, b), a.dtype)


@operator("linear")
def linear(x: Array, weight: Array, bias: Array | None = None) -> Array:
    product = wide_product(x, weight.T)
    return cast(product if bias is None else product + bias, x.dtype)


@operator("addmm")
def addmm(addend: Array, a: Array, b: Array, beta: Number = 1, alpha: Number = 1) -> Array:
    result = wide_product(a, b)
    if alpha != 1:
        result *= cast(alpha, result.dtype)
    if beta != 0:  # Otherwise even a NaN in the addend is ignored.
        result += cast(beta, result.dtype) * addend
    return cast(result, a.dtype)
