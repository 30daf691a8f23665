"""Softmax and the normalisation layers."""

import math

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import FLOAT32, Array
from rushlight.reference.ops.operands import Ints, axes, cast, widen
from rushlight.reference.ops.reductions import mean_over, sum_over
from rushlight.reference.ops.registry import operator


def _below_peak(x: Array, dim: int) -> Array:
    return np.asarray(widen(x) - np.max(x, axes(x, dim), keepdims=True, initial=-np.inf))


@operator("_softmax")
def softmax(x: Array, dim: int, half_to_float: bool) -> Array:
    weights = np.exp(_below_peak(x, dim))
    weights /= sum_over(weights, [dim], keepdim=True)
    return cast(weights, FLOAT32 if half_to_float else x.dtype)


@operator("_log_softmax")
def log_softmax(x: Array, dim: int, half_to_float: bool) -> Array:
    shifted = _below_peak(x, dim)
    shifted -= np.log(sum_over(np.exp(shifted), [dim], keepdim=True))
    return cast(shifted, FLOAT32 if half_to_float else x.dtype)


def _unit_rms(x: Array, dims: Ints, eps: float) -> Array:
    return np.asarray(x / np.sqrt(mean_over(x * x, dims, keepdim=True) + eps))


def _standardized(x: Array, dims: Ints, eps: float) -> Array:
    return _unit_rms(widen(x) - mean_over(widen(x), dims, keepdim=True), dims, eps)


def _affine(fresh: Array, weight: Array | None, bias: Array | None) -> Array:
    if weight is not None:
        fresh *= weight
    if bias is not None:
        fresh += bias
    return fresh


def _per_channel(x: Array, values: Array | None) -> Array | None:
    return None if values is None else widen(values).reshape(values.size, *[1] * (x.ndim - 2))


@operator("layer_norm")
def layer_norm(
    x: Array,
    normalized_shape: Ints,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Array:
    if x.shape[-len(normalized_shape) :] != tuple(normalized_shape):
        raise ExecutionError(f"the input's shape {x.shape} must end in {tuple(normalized_shape)}")
    normalized = _standardized(x, range(-len(normalized_shape), 0), eps)
    return cast(_affine(normalized, weight, bias), x.dtype)


@operator("rms_norm")
def rms_norm(
    x: Array, normalized_shape: Ints, weight: Array | None = None, eps: float | None = None
) -> Array:
    wide = widen(x)
    eps = float(np.finfo(wide.dtype).eps) if eps is None else eps
    normalized = _unit_rms(wide, range(-len(normalized_shape), 0), eps)
    return cast(_affine(normalized, weight, None), x.dtype)


@operator("group_norm")
def group_norm(
    x: Array,
    num_groups: int,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
    cudnn_enabled: bool = True,
) -> Array:
    groups = x.reshape(len(x), num_groups, math.prod(x.shape[1:]) // num_groups)
    normalized = _standardized(groups, [2], eps).reshape(x.shape)
    return cast(_affine(normalized, _per_channel(x, weight), _per_channel(x, bias)), x.dtype)


@operator("batch_norm")
def batch_norm(
    x: Array,
    weight: Array | None,
    bias: Array | None,
    running_mean: Array | None,
    running_var: Array | None,
    training: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Array:
    mean, variance = _per_channel(x, running_mean), _per_channel(x, running_var)
    if training or mean is None or variance is None:
        normalized = _standardized(x, [0, *range(2, x.ndim)], eps)
    else:
        normalized = widen(x) - mean
        normalized /= np.sqrt(variance + eps)
    return cast(_affine(normalized, _per_channel(x, weight), _per_channel(x, bias)), x.dtype)
