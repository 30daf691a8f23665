"""Upsampling of each kind, and sampling on a grid."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import INT64, Array
from rushlight.mobile.ops.table import operator
from rushlight.reference.ops.operands import Ints, cast, per_dimension, widen
from rushlight.reference.ops.pooling import adaptive_average_pool

Zooms = Sequence[float | None]


def _cubic_weight(distance: Array, slope: float = -0.75) -> Array:
    near = ((slope + 2) * distance - (slope + 3)) * distance * distance + 1
    return np.where(distance <= 1, near, (((distance - 5) * distance + 8) * distance - 4) * slope)


_FILTERS: dict[str, Callable[[Array], Array]] = {
    "antialiased linear": lambda distance: (1 - distance).clip(0),
    "antialiased cubic": lambda distance: _cubic_weight(distance, -0.5) * (distance < 2),
    "antialiased lanczos": lambda d: np.sinc(d) * np.sinc(d / 3) * (d < 3),
}


def _resize_axis(
    x: Array, dim: int, count: int, mode: str, aligned: bool, zoom: float | None
) -> Array:
    size, real = x.shape[dim], np.float32 if "nearest" in mode else x.dtype.type
    scale = real(1 / zoom) if zoom else real(size) / real(count)
    places = np.arange(count, dtype=real)
    if "nearest" in mode:
        chosen = (places + real(0.5 if mode == "nearest-exact" else 0)) * scale
        return np.asarray(x.take(np.minimum(chosen.astype(INT64), size - 1), dim))
    if mode != "cubic" and size == count:
        return x.copy()
    if mode in _FILTERS:
        step = (size - 1) / max(count - 1, 1) if aligned else float(scale)
        distances = np.abs(np.arange(size)[:, None] + 0.5 - (places + 0.5) * step) / max(step, 1)
        weights = _FILTERS[mode](distances)
        return np.moveaxis(
            np.moveaxis(x, dim, -1) @ cast(weights / weights.sum(0), x.dtype), -1, dim
        )
    if aligned:
        places *= real(size - 1) / real(max(count - 1, 1))
    else:
        places = np.maximum((places + 0.5) * scale - 0.5, 0 if mode == "linear" else -1)
    below = np.floor(places)
    total = np.zeros((), x.dtype)
    for offset in (0, 1) if mode == "linear" else (-1, 0, 1, 2):
        distance = np.abs(below + offset - places).reshape(-1, *[1] * (x.ndim - dim - 1))
        weight = 1 - distance if mode == "linear" else _cubic_weight(distance)
        total = total + weight * x.take((below.astype(INT64) + offset).clip(0, size - 1), dim)
    return total


def resize(mode: str, x: Array, size: Ints | None, aligned: bool, zooms: Zooms | None) -> Array:
    rank = x.ndim - 2
    if size is None:
        size = [math.floor(n * (z or 0)) for n, z in zip(x.shape[2:], zooms or (), strict=True)]
    counts, zooms = per_dimension(size, rank), [*(zooms or ()), *[None] * rank]
    if len(counts) != rank or min(counts) < 1:
        raise ExecutionError(f"a tensor of shape {x.shape} cannot be resized to {counts}")
    if x.dtype.kind != "f" and "nearest" not in mode:
        raise ExecutionError(f"{mode} resizing of {x.dtype} is not implemented. Resize floats")
    if mode == "area":
        return adaptive_average_pool(rank, x, counts)
    result = x if "nearest" in mode else widen(x)
    for axis in reversed(range(rank)):
        result = _resize_axis(result, 2 + axis, counts[axis], mode, aligned, zooms[axis])
    return cast(result, x.dtype)


def _register(name: str, mode: str, rank: int) -> None:
    def nearest(x: Array, size: Ints, *zooms: float | None) -> Array:
        return resize(mode, x, size, False, zooms)

    def weighted(x: Array, size: Ints, aligned: bool, *zooms: float | None) -> Array:
        return resize(mode, x, size, aligned, zooms)

    plain: Callable[..., Array] = nearest if "nearest" in mode else weighted
    plain.__annotations__["zooms"] = Annotated[float | None, *("depth", "height", "width")[-rank:]]
    operator(name)(plain)
    if "nearest" in mode:
        operator(f"{name}.vec")(lambda x, size, zooms: resize(mode, x, size, False, zooms))
    else:
        operator(f"{name}.vec")(partial(resize, mode))


for _rank, _prefix in enumerate(("", "bi", "tri"), start=1):
    _register(f"upsample_nearest{_rank}d", "nearest", _rank)
    _register(f"_upsample_nearest_exact{_rank}d", "nearest-exact", _rank)
    _register(f"upsample_{_prefix}linear{_rank}d", "linear", _rank)
_register("upsample_bicubic2d", "cubic", 2)
for _name in ("bilinear", "bicubic", "lanczos"):
    _register(f"_upsample_{_name}2d_aa", f"antialiased {_name.removeprefix('bi')}", 2)


@operator("__interpolate", "__interpolate.scale_list")
@operator("__interpolate.size_list", "__interpolate.size_list_scale_list")
def interpolate(
    x: Array,
    size: int | Ints | None = None,
    zoom: float | Sequence[float] | None = None,
    mode: str = "nearest",
    aligned: bool | None = None,
    recompute: bool | None = None,
    antialias: bool = False,
) -> Array:
    zooms = [zoom] * (x.ndim - 2) if isinstance(zoom, int | float) else zoom
    sizes: Ints | None = None if size is None else per_dimension(size, x.ndim - 2)
    if zooms and recompute is not False:
        sizes, zooms = [math.floor(n * z) for n, z in zip(x.shape[2:], zooms, strict=True)], None
    mode = "antialiased " * antialias + mode.removeprefix("bi").removeprefix("tri")
    return resize(mode, x, sizes, bool(aligned), zooms)


_BILINEAR, _NEAREST = 0, 1
_ZEROS, _BORDER, _REFLECTION = range(3)


def _pixel_places(grid: Array, size: int, padding: int, aligned: bool) -> Array:
    span, low = (size - 1, 0.0) if aligned else (size, -0.5)
    places = (grid + 1) / 2 * span + low
    if padding == _REFLECTION:
        places = span - np.abs((places - low) % max(2 * span, 1) - span) + low
    return np.asarray(places if padding == _ZEROS else places.clip(0, size - 1))


@operator("grid_sampler", "grid_sampler_2d")
def sample_grid(x: Array, grid: Array, mode: int, padding: int, aligned: bool) -> Array:
    if mode not in (_BILINEAR, _NEAREST):
        raise ExecutionError("bicubic sampling on a grid is not implemented")
    sizes = x.shape[2:]
    places = [_pixel_places(grid[..., -1 - i], n, padding, aligned) for i, n in enumerate(sizes)]
    images = np.arange(len(x)).reshape(-1, *[1] * len(sizes))
    total = np.zeros((*grid.shape[:-1], x.shape[1]), x.dtype)
    for corner in np.ndindex((2 - mode,) * len(sizes)):
        weight, subscript = np.ones(grid.shape[:-1], x.dtype), []
        for place, step, size in zip(places, corner, sizes, strict=True):
            at = np.rint(place) if mode == _NEAREST else np.floor(place) + step
            weight *= (at >= 0) * (at < size) * (1 if mode == _NEAREST else 1 - abs(at - place))
            subscript.append(at.astype(INT64).clip(0, size - 1))
        total += weight[..., None] * x[(images, slice(None), *subscript)]
    return np.moveaxis(total, -1, 1).copy()
