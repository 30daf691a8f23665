"""Convolution, normalisation and embedding layers under their TorchScript names."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import INT64, Array
from rushlight.format.windows import Axis
from rushlight.mobile.ops.forms import taking
from rushlight.mobile.ops.table import aten, operator
from rushlight.reference.ops import normalization
from rushlight.reference.ops.convolution import convolution
from rushlight.reference.ops.gathering import embedding
from rushlight.reference.ops.operands import DTypeArgument, Ints, cast, per_dimension, widen
from rushlight.reference.ops.promotion import as_dtype
from rushlight.reference.ops.shapes import constant_pad


@operator("convolution")
def convolve(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Ints = (1,),
    padding: Ints | str = (0,),
    dilation: Ints = (1,),
    transposed: bool = False,
    output_padding: Ints = (0,),
    groups: int = 1,
) -> Array:
    """Takes an image with or without a batch. No compiler has checked its shape."""
    if padding == "same":
        steps = zip(weight.shape[2:], per_dimension(dilation, weight.ndim - 2), strict=True)
        totals = [Axis(size, dilation=step).span - 1 for size, step in steps]
        x = constant_pad(x, [n for total in totals[::-1] for n in (total // 2, total - total // 2)])
    padding = (0,) if isinstance(padding, str) else padding
    channels = len(weight) if transposed else weight.shape[1] * groups
    fits = x.ndim in (weight.ndim - 1, weight.ndim) and x.shape[1 - weight.ndim] == channels
    if not fits or x.dtype != weight.dtype:
        raise ExecutionError(
            f"the layer takes {weight.dtype} with {channels} channels in {weight.ndim} "
            f"dimensions, not {x.dtype} of shape {x.shape}"
        )
    options = stride, padding, dilation, transposed, output_padding, groups
    if x.ndim < weight.ndim:
        return convolution(x[None], weight, bias, *options).squeeze(0)
    return convolution(x, weight, bias, *options)


_FIRST = "x weight bias stride padding"
_TRACED = f"{_FIRST} dilation transposed output_padding groups _benchmark _deterministic _cudnn"
operator("_convolution.deprecated")(taking(_TRACED, convolve))
operator("_convolution")(taking(f"{_TRACED} _allow_tf32", convolve))
for _name in ("conv1d", "conv2d", "conv3d"):
    operator(_name, f"{_name}.padding")(taking(f"{_FIRST} dilation groups", convolve))
operator("_convolution_mode")(aten("conv2d"))
operator("conv_transpose1d", "conv_transpose2d.input", "conv_transpose3d.input")(
    taking(f"{_FIRST} output_padding groups dilation", partial(convolve, transposed=True))
)


def _along(function: Callable[[Array, int, bool], Array]) -> Callable[..., Array]:
    def run(x: Array, dim: int, dtype: DTypeArgument = None) -> Array:
        return function(cast(x, as_dtype(dtype, x.dtype)), dim, False)

    return run


operator("softmax.int", "special_softmax")(_along(normalization.softmax))
operator("log_softmax.int", "special_log_softmax")(_along(normalization.log_softmax))


def _track(
    x: Array, dims: Ints, mean: Array | None, variance: Array | None, momentum: float
) -> None:
    """A model that was saved in training mode goes on updating its statistics."""
    if mean is None or variance is None:
        return
    for running, seen in ((mean, x.mean(tuple(dims))), (variance, x.var(tuple(dims), ddof=1))):
        running += momentum * (seen.reshape(-1, len(running)).mean(0) - running)


def _check_channels(x: Array, *vectors: Array | None) -> None:
    for vector in vectors:
        if vector is not None and x.shape[1:2] != (vector.size,):
            raise ExecutionError(
                f"the layer has {vector.size} channels, but the input is {x.shape}"
            )


@operator("batch_norm")
def batch_norm(
    x: Array,
    weight: Array | None,
    bias: Array | None,
    mean: Array | None,
    variance: Array | None,
    training: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Array:
    _check_channels(x, weight, mean)
    if training:
        _track(x, [0, *range(2, x.ndim)], mean, variance, momentum)
    return normalization.batch_norm(x, weight, bias, mean, variance, training, momentum, eps, False)


@operator("instance_norm")
def instance_norm(
    x: Array,
    weight: Array | None,
    bias: Array | None,
    mean: Array | None,
    variance: Array | None,
    use_input_stats: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Array:
    if not use_input_stats:
        return batch_norm(x, weight, bias, mean, variance, False, momentum, eps, False)
    _check_channels(x, weight, mean)
    _track(x, range(2, x.ndim), mean, variance, momentum)
    return normalization.group_norm(x, x.shape[1], weight, bias, eps)


@operator("norm_except_dim")
def norm_except(x: Array, power: int = 2, dim: int = 0) -> Array:
    others = None if dim == -1 else tuple(i for i in range(x.ndim) if i != dim % x.ndim)
    total = (np.abs(widen(x)) ** power).sum(others, keepdims=dim != -1)
    return cast(total ** (1 / power), x.dtype)


@operator("_weight_norm")
def weight_norm(direction: Array, length: Array, dim: int = 0) -> Array:
    return np.asarray(direction * (length / norm_except(direction, 2, dim)))


@operator("embedding_renorm_", "_no_grad_embedding_renorm_")
def limit_rows(weight: Array, indices: Array, max_norm: float, norm_type: float) -> Array:
    used = np.unique(indices)
    norms = np.linalg.norm(embedding(weight, used), norm_type, axis=1, keepdims=True)
    weight[used] *= np.where(norms > max_norm, max_norm / (norms + 1e-7), 1)
    return weight


@operator("embedding_bag.padding_idx")
def embedding_bag(
    weight: Array,
    indices: Array,
    offsets: Array,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: Array | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> tuple[Array, Array, Array, Array]:
    """Only gradients need the last three results, which are left empty."""
    rows = embedding(weight, indices)
    if per_sample_weights is not None:
        rows = rows * per_sample_weights[:, None]
    counts = indices != (-1 if padding_idx is None else padding_idx % len(weight))
    bounds = offsets.tolist() + ([] if include_last_offset else [len(indices)])
    result = np.zeros((len(bounds) - 1, weight.shape[1]), weight.dtype)
    for bag, (start, stop) in zip(result, pairwise(bounds), strict=True):
        if not 0 <= start <= stop <= len(indices):
            raise ExecutionError(f"the offsets must rise from 0 to at most {len(indices)}")
        if len(members := rows[start:stop][counts[start:stop]]):
            bag[...] = (members.sum, members.mean, members.max)[mode](0)
    return result, np.empty(0, INT64), np.empty(0, INT64), np.empty(0, INT64)


_BAG = "weight indices offsets _scale_grad mode _sparse per_sample_weights include_last_offset"
operator("embedding_bag")(taking(_BAG, embedding_bag))
