"""The fused attention and encoder layers that scripted transformers call when they can."""

import math

import numpy as np

from rushlight.format.dtypes import Array, DType
from rushlight.mobile.ops.library import Library, layer
from rushlight.mobile.ops.table import operator
from rushlight.reference.ops.operands import Ints

_KEY_PADDING = 1


class Nested(np.ndarray[tuple[int, ...], DType]):
    """Sequences of several lengths, padded to one."""

    valid: Array


@layer("_native_multi_head_attention")
def multi_head_attention(
    xp: Library[Array],
    query: Array,
    key: Array,
    value: Array,
    width: int,
    heads: int,
    in_weight: Array,
    in_bias: Array,
    out_weight: Array,
    out_bias: Array,
    mask: Array | None = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Array, Array | None]:
    def project(x: Array, number: int) -> Array:
        rows = slice(number * width, (number + 1) * width)
        projected = xp.linear(x, in_weight[rows], in_bias[rows])
        return projected.reshape(*x.shape[:2], heads, width // heads).swapaxes(1, 2)

    scores = project(query, 0) @ project(key, 1).mT / math.sqrt(width // heads)
    if mask is not None:
        if mask.ndim == 2 and mask_type in (_KEY_PADDING, None):
            mask = mask[:, None, None]
        scores = xp.where(mask != 0, -math.inf, scores)
    weights = xp.softmax(scores, -1)
    mixed = (weights @ project(value, 2)).swapaxes(1, 2).reshape(query.shape)
    result = xp.linear(mixed, out_weight, out_bias)
    return result, (weights.mean(1) if average_weights else weights) if need_weights else None


@layer("_transformer_encoder_layer_fwd")
def encoder_layer(
    xp: Library[Array],
    x: Array,
    width: int,
    heads: int,
    in_weight: Array,
    in_bias: Array,
    out_weight: Array,
    out_bias: Array,
    use_gelu: bool,
    norm_first: bool,
    eps: float,
    scale_1: Array,
    shift_1: Array,
    scale_2: Array,
    shift_2: Array,
    weight_1: Array,
    bias_1: Array,
    weight_2: Array,
    bias_2: Array,
    mask: Array | None = None,
    mask_type: int | None = None,
) -> Array:
    valid = x.valid if isinstance(x, Nested) else None
    if valid is not None:
        x, mask, mask_type = np.asarray(x), ~valid, _KEY_PADDING

    def attend(x: Array) -> Array:
        projections = width, heads, in_weight, in_bias, out_weight, out_bias
        return multi_head_attention(xp, x, x, x, *projections, mask, False, False, mask_type)[0]

    def feed_forward(x: Array) -> Array:
        activate = xp.gelu if use_gelu else xp.relu
        return xp.linear(activate(xp.linear(x, weight_1, bias_1)), weight_2, bias_2)

    for block, scale, shift in ((attend, scale_1, shift_1), (feed_forward, scale_2, shift_2)):
        if norm_first:
            x = x + block(xp.layer_norm(x, [width], scale, shift, eps))
        else:
            x = xp.layer_norm(x + block(x), [width], scale, shift, eps)
    return x if valid is None else nest(x, valid)


operator("prim::is_nested")(lambda x: isinstance(x, Nested))


@operator("_nested_tensor_from_mask_left_aligned")
def is_left_aligned(x: Array, mask: Array) -> bool:
    return bool((mask[:, :-1] >= mask[:, 1:]).all())


@operator("_nested_tensor_from_mask")
def nest(x: Array, mask: Array, check: bool = True) -> Nested:
    nested = x.copy().view(Nested)
    nested.valid = mask
    return nested


@operator("to_padded_tensor")
def unnest(x: Nested, fill: float, size: Ints | None = None) -> Array:
    length = size[1] if size else x.valid.sum(1).max()
    return np.where(x.valid[..., None], np.asarray(x), fill)[:, :length]
