"""The operators that convert_pt2e leaves in a model, as float arithmetic on its integers.

Each rounds where eager does, since a last bit can decide which integer a value becomes.
"""

from functools import partial
from typing import TypeAlias

import torch
from torch import Tensor

from rushlight.compiler.frontend.decompositions.idioms import along, widened
from rushlight.compiler.frontend.libraries.registry import implements

Number: TypeAlias = Tensor | float

_implements = partial(implements, "quantized_decomposed")


def _per_tensor(name: str) -> list[str]:
    return [f"{name}_per_tensor{overload}" for overload in ("", ".tensor", ".tensor2")]


def _single(number: Number) -> Number:
    return number.float().reshape(()) if isinstance(number, Tensor) else number


@_implements(*_per_tensor("quantize"))
def quantize(
    x: Tensor, scale: Number, zero: Number, low: Number, high: Number, dtype: torch.dtype
) -> Tensor:
    steps = (widened(x) * (1.0 / _single(scale))).round() + _single(zero)
    return steps.clamp(_single(low), _single(high)).to(dtype)  # type: ignore[arg-type]


@_implements(*_per_tensor("dequantize"))
def dequantize(
    x: Tensor, scale: Number, zero: Number, *_: object, out_dtype: torch.dtype | None = None
) -> Tensor:
    return (x.to(out_dtype or torch.float32) - _single(zero)) * _single(scale)


@_implements("quantize_per_channel")
def quantize_channels(
    x: Tensor, scales: Tensor, zeros: Tensor, axis: int, low: int, high: int, dtype: torch.dtype
) -> Tensor:
    steps = (widened(x) * (1.0 / along(scales, x, axis))).round() + along(zeros, x, axis)
    return steps.clamp(low, high).to(dtype)


@_implements("dequantize_per_channel")
def dequantize_channels(
    x: Tensor,
    scales: Tensor,
    zeros: Tensor | None,
    axis: int,
    *_: object,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    zeros = None if zeros is None else along(zeros, x, axis)
    return _real(x, along(scales, x, axis), zeros, out_dtype or torch.float32)


@_implements("fake_quant_per_channel")
def round_channels(
    x: Tensor, scales: Tensor, zeros: Tensor, axis: int, low: int, high: int
) -> Tensor:
    steps = quantize_channels(x, scales.float(), zeros.int(), axis, low, high, x.dtype)
    return dequantize_channels(steps, scales.float(), zeros.int(), axis)


@_implements("quantize_per_token")
def quantize_rows(
    x: Tensor, scales: Tensor, zeros: Tensor, low: int, high: int, dtype: torch.dtype
) -> Tensor:
    return (x * (1.0 / scales) + zeros).round().clamp(low, high).to(dtype)


@_implements("dequantize_per_token")
def dequantize_rows(
    x: Tensor,
    scales: Tensor,
    zeros: Tensor,
    low: int,
    high: int,
    dtype: torch.dtype,
    out_dtype: torch.dtype = torch.float32,
) -> Tensor:
    return _real(x, scales, zeros, out_dtype)


@_implements("quantize_per_channel_group")
def quantize_groups(
    x: Tensor, scales: Tensor, zeros: Tensor, low: int, high: int, dtype: torch.dtype, size: int
) -> Tensor:
    groups = x.reshape(scales.numel(), -1)
    steps = quantize_rows(groups, scales.reshape(-1, 1), zeros.reshape(-1, 1), low, high, dtype)
    return steps.reshape(x.shape)


@_implements("dequantize_per_channel_group")
def dequantize_groups(
    x: Tensor,
    scales: Tensor,
    zeros: Tensor | None,
    low: int,
    high: int,
    dtype: torch.dtype,
    size: int,
    out_dtype: torch.dtype,
) -> Tensor:
    groups, zeros = x.reshape(scales.numel(), -1), None if zeros is None else zeros.reshape(-1, 1)
    return _real(groups, scales.reshape(-1, 1), zeros, out_dtype).reshape(x.shape)


def _real(steps: Tensor, scales: Tensor, zeros: Tensor | None, dtype: torch.dtype) -> Tensor:
    if zeros is not None and zeros.itemsize > 2 >= steps.itemsize and not zeros.is_floating_point():
        zeros = zeros.float()  # as exact, and quicker
    return ((steps if zeros is None else steps - zeros) * scales).to(dtype)


@_implements("choose_qparams.tensor")
def choose_parameters(
    x: Tensor, low: int, high: int, eps: float, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    least, most = x.amin().clamp(max=0).view(1), x.amax().clamp(min=0).view(1)
    scale = ((most - least) / (high - low)).float().clamp(min=eps)
    return scale.double(), (low - (least / scale).round()).clamp(low, high).long()


@_implements("choose_qparams_symmetric.tensor")
def choose_symmetric_parameters(
    x: Tensor, low: int, high: int, eps: float, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    scale = (x.abs().amax().view(1) / ((high - low) / 2)).float().clamp(min=eps)
    return scale.double(), torch.full((1,), 128 if dtype == torch.uint8 else 0)


@_implements("choose_qparams_per_token")
def choose_symmetric_row_parameters(x: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    most = x.abs().amax(-1, keepdim=True)
    scales = (most.float() if x.dtype == torch.float16 else most).clamp(min=1e-5) / 127
    return scales, torch.zeros_like(scales)


@_implements("choose_qparams_per_token_asymmetric")
def choose_row_parameters(x: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    low, high = -128, 127
    least, most = x.amin(-1, keepdim=True).clamp(max=0), x.amax(-1, keepdim=True).clamp(min=0)
    scales = ((most - least) / (high - low)).clamp(min=torch.finfo(torch.float32).eps)
    least, most = least / scales, most / scales
    zeros = torch.where((low + least) + (high + most) > 0, low - least, high - most)
    return scales.double(), zeros.clamp(low, high).round().long()


@_implements("convert_element_type.no_fuse")
def convert(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x.to(dtype, copy=True)
