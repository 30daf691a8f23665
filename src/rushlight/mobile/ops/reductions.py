"""Reductions, orderings and products under their TorchScript names."""

import math
from collections.abc import Sequence

import numpy as np

from rushlight.format.dtypes import BOOL, INT64, UINT8, Array
from rushlight.mobile.ops.forms import in_place_forms, synonyms
from rushlight.mobile.ops.table import aten, operator
from rushlight.reference.ops import matmul, reductions, sorting
from rushlight.reference.ops.arithmetic import add, subtract
from rushlight.reference.ops.operands import DTypeArgument, Ints, Number, axes, cast, widen
from rushlight.reference.ops.promotion import as_dtype
from rushlight.reference.ops.reductions import sum_over, variance

operator("sum")(lambda x, dtype=None: sum_over(x, None, False, dtype))
operator("max")(lambda x: aten("amax")(x))
operator("min")(lambda x: aten("amin")(x))
operator("count_nonzero", "count_nonzero.dim_IntList")(lambda x, dim=None: sum_over(x != 0, dim))
operator("equal")(lambda a, b: bool(np.array_equal(a, b)))
operator("allclose")(
    lambda a, b, rtol=1e-5, atol=1e-8, equal_nan=False: np.allclose(a, b, rtol, atol, equal_nan)
)
operator("argsort")(lambda x, dim=-1, descending=False: sorting.sort(x, dim, descending)[1])


@operator("all.dim")
def all_over(x: Array, dim: int | None, keepdim: bool = False) -> Array:
    return cast(np.all(x, axes(x, dim), keepdims=keepdim), UINT8 if x.dtype == UINT8 else BOOL)


operator("all")(lambda x: all_over(x, None))


def _register_spread(name: str, power: float) -> None:
    def corrected(
        x: Array, dims: Ints | None = None, correction: Number | None = None, keepdim: bool = False
    ) -> Array:
        return np.asarray(variance(x, dims, correction, keepdim) ** power)

    def over(x: Array, dims: Ints | None, unbiased: bool = True, keepdim: bool = False) -> Array:
        return corrected(x, dims, int(unbiased), keepdim)

    def with_mean(
        x: Array, dims: Ints | None, unbiased: bool = True, keepdim: bool = False
    ) -> tuple[Array, Array]:
        return over(x, dims, unbiased, keepdim), reductions.mean_over(x, dims, keepdim)

    operator(name)(lambda x, unbiased=True: over(x, None, unbiased))
    operator(f"{name}.dim")(over)
    operator(f"{name}.correction")(corrected)
    operator(f"{name}_mean.dim")(with_mean)


_register_spread("var", 1)
_register_spread("std", 0.5)


@operator("logsumexp")
def log_sum_exp(x: Array, dims: Ints, keepdim: bool = False) -> Array:
    x = x if x.dtype.kind == "f" else cast(x, as_dtype(None))
    peak = np.max(x, axes(x, dims), keepdims=True, initial=-np.inf)
    peak = np.where(np.isinf(peak), 0, peak)
    total = np.log(sum_over(np.exp(x - peak), dims, True)) + peak
    return np.asarray(total if keepdim else total.squeeze(axes(x, dims)))


@operator("linalg_vector_norm")
def vector_norm(
    x: Array,
    order: Number | None = 2,
    dims: Ints | None = None,
    keepdim: bool = False,
    dtype: DTypeArgument = None,
) -> Array:
    sizes = np.abs(cast(x, as_dtype(dtype, x.dtype)))
    order = 2 if order is None else order
    if math.isinf(order):
        return np.asarray(aten("amax" if order > 0 else "amin")(sizes, dims or (), keepdim))
    if order == 0:
        return sum_over(sizes != 0, dims, keepdim, sizes.dtype)
    return cast(sum_over(widen(sizes) ** order, dims, keepdim) ** (1 / order), sizes.dtype)


operator("norm.Scalar")(lambda x, order=2: vector_norm(x, order))
operator("norm.ScalarOpt_dim")(lambda x, p, dims, keepdim=False: vector_norm(x, p, dims, keepdim))
operator("norm.ScalarOpt_dim_dtype")(vector_norm)
operator("frobenius_norm.dim")(lambda x, dims, keepdim=False: vector_norm(x, 2, dims, keepdim))


@operator("cosine_similarity")
def cosine_similarity(a: Array, b: Array, dim: int = 1, eps: float = 1e-8) -> Array:
    a, b = (x / vector_norm(x, 2, [dim], True).clip(eps) for x in np.broadcast_arrays(a, b))
    return sum_over(a * b, [dim])


@operator("pairwise_distance")
def distance(a: Array, b: Array, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> Array:
    return vector_norm(add(subtract(a, b), eps), p, [-1], keepdim)


@operator("cdist")
def distances(a: Array, b: Array, p: float = 2.0, compute_mode: int | None = None) -> Array:
    return vector_norm(a[..., :, None, :] - b[..., None, :, :], p, [-1])


@operator("bucketize.Tensor")
def bucketize(x: Array, bounds: Array, out_int32: bool = False, right: bool = False) -> Array:
    found = np.searchsorted(bounds, x, "right" if right else "left")
    return cast(found, np.dtype("int32") if out_int32 else INT64)


synonyms({"dot": "matmul", "mv": "matmul", "baddbmm": "addmm", "addmv": "addmm"})
in_place_forms("addmm", "baddbmm", "cumsum")
operator("outer", "ger")(lambda a, b: aten("mul.Tensor")(a[:, None], b))


@operator("einsum")
def einsum(equation: str, tensors: Sequence[Array], path: object = None) -> Array:
    result = np.einsum(equation, *tensors, optimize=len(tensors) > 1)
    # What is no view of a lone operand is a sum of it, and PyTorch sums integers in int64.
    if len(tensors) == 1 and result.base is None and result.dtype.kind in "biu":
        result = np.einsum(equation, *tensors, dtype=INT64)
    return np.array(result, order="C")


@operator("tensordot")
def tensordot(a: Array, b: Array, of_a: Ints, of_b: Ints) -> Array:
    """A dimension of 1 broadcasts against its partner."""
    for i, j in zip(of_a, of_b, strict=True):
        a = a.repeat(b.shape[j], i) if a.shape[i] == 1 else a
        b = b.repeat(a.shape[i], j) if b.shape[j] == 1 else b
    return np.tensordot(a, b, (of_a, of_b))


@operator("bilinear")
def bilinear(a: Array, b: Array, weight: Array, bias: Array | None = None) -> Array:
    outer = (a[..., :, None] * b[..., None, :]).reshape(*a.shape[:-1], weight[0].size)
    return matmul.linear(outer, weight.reshape(len(weight), -1), bias)
