"""torchvision's operators, written plainly, since it does not import beside a CPU-only torch."""

import math
from contextlib import contextmanager
from itertools import product

import torch


def nms(boxes, scores, threshold):
    kept, waiting = [], scores.argsort(descending=True, stable=True)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    while len(waiting):
        best, waiting = waiting[0], waiting[1:]
        kept.append(int(best))
        low = torch.maximum(boxes[best, :2], boxes[waiting, :2])
        shared = (torch.minimum(boxes[best, 2:], boxes[waiting, 2:]) - low).clamp(min=0).prod(1)
        overlap = shared / (areas[best] + areas[waiting] - shared)
        waiting = waiting[~(overlap.double() > threshold)]
    return torch.tensor(kept, dtype=torch.int64)


def _bilinear(image, y, x):
    """Zero outside the image."""
    total = image.new_zeros(len(image))
    for row, column in product(*((math.floor(v), math.floor(v) + 1) for v in (y, x))):
        if 0 <= row < image.shape[1] and 0 <= column < image.shape[2]:
            total += image[:, row, column] * (1 - abs(y - row)) * (1 - abs(x - column))
    return total


def _by_bin(x, rois, rows, columns, pool):
    result = x.new_zeros(len(rois), x.shape[1], rows, columns)
    for (k, (image, *box)), i, j in product(enumerate(rois.tolist()), range(rows), range(columns)):
        result[k, :, i, j] = pool(x[int(image)], (box[1], box[3], i, rows), (*box[::2], j, columns))
    return result


def _own_channels(result):
    count, _, rows, columns = result.shape
    own = result.view(count, result.shape[1] // (rows * columns), rows * columns, rows * columns)
    own = own.diagonal(dim1=2, dim2=3).unflatten(2, (rows, columns)).contiguous()
    return own, torch.zeros_like(own, dtype=torch.int32)


def roi_align(x, rois, scale, rows, columns, ratio, aligned):
    def points(low, high, part, parts):
        step = max((high - low) * scale, -math.inf if aligned else 1) / parts
        count = ratio if ratio > 0 else math.ceil(step)
        return [low * scale - aligned / 2 + (part + (i + 0.5) / count) * step for i in range(count)]

    def pool(image, *axes):
        places = list(product(*(points(*axis) for axis in axes)))
        height, width = image.shape[1:]
        return sum(
            _bilinear(image, min(max(y, 0), height - 1), min(max(x, 0), width - 1))
            for y, x in places
            if -1 <= y <= height and -1 <= x <= width
        ) / max(len(places), 1)

    return _by_bin(x, rois, rows, columns, pool)


def ps_roi_align(x, rois, scale, rows, columns, ratio):
    return _own_channels(roi_align(x, rois, scale, rows, columns, ratio, True))


def _pooled(x, rois, scale, rows, columns, reduce, has_last):
    def window(size, low, high, part, parts):
        low, high = (int(edge * scale + math.copysign(0.5, edge)) for edge in (low, high))
        step = max(high - low + has_last, 1) / parts
        bounds = math.floor(part * step), math.ceil((part + 1) * step)
        return slice(*(min(max(low + bound, 0), size - 1 + has_last) for bound in bounds))

    def pool(image, vertical, horizontal):
        patch = image[:, window(image.shape[1], *vertical), window(image.shape[2], *horizontal)]
        return reduce(patch, (1, 2)) if patch.numel() else 0

    return _by_bin(x, rois, rows, columns, pool)


def roi_pool(*arguments):
    result = _pooled(*arguments, torch.amax, has_last=True)
    return result, torch.zeros_like(result, dtype=torch.int32)


def ps_roi_pool(*arguments):
    return _own_channels(_pooled(*arguments, torch.mean, has_last=False))


def deform_conv2d(x, weight, offset, mask, bias, sy, sx, py, px, dy, dx, groups, parts, use_mask):
    taps, (rows, columns) = weight.shape[2:], offset.shape[2:]
    patches = x.new_zeros(len(x), parts, x.shape[1] // parts, rows, taps[0], columns, taps[1])
    for n, g, a, b, i, j in product(*map(range, (len(x), parts, *taps, rows, columns))):
        tap = (g * taps[0] + a) * taps[1] + b
        down, right = offset[n, 2 * tap : 2 * tap + 2, i, j].tolist()
        place = i * sy - py + a * dy + down, j * sx - px + b * dx + right
        share = mask[n, tap, i, j] if use_mask else 1
        patches[n, g, :, i, a, j, b] = _bilinear(x[n].chunk(parts)[g], *place) * share
    tiled = patches.view(*x.shape[:2], rows * taps[0], columns * taps[1])
    return torch.conv2d(tiled, weight, bias, stride=taps, groups=groups)


def _fake_nms(boxes, *_):
    """As torchvision's has it, which promises two boxes or more."""
    return boxes.new_empty(torch.library.get_ctx().create_unbacked_symint(), dtype=torch.int64)


def _fake_regions(x, rois, scale, rows, columns, *_):
    return x.new_empty(rois.shape[0], x.shape[1], rows, columns)


def _fake_pair(x, *arguments):
    return (result := _fake_regions(x, *arguments)), result.int()


def _fake_sensitive(x, rois, scale, rows, columns, *_):
    return _fake_pair(x[:, :: rows * columns], rois, scale, rows, columns)


def _fake_convolution(x, weight, offset, *_):
    return x.new_empty(x.shape[0], weight.shape[0], *offset.shape[2:])


_REGIONS = (
    "Tensor input, Tensor rois, float spatial_scale, SymInt pooled_height, SymInt pooled_width"
)
_GEOMETRY = "stride_h stride_w pad_h pad_w dilation_h dilation_w groups offset_groups"
_OPERATORS = {
    nms: (_fake_nms, "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor"),
    roi_align: (_fake_regions, f"({_REGIONS}, int sampling_ratio, bool aligned) -> Tensor"),
    roi_pool: (_fake_pair, f"({_REGIONS}) -> (Tensor, Tensor)"),
    ps_roi_align: (_fake_sensitive, f"({_REGIONS}, int sampling_ratio) -> (Tensor, Tensor)"),
    ps_roi_pool: (_fake_sensitive, f"({_REGIONS}) -> (Tensor, Tensor)"),
    deform_conv2d: (
        _fake_convolution,
        "(Tensor input, Tensor weight, Tensor offset, Tensor mask, Tensor bias, "
        f"SymInt {_GEOMETRY.replace(' ', ', SymInt ')}, bool use_mask) -> Tensor",
    ),
}


@contextmanager
def defined():
    """Those that this process does not have already."""
    with torch.library._scoped_library("torchvision", "FRAGMENT") as library:
        for function, (fake, schema) in _OPERATORS.items():
            if not hasattr(torch.ops.torchvision, name := function.__name__):
                library.define(name + schema)
                library.impl(name, function, "CPU")
                torch.library.register_fake(f"torchvision::{name}", fake, lib=library)
        yield
