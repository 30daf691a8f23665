import math
from functools import partial

import torch
from torch.nn import functional as F

from rushlight.compiler.frontend.libraries.photographs import RESAMPLINGS, resize_bytes
from tests.operators.table import FLOATS, case, for_dtypes, indices, values


def _images_and_filters(dtype):
    return values(2, 6, 7, 9, dtype=dtype), values(18, 6, 3, 3, dtype=dtype) / 4


@for_dtypes(FLOATS, _images_and_filters)
def convolutions(x, weight):
    bias = weight[:, 0, 0, 0]
    return [
        *(F.conv2d(x, weight, bias, padding=1), F.conv2d(x, weight[..., :1, :1], stride=2)),
        F.conv2d(x, weight[..., :2], bias, stride=(2, 1), padding=(0, 4), dilation=(2, 3)),
        *(F.conv2d(x, weight[:, :2], groups=3), F.conv2d(x, weight[:6, :1], None, 2, 1, groups=6)),
        *(
            F.conv2d(x, weight[:, :1], bias, groups=6),
            F.conv2d(x[0], weight[..., 1:], padding="same"),
        ),
        F.conv_transpose2d(x, weight[:6], bias[:6], (2, 3), padding=1, output_padding=(1, 2)),
        F.conv_transpose2d(x, weight[:6, :2], groups=2, dilation=2),
        F.conv2d(x[:0], weight),
    ]


@case(values(2, 4, 5, 6, 11), values(4, 4, 2, 3, 3) / 4)
def convolutions_in_one_and_three_dimensions(x, weight):
    line, taps, bias = x[:, :, 0, 0], weight[:, :, 0, 0], weight[0, :, 0, 0, 0]
    return [
        *(F.conv1d(line, taps, bias, 2, 3, 2), F.conv1d(line, taps[:, :1], groups=4)),
        *(
            F.conv3d(x, weight, bias, (1, 2, 3), 1),
            F.conv3d(x, weight[:, :2], dilation=2, groups=2),
        ),
        *(F.conv_transpose1d(line, taps, bias, 3, 2, 1), F.conv_transpose3d(x, weight, stride=2)),
    ]


@for_dtypes(FLOATS, lambda dtype: [values(1, 4, 7, 9, dtype=dtype) - 3])
def pooling(x):
    return [
        *(F.max_pool2d(x, 2, ceil_mode=True), F.max_pool2d(x, 3, 2, 1, return_indices=True)),
        F.max_pool2d(x[0], (2, 3), (3, 1), (1, 0), (1, 2), ceil_mode=True, return_indices=True),
        *(F.avg_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 3, 2, 1, count_include_pad=False)),
        *(F.avg_pool2d(x, 4, 3, 1, ceil_mode=True), F.avg_pool2d(x, 2, divisor_override=3)),
        *(F.adaptive_avg_pool2d(x, size) for size in (1, (3, 4), (9, 11))),
        F.adaptive_max_pool2d(x, (3, 4), return_indices=True),
    ]


@case(values(2, 3, 5, 6, 7), values(2, 3, 3).sigmoid())
def pooling_in_one_and_three_dimensions(x, samples):
    line = x[:, :, 0, 0]
    return [
        *(F.max_pool1d(line, 3, 2, 1), F.avg_pool1d(line, 2, ceil_mode=True)),
        *(F.adaptive_avg_pool1d(line, 3), F.adaptive_max_pool1d(line, 4, return_indices=True)),
        *(F.max_pool3d(x, 2, 2, 1, return_indices=True), F.avg_pool3d(x, 3, 2, 1, True, False)),
        *(F.adaptive_avg_pool3d(x, (2, 4, 3)), F.adaptive_max_pool3d(x, (2, 3, 9), True)),
        F.fractional_max_pool3d(x, 2, (2, 3, 4), return_indices=True, _random_samples=samples),
    ]


@case(
    torch.tensor([[[1, math.nan, 2, 2], [math.nan, 0, 2, 2], [-math.inf] * 4, [-math.inf] * 4]]),
    values(1, 2, 4, 5, dtype=torch.int8),
)
def max_pooling_of_ties_and_nan(x, whole):
    return [F.max_pool2d(y, 2, padding=p, return_indices=True) for y in (x, whole) for p in (0, 1)]


@case(values(2, 3, 8, 10), values(4, 3, 3, 3), resized=(values(3, 3, 13, 17), values(4, 3, 3, 3)))
def windows_of_any_size(x, weight):
    return [
        *(F.conv2d(x, weight, stride=2), F.max_pool2d(x, 3, 2), F.avg_pool2d(x, 3, 2, 1)),
        *(F.adaptive_avg_pool2d(x, 3), F.adaptive_max_pool2d(x, 3), F.unfold(x, 2, 2, 1)),
        *(F.interpolate(x, scale_factor=2), F.interpolate(x, (5, 7), mode="bilinear")),
        F.interpolate(x, (3, 4), mode="bilinear", antialias=True),
    ]


@for_dtypes(FLOATS, lambda dtype: [values(2, 19, 5, 7, dtype=dtype)])
def bilinear_resizing(x):
    resize = partial(F.interpolate, mode="bilinear")
    return [
        *(resize(x, size) for size in ((1, 1), (5, 20), (3, 2))),
        *(resize(x, size, align_corners=True) for size in ((1, 9), (13, 7))),
        *(resize(x, scale_factor=zoom) for zoom in (2, 1.1, (0.5, 2.7))),
        resize(x.permute(0, 3, 1, 2).exp(), scale_factor=3),
    ]


@case(values(1, 2, 5, 7))
def interpolation(x):
    return [
        *(F.interpolate(x, (8, 3), mode=mode) for mode in ("nearest", "nearest-exact", "bicubic")),
        F.interpolate(x, scale_factor=1.7, mode="bilinear", align_corners=True),
        F.interpolate(x, scale_factor=0.6, mode="bicubic", antialias=True),
        *(F.interpolate(x[0], 9, mode="linear"), F.interpolate(x[None], 3, mode="trilinear")),
        F.fold(F.unfold(x, 2), (5, 7), 2),
    ]


@case(values(2, 2, 3, 4, 5), values(2, 2, 3, 3, 3))
def grid_sampling(x, grid):
    plane, points = x[:, :, 0], grid[:, 0, ..., :2]
    return [
        F.grid_sample(plane, points, "bilinear", "zeros", False),
        F.grid_sample(plane, points, "nearest", "reflection", True),
        F.grid_sample(x, grid, "bilinear", "reflection", False),
        F.grid_sample(x, grid, "nearest", "zeros", True),
    ]


def _photograph(height, width):
    return indices(256, height, width, 3).to(torch.uint8)


@case(
    _photograph(9, 23),
    torch.tensor([[7.0, 8.0], [-1.0, 2.0]], dtype=torch.float64),
    resized=(_photograph(40, 3), torch.tensor([[7.0, 8.0], [2.0, -1.0]], dtype=torch.float64)),
)
def photographs(pixels, placing):
    return [resize_bytes(pixels, *placing, [6, 5], kernel, kernel < 4) for kernel in RESAMPLINGS]
