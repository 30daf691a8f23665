"""Scaled dot-product attention."""

import math

import numpy as np

from rushlight.format.dtypes import BOOL, Array
from rushlight.reference.ops.activations import dropout
from rushlight.reference.ops.matmul import wide_product
from rushlight.reference.ops.operands import cast
from rushlight.reference.ops.registry import operator


@operator("scaled_dot_product_attention")
def attention(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Array:
    if enable_gqa:
        key, value = (np.repeat(x, query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scores = wide_product(query, key.mT)
    scores *= 1 / math.sqrt(max(query.shape[-1], 1)) if scale is None else scale
    if is_causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=BOOL), scores, -np.inf)
    if mask is not None:
        bias = np.where(mask, 0.0, -np.inf) if mask.dtype == BOOL else mask
        scores = scores + cast(bias, scores.dtype)
    weights = _softmax_or_zeros(scores)
    if dropout_p:
        weights = dropout(weights, dropout_p, train=True)
    return cast(wide_product(weights, value), query.dtype)


def _softmax_or_zeros(scores: Array) -> Array:
    """Overwrites the scores. A row that is wholly masked attends to nothing."""
    peak = scores.max(-1, keepdims=True, initial=-np.inf)
    masked = peak == -np.inf
    scores -= np.where(masked, 0, peak)
    np.exp(scores, out=scores)
    scores /= np.where(masked, 1, scores.sum(-1, keepdims=True))
    return scores
