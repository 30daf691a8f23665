"""What quantisation-aware training leaves in a model: floats rounded to a grid of integers."""

import torch
from torch import Tensor

from rushlight.compiler.frontend.decompositions.idioms import along, tensor_of, widened
from rushlight.compiler.frontend.decompositions.registry import decomposes

_LEAST_SCALE = 6.1e-5


def _on_grid(x: Tensor, scale: Tensor, zero: Tensor, low: int, high: int) -> tuple[Tensor, Tensor]:
    """The second result, of what was not clipped, serves only the backward pass."""
    scaled = widened(x) * (1.0 / scale.float())
    steps = (scaled + zero).round() if zero.is_floating_point() else scaled.round() + zero
    clipped = torch.where(steps >= low, steps.clamp(max=high), low)  # NaN becomes the least
    return ((clipped - zero) * scale.float()).to(x.dtype), clipped == steps


@decomposes("fake_quantize_per_tensor_affine_cachemask")
def per_tensor(
    x: Tensor, scale: Tensor | float, zero: Tensor | int, low: int, high: int
) -> tuple[Tensor, Tensor]:
    scale, zero = tensor_of(scale, torch.float32), tensor_of(zero, torch.int32)
    return _on_grid(x, scale.reshape(()), zero.reshape(()), low, high)


@decomposes("_fake_quantize_per_tensor_affine_cachemask_tensor_qparams")
def per_tensor_if_enabled(
    x: Tensor, scale: Tensor, zero: Tensor, is_enabled: Tensor, low: int, high: int
) -> tuple[Tensor, Tensor]:
    rounded, is_inside = per_tensor(x, scale, zero, low, high)
    is_off = is_enabled.reshape(()) == 0
    return torch.where(is_off, x, rounded), is_inside | is_off


@decomposes("fake_quantize_per_channel_affine_cachemask")
def per_channel(
    x: Tensor, scales: Tensor, zeros: Tensor, axis: int, low: int, high: int
) -> tuple[Tensor, Tensor]:
    return _on_grid(x, along(scales, x, axis), along(zeros, x, axis), low, high)


@decomposes("fake_quantize_per_tensor_affine", "fake_quantize_per_tensor_affine.tensor_qparams")
def rounded_per_tensor(
    input: Tensor, scale: Tensor | float, zero_point: Tensor | int, quant_min: int, quant_max: int
) -> Tensor:
    return per_tensor(input, scale, zero_point, quant_min, quant_max)[0]


@decomposes("fake_quantize_per_channel_affine")
def rounded_per_channel(
    input: Tensor, scale: Tensor, zero_point: Tensor, axis: int, quant_min: int, quant_max: int
) -> Tensor:
    return per_channel(input, scale, zero_point, axis, quant_min, quant_max)[0]


@decomposes("_fake_quantize_learnable_per_tensor_affine")
def learnt_per_tensor(
    x: Tensor, scale: Tensor, zero: Tensor, low: int, high: int, grad_factor: float = 1.0
) -> Tensor:
    return per_tensor(x, scale, zero.round().clamp(low, high), low, high)[0]


@decomposes("_fake_quantize_learnable_per_channel_affine")
def learnt_per_channel(
    x: Tensor, scales: Tensor, zeros: Tensor, axis: int, low: int, high: int, grad_factor: float = 1
) -> Tensor:
    return per_channel(x, scales, zeros.round().clamp(low, high).int(), axis, low, high)[0]


@decomposes("_fused_moving_avg_obs_fq_helper_functional")
def observed(
    x: Tensor,
    observes: Tensor,
    rounds: Tensor,
    least: Tensor,
    most: Tensor,
    scale: Tensor,
    zero: Tensor,
    rate: float,
    low: int,
    high: int,
    axis: int,
    is_per_channel: bool = False,
    is_symmetric: bool = False,
) -> tuple[Tensor, ...]:
    """Moves the range towards x's, and rounds x to it. Also gives the new state."""
    observes, rounds = observes.reshape(()) != 0, rounds.reshape(()) != 0
    moved = moved_range(x, least, most, rate, axis if is_per_channel else None)
    least, most = torch.where(observes, moved[0], least), torch.where(observes, moved[1], most)
    chosen = _grid_for_range(least, most, low, high, is_symmetric)
    scale, zero = (
        torch.where(rounds, new.view(old.shape).to(old.dtype), old)
        for new, old in zip(chosen, (scale, zero), strict=True)
    )
    rounded, is_inside = _on_grids(x, scale, zero, low, high, axis if is_per_channel else None)
    return torch.where(rounds, rounded, x), is_inside | ~rounds, least, most, scale, zero


def unobserved(
    is_rounded: bool,
    x: Tensor,
    observes: Tensor,
    rounds: Tensor,
    least: Tensor,
    most: Tensor,
    scale: Tensor,
    zero: Tensor,
    rate: float,
    low: int,
    high: int,
    axis: int,
    is_per_channel: bool = False,
    is_symmetric: bool = False,
) -> Tensor:
    """The same where it is known not to observe, and so has no state."""
    if not is_rounded:
        return x.clone()
    scale, zero = _grid_for_range(least, most, low, high, is_symmetric)
    return _on_grids(x, scale, zero, low, high, axis if is_per_channel else None)[0]


def _on_grids(
    x: Tensor, scale: Tensor, zero: Tensor, low: int, high: int, axis: int | None
) -> tuple[Tensor, Tensor]:
    if axis is None:
        return per_tensor(x, scale, zero, low, high)
    return per_channel(x, scale, zero, axis, low, high)


def moved_range(
    x: Tensor, least: Tensor, most: Tensor, rate: float | None, axis: int | None
) -> list[Tensor]:
    """An observer's range after it sees x: a moving average, or with no `rate` the widest yet."""
    rows = x.reshape(1, -1) if axis is None else x.movedim(axis, 0).reshape(x.shape[axis], -1)
    ends = []
    for old, seen, widest in (
        (least, rows.amin(1), torch.minimum),
        (most, rows.amax(1), torch.maximum),
    ):
        new = seen.view(old.shape).to(old.dtype)
        moved = widest(old, new) if rate is None else old + rate * (new - old)
        ends.append(torch.where(old.isinf(), new, moved))
    return ends


def _grid_for_range(
    least: Tensor, most: Tensor, low: int, high: int, is_symmetric: bool
) -> tuple[Tensor, Tensor]:
    """The scale and zero point that the fused observer chooses."""
    is_centred = (least < 0) & (most > 0) & is_symmetric
    if is_symmetric:
        below, above = -((high - low) // 2 + 1), (high - low) // 2
        step = torch.maximum((least / below).abs(), (most / above).abs())
        least = torch.where(is_centred, step * below, least)
        most = torch.where(is_centred, step * above, most)
    least, most = least.clamp(max=0).double(), most.clamp(min=0).double()
    scale = ((most - least) / (high - low)).float()
    is_degenerate = (1 / scale).isinf()
    scale = torch.where(is_degenerate, 0.1, scale).double()
    # Widening the range to the least scale leaves the zero point where it was.
    is_low_nearer = abs(low) - least / scale < abs(high) + most / scale
    zero = torch.where(is_low_nearer, low - least / scale, high - most / scale)
    zero = torch.where(is_centred, (low + high) / 2, zero)
    return scale.clamp(min=_LEAST_SCALE).float(), zero.clamp(low, high).round().int()
