"""Pooling and interpolation over irregular windows, as a gather and a reduction."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

import torch
from torch import Tensor
from torch._decomp import decomposition_table as pytorch_decompositions

from rushlight.compiler.frontend.decompositions.idioms import aten, dense, widened
from rushlight.compiler.frontend.decompositions.registry import decomposes

_NEAREST, _BICUBIC = 1, 2
_BORDER, _REFLECTION = 1, 2


def _max_over_windows(x: Tensor, windows: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Takes, for each pooled dimension, the coordinates [..., position, tap] of its windows."""
    rank = len(windows)
    places = torch.zeros((), dtype=torch.int64)
    for axis, window in enumerate(windows):
        shape = [1] * (2 * rank)
        shape[axis], shape[rank + axis] = window.shape[-2:]
        places = places * x.shape[axis - rank] + window.reshape(*window.shape[:-2], *shape)
    places = places.flatten(-rank).expand(*x.shape[:-rank], *[-1] * (rank + 1))
    candidates = x.flatten(-rank).gather(-1, places.flatten(-rank - 1)).view(places.shape)
    values, taps = candidates.max(-1)
    return dense(values, x), dense(places.gather(-1, taps.unsqueeze(-1)).squeeze(-1), x)


@decomposes("adaptive_max_pool2d", "adaptive_max_pool3d")
def adaptive_max_pool(x: Tensor, output_size: list[int]) -> tuple[Tensor, Tensor]:
    windows = []
    for size, count in zip(x.shape[-len(output_size) :], output_size, strict=True):
        position = torch.arange(count).unsqueeze(1)
        first, last = position * size // count, ((position + 1) * size - 1) // count
        is_even = isinstance(size % count, int) and size % count == 0
        # A window that is shorter than the longest repeats its last element.
        taps = torch.arange(size // count + (0 if is_even else 2))
        windows.append(torch.minimum(first + taps, last))
    return _max_over_windows(x, windows)


@decomposes("fractional_max_pool2d", "fractional_max_pool3d")
def fractional_max_pool(
    x: Tensor, kernel_size: list[int], output_size: list[int], random_samples: Tensor
) -> tuple[Tensor, Tensor]:
    rank = len(output_size)
    samples = random_samples if x.dim() == rank + 2 else random_samples[0]
    samples = samples.flip(-1) if rank == 2 else samples  # In two dimensions, width comes first.
    windows = []
    for axis, (kernel, count) in enumerate(zip(kernel_size, output_size, strict=True)):
        room, sample = x.shape[axis - rank] - kernel, samples[..., axis, None]
        step, position = x.new_full((), room) / max(count - 1, 1), torch.arange(count)
        first = ((position + sample) * step).long() - (sample * step).long()
        first = torch.where(position == count - 1, room, first)
        windows.append(first.unsqueeze(-1) + torch.arange(kernel))
    return _max_over_windows(x, windows)


def _triangle(distance: Tensor) -> Tensor:
    return (1 - distance).clamp(min=0)


def _cubic(distance: Tensor) -> Tensor:
    """Keys' kernel with a = -1/2."""
    near = (1.5 * distance - 2.5) * distance * distance + 1
    far = ((-0.5 * distance + 2.5) * distance - 4) * distance + 2
    return torch.where(distance < 1, near, torch.where(distance < 2, far, 0))


def _antialiased(
    kernel: Callable[[Tensor], Tensor],
    radius: int,
    x: Tensor,
    output_size: list[int],
    align_corners: bool,
    scales_h: float | None = None,
    scales_w: float | None = None,
) -> object:
    if not x.is_floating_point():
        return NotImplemented  # Eager resizes bytes in fixed point.
    result = widened(x)
    for dim, count, zoom in ((3, output_size[1], scales_w), (2, output_size[0], scales_h)):
        size = x.shape[dim]
        if isinstance(size - count, int) and size == count:
            continue
        gaps = (size - 1, torch.sym_max(count - 1, 1)) if align_corners else (size, count)
        scale = result.new_full((), gaps[0]) / gaps[1]
        if align_corners:
            scale = scale * torch.sym_min(count - 1, 1)
        if zoom and not align_corners:
            scale, most_stretch = result.new_full((), 1 / zoom), math.ceil(1 / zoom)
        else:
            most_stretch = gaps[0] // gaps[1] + 1
        stretch = scale.clamp(min=1)
        center = scale * (torch.arange(count, dtype=result.dtype).unsqueeze(1) + 0.5)
        first = (center - radius * stretch + 0.5).long().clamp(min=0)
        last = (center + radius * stretch + 0.5).long().clamp(max=size) - 1
        taps = first + torch.arange(2 * radius * most_stretch + 1)
        weights = torch.where(taps <= last, kernel(((taps - center + 0.5) / stretch).abs()), 0)
        total = weights.sum(1, keepdim=True)
        weights = weights / torch.where(total == 0, 1, total)
        gathered = result.movedim(dim, -1)[..., torch.minimum(taps, last)]
        resized = (gathered * weights).sum(-1)
        if zoom and not align_corners and math.floor(zoom) == 1 and not isinstance(size, int):
            # Rounding may leave the axis as long as it was, and eager then copies it.
            copied = result.movedim(dim, -1)[..., torch.arange(count).clamp(max=size - 1)]
            resized = torch.where(torch.full((), count) == size, copied, resized)
        result = resized.movedim(-1, dim)
    return dense(result.to(x.dtype), x)


decomposes("_upsample_bilinear2d_aa")(partial(_antialiased, _triangle, 1))
decomposes("_upsample_bicubic2d_aa")(partial(_antialiased, _cubic, 2))


def _bilinear(overload: torch._ops.OpOverload, x: Tensor, *arguments: object) -> object:
    """Floats stay whole. Bytes take PyTorch's decomposition, which follows eager's fixed point."""
    if x.is_floating_point():
        return NotImplemented
    return pytorch_decompositions[overload](x, *arguments)


decomposes("upsample_bilinear2d")(partial(_bilinear, aten.upsample_bilinear2d.default))
decomposes("upsample_bilinear2d.vec")(partial(_bilinear, aten.upsample_bilinear2d.vec))


def _source_coordinate(unit: Tensor, size: int, padding_mode: int, align_corners: bool) -> Tensor:
    """From [-1, 1] to an index, not yet rounded."""
    if padding_mode == _REFLECTION:
        unit = 1 - ((unit + 1) % 4 - 2).abs()
    place = (unit + 1) / 2 * (size - 1) if align_corners else ((unit + 1) * size - 1) / 2
    return place.clamp(0, size - 1) if padding_mode in (_BORDER, _REFLECTION) else place


@decomposes("grid_sampler_2d", "grid_sampler_3d")
def grid_sampler(
    x: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> object:
    """Finds each point's neighbours once, and takes all channels of each together."""
    if interpolation_mode == _BICUBIC:
        bicubic = pytorch_decompositions[aten.grid_sampler_2d.default]
        return bicubic(x, grid, interpolation_mode, padding_mode, align_corners)
    sizes, points = x.shape[2:], widened(grid).flatten(1, -2).unsqueeze(2)
    pixels = x.flatten(2).transpose(1, 2)
    neighbours: list[list[tuple[Tensor, Tensor | int]]] = []
    for size, unit in zip(sizes, reversed(points.unbind(-1)), strict=True):
        place = _source_coordinate(unit, size, padding_mode, align_corners)
        if interpolation_mode == _NEAREST:
            neighbours.append([(place.round(), 1)])
        else:
            below = place.floor()
            neighbours.append([(below, below + 1 - place), (below + 1, place - below)])
    result = points.new_zeros(())
    for corner in product(*neighbours):
        flat, weight = torch.zeros((), dtype=torch.int64), points.new_ones(())
        inside = torch.ones((), dtype=torch.bool)
        for size, (coordinate, share) in zip(sizes, corner, strict=True):
            inside = inside & (coordinate >= 0) & (coordinate < size)
            flat, weight = flat * size + torch.where(inside, coordinate, 0).long(), weight * share
        values = pixels.gather(1, flat.expand(-1, -1, x.shape[1]))
        result = result + torch.where(inside, values * weight, 0)
    return dense(result.to(x.dtype).transpose(1, 2)).view(*x.shape[:2], *grid.shape[1:-1])
