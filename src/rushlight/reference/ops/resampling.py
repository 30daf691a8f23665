"""Resizing images."""

import numpy as np

from rushlight.format.dtypes import INT64, Array
from rushlight.reference.ops.operands import Ints, cast, widen
from rushlight.reference.ops.registry import operator


@operator("upsample_bilinear2d")
def upsample_bilinear(
    x: Array,
    output_size: Ints,
    align_corners: bool,
    scales_h: float | None = None,
    scales_w: float | None = None,
) -> Array:
    result = widen(x)
    for dim, count, zoom in ((-1, output_size[1], scales_w), (-2, output_size[0], scales_h)):
        size = x.shape[dim]
        place = _source_places(size, count, align_corners, zoom, result.dtype.type)
        below = np.minimum(place.astype(INT64), size - 1)
        share = np.clip(place - below.astype(place.dtype), 0, 1).reshape(-1, *[1] * (-dim - 1))
        above = below if size == count else np.minimum(below + 1, size - 1)
        result = result.take(below, dim) * (1 - share) + result.take(above, dim) * share
    return cast(result, x.dtype)


def _source_places(
    size: int, count: int, aligned: bool, zoom: float | None, real: type[np.floating]
) -> Array:
    places: Array = np.arange(count, dtype=real)
    if size == count:
        return places
    if aligned:
        return np.asarray(places * (real(size - 1) / real(max(count - 1, 1))))
    scale = real(1 / zoom) if zoom else real(size) / real(count)
    return np.asarray(np.maximum((places + 0.5) * scale - 0.5, 0))
