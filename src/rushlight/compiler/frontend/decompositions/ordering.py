"""Order statistics, searches and running sums of exponentials, in terms of sort and gather."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from rushlight.compiler.frontend.decompositions.idioms import dense, most_bits, positions, widened
from rushlight.compiler.frontend.decompositions.registry import decomposes


def _run_starts(x: Tensor, dim: int) -> Tensor:
    """Where an element differs from the one before it."""
    return (x != x.roll(1, dim)) | (positions(x, dim) == 0)


def _of_all(median_along: Callable[[Tensor, int], tuple[Tensor, Tensor]], x: Tensor) -> Tensor:
    if statically_known_true(x.numel() == 0):
        return torch.full((), math.nan).to(x.dtype)
    return median_along(x.flatten(), 0)[0]


decomposes("median")(partial(_of_all, torch.median))
decomposes("nanmedian")(partial(_of_all, torch.nanmedian))


@decomposes("mode")
def mode(x: Tensor, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    """The last of the first longest run, in each sorted row."""
    ordered, order = torch.atleast_1d(x).sort(dim=dim, stable=True)
    runs = _run_starts(ordered, dim).cumsum(dim) - 1
    lengths = torch.zeros_like(runs).scatter_add(dim, runs, torch.ones_like(runs))
    rank = lengths.cumsum(dim).gather(dim, lengths.argmax(dim, keepdim=True)) - 1
    value, index = ordered.gather(dim, rank), order.gather(dim, rank)
    return (value, index) if keepdim and x.dim() else (value.squeeze(dim), index.squeeze(dim))


def _distinct(x: Tensor, dim: int | None, sort: bool) -> tuple[Tensor, ...]:
    """The runs of equal slices (or elements), the run of each slice, and each run's length."""
    slices = x.flatten() if dim is None else x.movedim(dim, 0)
    rows = slices.unsqueeze(-1).flatten(1)
    order = torch.arange(rows.shape[0])
    if sort:
        if not isinstance(rows.shape[1], int):
            return NotImplemented
        for column in reversed(rows.unbind(1)):
            order = order[column[order].argsort(stable=True)]
    starts = _run_starts(rows[order], 0).any(1) | (torch.arange(rows.shape[0]) == 0)
    firsts = order.index_select(0, starts.nonzero().select(1, 0))
    runs = starts.cumsum(0) - 1
    lengths = torch.zeros_like(firsts).scatter_add(0, runs, torch.ones_like(runs))
    inverse = runs.scatter(0, order, runs)
    if dim is None:
        return slices.index_select(0, firsts), inverse.view(x.shape), lengths
    return x.index_select(dim, firsts), inverse, lengths


@decomposes("unique_consecutive")
def unique_consecutive(
    x: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> tuple[Tensor, ...]:
    return _distinct(x, dim, sort=False)


@decomposes("_unique2")
def unique(x: Tensor, *flags: bool) -> tuple[Tensor, ...]:
    return _distinct(x, None, sort=True)


@decomposes("unique_dim")
def unique_slices(x: Tensor, dim: int, *flags: bool) -> tuple[Tensor, ...]:
    return _distinct(x, dim, sort=True)


@decomposes("searchsorted.Tensor", "searchsorted.Scalar")
def searchsorted(
    boundaries: Tensor,
    values: Tensor | float,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Eager's binary search, step for step, so that NaN lands where it does there."""
    dtype = torch.result_type(boundaries, values)
    if not isinstance(values, Tensor):
        values = torch.scalar_tensor(values, dtype=dtype)
    if sorter is not None:
        boundaries = boundaries.gather(-1, sorter)
    keys = (values.flatten() if boundaries.dim() == 1 else values).to(dtype)
    size = boundaries.shape[-1]
    # A search that has finished may probe one place past the end.
    padded = torch.constant_pad_nd(boundaries.to(dtype), [0, 1])
    start = torch.zeros(keys.shape, dtype=torch.int64)
    end = start + size
    for _ in range(most_bits(size)):
        middle = torch.bitwise_right_shift(start + end, 1)
        probe = padded.gather(-1, middle)
        is_left = probe > keys if right or side == "right" else probe >= keys
        start = torch.where(is_left, start, torch.minimum(middle + 1, end))
        end = torch.where(is_left, middle, end)
    return start.view(values.shape).to(torch.int32 if out_int32 else torch.int64)


@decomposes("bucketize.Tensor", "bucketize.Scalar")
def bucketize(
    values: Tensor | float, boundaries: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    return searchsorted(boundaries, values, out_int32=out_int32, right=right)


def _doubling_distances(x: Tensor, dim: int) -> list[int]:
    """A scan combines each element with the one this far before it, for each distance in turn."""
    return [2**step for step in range(most_bits(x.shape[dim]))] if x.dim() else []


def _earlier(x: Tensor, dim: int, distance: int) -> Tensor:
    return x.index_select(dim, (torch.arange(x.shape[dim]) - distance).clamp(min=0))


@decomposes("logcumsumexp")
def logcumsumexp(x: Tensor, dim: int) -> object:
    if x.is_complex():
        return NotImplemented  # The order of the terms would move the phase by whole turns.
    total = widened(x)
    for distance in _doubling_distances(x, dim):
        combined = torch.logaddexp(total, _earlier(total, dim, distance))
        total = torch.where(positions(x, dim) >= distance, combined, total)
    return dense(total.to(x.dtype))
