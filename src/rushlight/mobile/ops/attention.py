"""The fused attention and encoder layers that scripted transformers call when they can.

`layers` is NUMPY, or torch's own functions when a file is being migrated.
"""

import math
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.mobile.ops.table import operator, primitive
from rushlight.reference.ops import activations, matmul, normalization
from rushlight.reference.ops.operands import Ints

_KEY_PADDING = 1
NUMPY = SimpleNamespace(
    gelu=activations.gelu,
    layer_norm=normalization.layer_norm,
    linear=matmul.linear,
    relu=activations.relu,
    softmax=lambda x, dim: normalization.softmax(x, dim, False),
    where=np.where,
)


class Nested(np.ndarray[Any, Any]):
    """Sequences of several lengths, padded to one."""

    valid: Array


def multi_head_attention(
    layers: Any,
    query: Any,
    key: Any,
    value: Any,
    width: int,
    heads: int,
    in_weight: Any,
    in_bias: Any,
    out_weight: Any,
    out_bias: Any,
    mask: Any = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Any, Any]:
    def project(x: Any, number: int) -> Any:
        rows = slice(number * width, (number + 1) * width)
        projected = layers.linear(x, in_weight[rows], in_bias[rows])
        return projected.reshape(*x.shape[:2], heads, width // heads).swapaxes(1, 2)

    scores = project(query, 0) @ project(key, 1).mT / math.sqrt(width // heads)
    if mask is not None:
        if mask.ndim == 2 and mask_type in (_KEY_PADDING, None):
            mask = mask[:, None, None]
        scores = layers.where(mask != 0, -math.inf, scores)
    weights = layers.softmax(scores, -1)
    mixed = (weights @ project(value, 2)).swapaxes(1, 2).reshape(query.shape)
    result = layers.linear(mixed, out_weight, out_bias)
    return result, (weights.mean(1) if average_weights else weights) if need_weights else None


def encoder_layer(
    layers: Any,
    x: Any,
    width: int,
    heads: int,
    *rest: Annotated[
        Any,
        *("in_weight", "in_bias", "out_weight", "out_bias", "use_gelu", "norm_first", "eps"),
        *("norm_weight_1", "norm_bias_1", "norm_weight_2", "norm_bias_2"),
        *("weight_1", "bias_1", "weight_2", "bias_2", "mask", "mask_type"),
    ],
) -> Any:
    if isinstance(x, Nested):
        masked = *rest[:15], ~x.valid, _KEY_PADDING
        return nest(encoder_layer(layers, np.asarray(x), width, heads, *masked), x.valid)
    use_gelu, norm_first, eps = rest[4:7]
    mask, mask_type, *_ = *rest[15:], None, None

    def attend(x: Any) -> Any:
        options: Any = *rest[:4], mask, False, False, mask_type
        return multi_head_attention(layers, x, x, x, width, heads, *options)[0]

    def feed_forward(x: Any) -> Any:
        activate = layers.gelu if use_gelu else layers.relu
        return layers.linear(activate(layers.linear(x, *rest[11:13])), *rest[13:15])

    for block, (weight, bias) in ((attend, rest[7:9]), (feed_forward, rest[9:11])):
        if norm_first:
            x = x + block(layers.layer_norm(x, [width], weight, bias, eps))
        else:
            x = layers.layer_norm(x + block(x), [width], weight, bias, eps)
    return x


operator("_native_multi_head_attention")(partial(multi_head_attention, NUMPY))
operator("_transformer_encoder_layer_fwd")(partial(encoder_layer, NUMPY))
primitive("prim::is_nested")(lambda x: isinstance(x, Nested))


@primitive("_nested_tensor_from_mask_left_aligned")
def is_left_aligned(x: Array, mask: Array) -> bool:
    return bool((mask[:, :-1] >= mask[:, 1:]).all())


@primitive("_nested_tensor_from_mask")
def nest(x: Array, mask: Array, check: bool = True) -> Nested:
    nested = x.copy().view(Nested)
    nested.valid = mask
    return nested


@primitive("to_padded_tensor")
def unnest(x: Nested, fill: float, size: Ints | None = None) -> Array:
    length = size[1] if size else x.valid.sum(1).max()
    return np.where(x.valid[..., None], np.asarray(x), fill)[:, :length]
