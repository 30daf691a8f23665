"""Prepacked and dynamically quantised layers, as the operators that they stand for."""

import math
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch.nn import functional

from rushlight.mobile.ops import attention, prepacked, quantized
from rushlight.mobile.ops.recurrence import run_sequence


def _run(x: torch.Tensor, layer: Any) -> torch.Tensor:
    if isinstance(layer, prepacked.PrepackedLinear):
        result = functional.linear(x, layer.weight, layer.bias)
    else:
        window = layer.stride, layer.padding, layer.dilation
        options = layer.transposed, layer.output_padding, layer.groups
        result = torch.convolution(x, layer.weight, layer.bias, *window, *options)
    if (layer.low, layer.high) == (-math.inf, math.inf):
        return result
    is_relu = (layer.low, layer.high) == (0, math.inf)
    return result.relu() if is_relu else result.clamp(layer.low, layer.high)


def _recurrent(kind: str, x: Any, first: Any, cells: Any, _: bool, *options: Any) -> Any:
    return run_sequence(torch, kind, x, first, [cell.on(torch) for cell in cells], options)


def _dequantize(x: Any) -> torch.Tensor:
    if isinstance(x, quantized.QuantizedTensor):
        values, scale, zero_point = (part.float() for part in vars(x).values())
        return (values - zero_point) * scale
    return x.float()


_TORCH = SimpleNamespace(
    **{
        name: getattr(functional, name, None) or getattr(torch, name)
        for name in vars(attention.NUMPY)
    }
)

LAYERS: dict[str, Callable[..., Any]] = {
    "prepacked::linear_clamp_prepack": prepacked.prepack_linear,
    "prepacked::conv2d_clamp_prepack": prepacked.prepack_convolution,
    "prepacked::conv2d_transpose_clamp_prepack": prepacked.prepack_transposed_convolution,
    **{f"prepacked::{kind}_clamp_run": _run for kind in ("linear", "conv2d", "conv2d_transpose")},
    **{f"aten::quantized_{kind}.input": partial(_recurrent, kind) for kind in ("lstm", "gru")},
    **dict.fromkeys(
        ("quantized::embedding_byte", "quantized::embedding_4bit"),
        lambda table, indices, *_: functional.embedding(indices, table.weight),
    ),
    "aten::_native_multi_head_attention": partial(attention.multi_head_attention, _TORCH),
    "aten::_transformer_encoder_layer_fwd": partial(attention.encoder_layer, _TORCH),
    "aten::dequantize.self": _dequantize,
    **quantized.linear_operators(torch),
}
