"""Prepacked, fused and dynamically quantised layers, as the operators that they stand for."""

import math
from functools import partial
from typing import Any

import torch
from torch.nn import functional

from rushlight.mobile.ops import library, prepacked
from rushlight.mobile.ops.table import aten
from rushlight.reference.ops.registry import Implementation

_PREPACKED = ("linear", "conv2d", "conv2d_transpose")
_TORCH = library.Library[torch.Tensor](
    concatenate=torch.concatenate,
    embedding=torch.embedding,
    exp=torch.exp,
    float32=torch.Tensor.float,
    float64=torch.Tensor.double,
    gelu=functional.gelu,
    layer_norm=torch.layer_norm,
    linear=functional.linear,
    relu=functional.relu,
    softmax=functional.softmax,
    stack=torch.stack,
    tanh=torch.tanh,
    where=torch.ops.aten.where,
)


def _run(x: torch.Tensor, layer: Any) -> torch.Tensor:
    """The layer is a Prepacked that holds tensors in place of its arrays."""
    weight, bias = layer.weight, layer.bias
    if isinstance(layer, prepacked.PrepackedLinear):
        result = functional.linear(x, weight, bias)
    else:
        window = layer.stride, layer.padding, layer.dilation
        options = layer.transposed, layer.output_padding, layer.groups
        result = torch.convolution(x, weight, bias, *window, *options)
    if (layer.low, layer.high) == (-math.inf, math.inf):
        return result
    is_relu = (layer.low, layer.high) == (0, math.inf)
    return result.relu() if is_relu else result.clamp(layer.low, layer.high)


LAYERS: dict[str, Implementation] = {
    **{name: partial(layer, _TORCH) for name, layer in library.LAYERS.items()},
    **{f"prepacked::{kind}_clamp_run": _run for kind in _PREPACKED},
    **{name: aten(name) for name in map("prepacked::{}_clamp_prepack".format, _PREPACKED)},
}
