"""Interpolation by a factor that is not whole.

Where rounding leaves an axis as long as it was, eager copies it and forgets the factor. PyTorch's
decompositions do not. With dynamic sizes, that is decided in each call.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch._decomp.decompositions import upsample_compute_output_size

from rushlight.compiler.frontend.decompositions.idioms import aten, dense, widened
from rushlight.compiler.frontend.decompositions.registry import decomposes, overloads

_SMALL_IMAGE = 128
_FEW_CHANNELS = 3


def _is_fractional(zooms: list[float] | None) -> bool:
    return any(isinstance(zoom, float) and not zoom.is_integer() for zoom in zooms or ())


def _nearest(
    is_exact: bool,
    usual: Callable[..., Tensor],
    x: Tensor,
    sizes: list[int] | None,
    zooms: list[float] | None,
) -> Tensor:
    if zooms is None or not _is_fractional(zooms):
        return usual(x, sizes, zooms)
    counts = upsample_compute_output_size(x.shape, sizes, zooms)
    real = torch.float64 if x.dtype == torch.float64 else torch.float32
    indices = []
    for axis, (size, count, zoom) in enumerate(zip(x.shape[2:], counts, zooms, strict=True)):
        position = torch.arange(count)
        place = (position.to(real) + (0.5 if is_exact else 0)) * (1 / zoom)
        index = place.float().long().clamp(max=size - 1)
        for times in () if is_exact else (1, 2):
            is_multiple = torch.full((), count) == times * size
            index = torch.where(is_multiple & _has_shortcuts(x, counts), position // times, index)
        indices.append(index.view(-1, *[1] * (len(counts) - 1 - axis)))
    return dense(aten._unsafe_index(x, [None, None, *indices]), x)


def _has_shortcuts(x: Tensor, counts: list[int]) -> Tensor:
    """Eager has two kernels, and only one of them looks for an unchanged or a doubled size."""
    is_interleaved = torch._prims_common.suggest_memory_format(x) != torch.contiguous_format
    by_layout = (torch.full((), x.shape[1]) > _FEW_CHANNELS) & is_interleaved
    return by_layout | ((torch.full((), sum(counts)) <= _SMALL_IMAGE) & (len(counts) == 2))


def _linear(
    usual: Callable[..., Tensor],
    x: Tensor,
    sizes: list[int] | None,
    aligned: bool,
    zooms: list[float] | None,
) -> Tensor:
    if zooms is None or aligned or not (_is_fractional(zooms) and x.is_floating_point()):
        return usual(x, sizes, aligned, zooms)
    counts = upsample_compute_output_size(x.shape, sizes, zooms)
    result = widened(x)
    for dim, (count, zoom) in reversed(list(enumerate(zip(counts, zooms, strict=True), 2))):
        size, position = x.shape[dim], torch.arange(count, dtype=result.dtype)
        is_same = torch.full((), count) == size
        place = torch.where(is_same, position, ((position + 0.5) * (1 / zoom) - 0.5).clamp(min=0))
        below = place.long().clamp(max=size - 1)
        above = torch.where(is_same, below, (below + 1).clamp(max=size - 1))
        share = (place - below).clamp(0, 1).view(-1, *[1] * (x.dim() - 1 - dim))
        low, high = result.index_select(dim, below), result.index_select(dim, above)
        result = low * (1 - share) + high * share
    return dense(result.to(x.dtype), x)


def _pytorchs(name: str) -> Callable[..., Tensor]:
    """Taken now, since a decomposition replaces the operator's own kernel while it runs."""
    return next(overloads(name)).py_kernels[torch._C.DispatchKey.CompositeImplicitAutograd]


for _rank in (1, 2, 3):
    for _name in (f"upsample_nearest{_rank}d.vec", f"_upsample_nearest_exact{_rank}d.vec"):
        decomposes(_name)(partial(_nearest, "exact" in _name, _pytorchs(_name)))
for _name in ("upsample_linear1d.vec", "upsample_trilinear3d.vec"):
    decomposes(_name)(partial(_linear, _pytorchs(_name)))
