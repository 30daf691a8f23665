"""torchvision's operators that sample a feature map at places given by data."""

from collections.abc import Callable
from itertools import product

import torch
from torch import Tensor
from torch._higher_order_ops.map import map_impl

from rushlight.compiler.frontend.decompositions.idioms import dense, indexed, size_from, widened
from rushlight.compiler.frontend.libraries.registry import implements

Pool = Callable[[Tensor, Tensor], list[Tensor]]
"""From the pixels and some regions, results by region, row, column and channel."""
Neighbours = list[tuple[Tensor, Tensor]]
"""Along one axis, the coordinate and the share of the two pixels round each point."""


@implements("torchvision", "roi_align")
def roi_align(
    x: Tensor, rois: Tensor, scale: float, rows: int, columns: int, ratio: int, aligned: bool
) -> Tensor:
    return _align(x, rois, scale, (rows, columns), ratio, aligned, is_sensitive=False)


@implements("torchvision", "ps_roi_align")
def position_sensitive_roi_align(
    x: Tensor, rois: Tensor, scale: float, rows: int, columns: int, ratio: int
) -> tuple[Tensor, Tensor]:
    result = _align(x, rois, scale, (rows, columns), ratio, aligned=True, is_sensitive=True)
    return result, _source_channels(result)


@implements("torchvision", "roi_pool")
def roi_pool(x: Tensor, rois: Tensor, scale: float, rows: int, columns: int) -> tuple[Tensor, ...]:
    def pool(pixels: Tensor, roi: Tensor) -> list[Tensor]:
        y, x, is_inside = _bins(pixels, roi, scale, (rows, columns), is_sensitive=False)
        values = _read(pixels, roi, y, x, is_sensitive=False)
        lowest = torch.finfo(torch.float32).min
        values = torch.where(is_inside & (values > lowest), values, lowest)
        largest, tap = values.flatten(3, 4).max(3)
        place = (y * pixels.shape[2] + x).flatten(3, 4).gather(3, tap)
        is_filled = is_inside.any(4).any(3)
        return [torch.where(is_filled, largest, 0), torch.where(largest > lowest, place, -1).int()]

    largest, place = _one_at_a_time(pool, _pixels(x), widened(rois))
    return _channels_first(largest).to(x.dtype), _channels_first(place)


@implements("torchvision", "ps_roi_pool")
def position_sensitive_roi_pool(
    x: Tensor, rois: Tensor, scale: float, rows: int, columns: int
) -> tuple[Tensor, Tensor]:
    def pool(pixels: Tensor, roi: Tensor) -> list[Tensor]:
        y, x, is_inside = _bins(pixels, roi, scale, (rows, columns), is_sensitive=True)
        values = torch.where(is_inside, _read(pixels, roi, y, x, is_sensitive=True), 0)
        return [values.sum((3, 4)) / is_inside.sum((3, 4)).clamp(min=1)]

    (mean,) = _one_at_a_time(pool, _pixels(x, (rows, columns)), widened(rois))
    result = _channels_first(mean).to(x.dtype)
    return result, _source_channels(result)


@implements("torchvision", "deform_conv2d")
def deformable_convolution(
    x: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, bias: Tensor, *geometry: int
) -> Tensor:
    """Samples each tap's input, and leaves the rest to a pointwise convolution."""
    *steps, groups, offset_groups, use_mask = geometry
    taps, outputs = weight.shape[2:], offset.shape[2:]
    shifts = widened(offset).unflatten(1, (offset_groups, *taps, 2))
    neighbours = []
    for axis, trailing in enumerate([(1,), ()]):
        stride, padding, dilation = steps[axis::2]
        tap = torch.arange(taps[axis]).view(-1, *trailing, 1, 1) * dilation
        position = torch.arange(outputs[axis]).view(-1, *trailing) * stride - padding
        place = tap + position + shifts.select(4, axis)
        neighbours.append([(place.floor(), 1 - place + place.floor())])
        neighbours[-1].append((place.floor() + 1, place - place.floor()))

    # By image, offset group, channel, tap row, tap column, row and column.
    planes = widened(x).unflatten(1, (offset_groups, -1))
    image, group, channel = (
        torch.arange(size).view(-1, *[1] * (6 - axis)) for axis, size in enumerate(planes.shape[:3])
    )
    sampled = planes.new_zeros(())
    for (row, row_share), (column, column_share) in product(*neighbours):
        is_inside = (row >= 0) & (row < x.shape[2]) & (column >= 0) & (column < x.shape[3])
        where = [torch.where(is_inside, each, 0).long().unsqueeze(2) for each in (row, column)]
        values = indexed(planes, [image, group, channel, *where])
        share = (row_share * column_share).unsqueeze(2)
        sampled = sampled + torch.where(is_inside.unsqueeze(2), values * share, 0)
    if use_mask:
        sampled = sampled * mask.unflatten(1, (offset_groups, 1, *taps))
    filters = weight.flatten(1).unsqueeze(2).unsqueeze(3)
    return torch.conv2d(sampled.flatten(1, 4).to(x.dtype), filters, bias, groups=groups)


def _align(
    x: Tensor,
    rois: Tensor,
    scale: float,
    bins: tuple[int, int],
    ratio: int,
    aligned: bool,
    is_sensitive: bool,
) -> Tensor:
    """The mean of `ratio` squared samples in each bin, or by default of about one for a pixel."""

    def pool(pixels: Tensor, rois: Tensor) -> list[Tensor]:
        neighbours, count = [], rois.new_ones(())
        for (low, high), parts, size in zip(_edges(rois), bins, pixels.shape[1:3], strict=True):
            low, high = low * scale - aligned / 2, high * scale - aligned / 2
            step = (high - low if aligned else (high - low).clamp(min=1)) / parts
            samples = step.new_full((), ratio) if ratio > 0 else step.ceil().view(())
            sample = torch.arange(ratio if ratio > 0 else _tap_count(samples))
            start = (low + torch.arange(parts) * step).unsqueeze(2)
            place = start + (sample + 0.5) * step.unsqueeze(2) / samples
            is_counted = (sample < samples) & (place >= -1) & (place <= size)
            neighbours.append(_neighbours(place, is_counted, size))
            count = count * samples
        total = pixels.new_zeros(())
        for corner in product(*neighbours):
            (y, y_share), (x, x_share) = _crossed(*corner)
            values = _read(pixels, rois, y, x, is_sensitive)
            total = total + (values * (y_share * x_share).unsqueeze(-1)).sum((3, 4))
        return [total / (count if is_sensitive else count.clamp(min=1))]

    operands = _pixels(x, bins if is_sensitive else None), widened(rois)
    (mean,) = pool(*operands) if ratio > 0 else _one_at_a_time(pool, *operands)
    return _channels_first(mean).to(x.dtype)


def _one_at_a_time(pool: Pool, pixels: Tensor, rois: Tensor) -> list[Tensor]:
    """Each region then costs by its own size, and not by the largest one's."""

    def pool_one(roi: Tensor, pixels: Tensor) -> list[Tensor]:
        return [result.squeeze(0) for result in pool(pixels, roi.unsqueeze(0))]

    # Torch cannot map over no rows, so there is a spare one.
    results = map_impl(pool_one, [torch.constant_pad_nd(rois, [0, 0, 0, 1])], [pixels])
    return [result.narrow(0, 0, rois.shape[0]) for result in results]


def _pixels(x: Tensor, bins: tuple[int, int] | None = None) -> Tensor:
    """Channels last. With `bins`, each bin has channels of its own, and indexes them first."""
    if bins is None:
        return dense(widened(x).permute(0, 2, 3, 1))
    return dense(widened(x).unflatten(1, (-1, *bins)).permute(0, 4, 5, 2, 3, 1))


def _read(pixels: Tensor, rois: Tensor, y: Tensor, x: Tensor, is_sensitive: bool) -> Tensor:
    """By region, row, column, tap row, tap column and channel."""
    indices = [rois.select(1, 0).long().view(-1, 1, 1, 1, 1), y, x]
    if is_sensitive:
        rows, columns = map(torch.arange, pixels.shape[3:5])
        indices += [rows.view(-1, 1, 1, 1), columns.view(-1, 1, 1)]
    return indexed(pixels, indices)


def _channels_first(result: Tensor) -> Tensor:
    return dense(result.permute(0, 3, 1, 2))


def _source_channels(result: Tensor) -> Tensor:
    channels = torch.arange(result.shape[1:].numel(), dtype=torch.int32)
    return dense(channels.view(result.shape[1:]).expand(result.shape))


def _edges(rois: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Top and bottom, then left and right, each as a column."""
    _, left, top, right, bottom = rois.split(1, 1)
    return [(top, bottom), (left, right)]


def _nearest(x: Tensor) -> Tensor:
    """Halves go away from zero."""
    return x.trunc() + (2 * (x - x.trunc())).trunc()


def _tap_count(wanted: Tensor) -> int:
    return size_from(wanted.nan_to_num(1, 1, 1).clamp(min=1).long(), least=1)


def _bins(
    pixels: Tensor, roi: Tensor, scale: float, bins: tuple[int, int], is_sensitive: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Each tap's row and column, and whether it lies in its bin."""
    windows = []
    for (low, high), parts, size in zip(_edges(roi), bins, pixels.shape[1:3], strict=True):
        low, high = _nearest(low * scale), _nearest(high * scale)
        span, limit = (high - low, size - 1) if is_sensitive else (high - low + 1, size)
        step = span.clamp(min=1) / parts
        bounds = (torch.arange(parts) * step).floor(), ((torch.arange(parts) + 1) * step).ceil()
        start, end = ((bound + low).clamp(0, limit).long().unsqueeze(2) for bound in bounds)
        place = start + torch.arange(_tap_count((end - start).amax()))
        windows.append((torch.where(place < end, place, 0), place < end))
    (y, has_y), (x, has_x) = _crossed(*windows)
    return y, x, (has_y & has_x).unsqueeze(-1)


def _neighbours(place: Tensor, is_counted: Tensor, size: int) -> Neighbours:
    place = torch.where(is_counted, place, 0).clamp(0, size - 1)
    below, beyond = place.long(), place - place.floor()
    return [(below, (1 - beyond) * is_counted), ((below + 1).clamp(max=size - 1), beyond)]


def _crossed(
    vertical: tuple[Tensor, ...], horizontal: tuple[Tensor, ...]
) -> tuple[list[Tensor], list[Tensor]]:
    """From region, bin and tap along each axis, to region, row, column, tap row and tap column."""
    return (
        [each.unsqueeze(2).unsqueeze(4) for each in vertical],
        [each.unsqueeze(1).unsqueeze(3) for each in horizontal],
    )
