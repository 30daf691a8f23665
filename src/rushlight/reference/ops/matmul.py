"""Matrix products."""

import math

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.deferred import Deferred, Rows, spans_of
from rushlight.format.dtypes import Array
from rushlight.reference.ops.operands import Number, cast, widen
from rushlight.reference.ops.registry import operator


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
def linear(x: Array, weight: Rows, bias: Array | None = None) -> Array:
    if isinstance(weight, Deferred):
        product = np.concatenate([wide_product(x, weight[n].T) for n in spans_of(weight)], -1)
    else:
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


@operator("rushlight::grouped_linear")
def grouped_linear(x: Array, weight: Rows, ends: Array) -> Array:
    """Each run of rows, up to its end, goes through its own share of the weight. The rest are 0."""
    outputs = weight.shape[0] // len(ends)
    result = np.zeros((len(x), outputs), x.dtype)
    start = 0
    for group, end in enumerate(ends.tolist()):
        if not start <= end <= len(x):
            raise ExecutionError(f"the offset {end} is out of order, or past the {len(x)} rows")
        if start < end:
            matrix = weight[group * outputs : (group + 1) * outputs]
            result[start:end] = wide_product(x[start:end], matrix.T)
        start = end
    return result
