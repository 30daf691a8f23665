"""PyTorch's fused and internal forms of ordinary layers."""

import math
from contextlib import suppress
from importlib import import_module
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from rushlight.compiler.frontend.decompositions.idioms import aten, dense, widened
from rushlight.compiler.frontend.decompositions.registry import decomposes

_KEY_PADDING_MASK = 1


@decomposes("_convolution")
def convolution(*arguments: object) -> object:
    """The last four arguments only choose among cuDNN's algorithms."""
    return aten.convolution(*arguments[:-4])


@decomposes("native_group_norm")
def group_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    batch: int,
    channels: int,
    plane: int,
    groups: int,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    grouped = widened(x).reshape(batch, groups, channels // groups * plane)
    variance, mean = torch.var_mean(grouped, 2, correction=0, keepdim=True)
    inverse_std = (variance + eps).rsqrt()
    result = ((grouped - mean) * inverse_std).reshape(batch, channels, plane)
    if weight is not None:
        result = result * weight.unsqueeze(1)
    if bias is not None:
        result = result + bias.unsqueeze(1)
    results = dense(result.reshape(x.shape), x), mean.squeeze(2), inverse_std.squeeze(2)
    return results[0].to(x.dtype), results[1].to(x.dtype), results[2].to(x.dtype)


# Newer releases define the next two operators when this module is first imported.
with suppress(ImportError):
    import_module("torch.nn.modules.linear_cross_entropy")


@decomposes("torch_nn::_linear_cross_entropy_batch_chunked")
def reduced_linear_cross_entropy(
    x: Tensor,
    weight: Tensor,
    target: Tensor,
    bias: Tensor | None,
    class_weight: Tensor | None,
    reduction: str,
    ignore_index: int,
    smoothing: float = 0.0,
    *chunking: object,
) -> tuple[Tensor, ...]:
    """The last three results are gradients."""
    logits = functional.linear(x, weight, bias)
    loss = functional.cross_entropy(
        logits, target, class_weight, None, ignore_index, None, reduction, smoothing
    )
    return loss, x.new_zeros(0), x.new_zeros(0), x.new_zeros(0)


@decomposes("torch_nn::_linear_cross_entropy_batch_chunked_no_reduction")
def linear_cross_entropy(*arguments: Any) -> Tensor:
    x, weight, target, bias, class_weight, ignore_index, *_ = arguments
    logits = functional.linear(x, weight, bias)
    return functional.cross_entropy(logits, target, class_weight, None, ignore_index, None, "none")


@decomposes("_native_multi_head_attention")
def multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor]:
    projections = zip((query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True)
    query, key, value = (
        functional.linear(*operands).unflatten(-1, (heads, -1)).transpose(1, 2)
        for operands in projections
    )
    scores = query @ key.transpose(-1, -2) / math.sqrt(embed_dim // heads)
    if mask is not None:
        if mask_type == _KEY_PADDING_MASK and mask.dim() == 2:
            mask = mask[:, None, None]
        scores = scores.masked_fill(mask.bool(), -math.inf)
    weights = scores.softmax(-1)
    result = functional.linear((weights @ value).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return result, result.new_zeros(0)
    return result, weights.mean(1) if average_attn_weights else weights


@decomposes("_transformer_encoder_layer_fwd")
def transformer_encoder_layer(
    x: Tensor,
    embed_dim: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    use_gelu: bool,
    norm_first: bool,
    eps: float,
    norm_weight_1: Tensor,
    norm_bias_1: Tensor,
    norm_weight_2: Tensor,
    norm_bias_2: Tensor,
    up_weight: Tensor,
    up_bias: Tensor,
    down_weight: Tensor,
    down_bias: Tensor,
    mask: Tensor | None = None,
    mask_type: int | None = None,
) -> Tensor:
    def attend(y: Tensor) -> Tensor:
        parameters = embed_dim, heads, qkv_weight, qkv_bias, out_weight, out_bias
        return multi_head_attention(y, y, y, *parameters, mask, False, False, mask_type)[0]

    def feed_forward(y: Tensor) -> Tensor:
        activate = functional.gelu if use_gelu else functional.relu
        hidden = activate(functional.linear(y, up_weight, up_bias))
        return functional.linear(hidden, down_weight, down_bias)

    for block, weight, bias in (
        (attend, norm_weight_1, norm_bias_1),
        (feed_forward, norm_weight_2, norm_bias_2),
    ):
        if norm_first:
            x = x + block(functional.layer_norm(x, [embed_dim], weight, bias, eps))
        else:
            x = functional.layer_norm(x + block(x), [embed_dim], weight, bias, eps)
    return x
