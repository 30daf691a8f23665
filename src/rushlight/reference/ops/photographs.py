"""Resizing that gives Pillow's very bytes: its filters, its fixed point and its order of passes."""

from collections.abc import Callable

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import Array
from rushlight.reference.ops.registry import operator

RESIZE_BYTES = "rushlight::resize_bytes"

NEAREST, LANCZOS, BILINEAR, BICUBIC, BOX, HAMMING = range(6)
RADII = {LANCZOS: 3.0, BILINEAR: 1.0, BICUBIC: 2.0, BOX: 0.5, HAMMING: 1.0}
FRACTION_BITS = 22
ONE = 1 << FRACTION_BITS
NO_PIXELS = "an image must have pixels, before and after it is resized"

_KERNELS: dict[int, Callable[[Array], Array]] = {
    LANCZOS: lambda x: np.sinc(x) * np.sinc(x / 3),
    BILINEAR: lambda x: 1 - abs(x),
    BICUBIC: lambda x: np.where(
        (y := abs(x)) < 1, (1.5 * y - 2.5) * y * y + 1, (((y - 5) * y + 8) * y - 4) * -0.5
    ),
    BOX: lambda x: ((x > -0.5) & (x <= 0.5)).astype(x.dtype),
    HAMMING: lambda x: np.sinc(x) * (0.54 + 0.46 * np.cos(x * np.pi)),
}


@operator(RESIZE_BYTES)
def resize_bytes(
    pixels: Array, resized: Array, corner: Array, window: list[int], kernel: int, turns: bool
) -> Array:
    """A window on the resized (row, column, channel) bytes. Beyond them it is black.

    `resized` and `corner` are float64 (row, column). Each pass rounds, so their order shows:
    it begins across, unless it `turns` and the rows lose over twice what the columns do.
    """
    if 0 in pixels.shape[:2] or not (resized >= 1).all():
        raise ExecutionError(NO_PIXELS)
    lost_rows, lost_columns = pixels.shape[:2] - resized
    for axis in (0, 1) if turns and lost_rows > 2 * max(lost_columns, 0) else (1, 0):
        lines, places = np.moveaxis(pixels, axis, 0), corner[axis] + np.arange(window[axis])
        inside = places.clip(0, resized[axis] - 1)
        sources, weights = _taps(len(lines), resized[axis], inside, kernel)
        fixed = (weights * ONE + 0.5 * np.sign(weights)).astype(np.int32) * (places == inside)
        total = np.full((len(places), *lines.shape[1:]), ONE // 2, np.int32)
        for source, weight in zip(sources, fixed, strict=True):
            total += lines[source] * weight[:, None, None]
        pixels = np.moveaxis((total >> FRACTION_BITS).clip(0, 255).astype(np.uint8), 0, axis)
    return np.ascontiguousarray(pixels)


def _taps(size: int, resized: float, places: Array, kernel: int) -> tuple[Array, Array]:
    """The pixels that each place is made from, and their weights. Both are (tap, place)."""
    step = size / resized
    if kernel == NEAREST:  # Pillow adds up its steps, and their rounding breaks ties
        centres = np.cumsum([step / 2, *[step] * (int(resized) - 1)])[places.astype(int)]
        return centres.astype(int)[None], np.ones((1, len(places)))
    stretch, centres = max(step, 1), (places + 0.5) * step
    reach = RADII[kernel] * stretch
    first, end = (np.floor(centres + side + 0.5).clip(0, size) for side in (-reach, reach))
    sources = first + np.arange((end - first).max(initial=0))[:, None]
    weights = _KERNELS[kernel]((sources - centres + 0.5) * (1 / stretch)) * (sources < end)
    return sources.clip(max=size - 1).astype(int), weights / weights.sum(0)
