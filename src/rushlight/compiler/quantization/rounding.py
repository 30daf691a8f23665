"""Rounds some rows of a weight to steps, and chooses their scales.

`importance` is the mean square of what each column multiplies.
"""

from typing import NamedTuple

import numpy as np

from rushlight.compiler.quantization.carrying import Carrier
from rushlight.format.dtypes import FLOAT16, FLOAT32, Array
from rushlight.format.packing import HALF_WEIGHTS_NORM, ROUNDING_NORM, pack_unsigned
from rushlight.reference.ops.quantization import half_norms, in_blocks

# A group's extreme is tried at each of these steps. Beyond 8 it is clipped.
_EXTREME_STEPS = (-8.0, -7.0, -7.5, -8.5, -9.0, 7.0, 7.5)


class Rounded(NamedTuple):
    words: Array
    scales: Array
    error: float
    """A sum of squares, weighted by importance."""
    size: float
    """The same sum of the rows themselves."""


def _scales_of(rows: Array) -> Array:
    return np.asarray(np.maximum(np.abs(rows).max(1, keepdims=True), 1e-30) / np.float32(127))


def cost_of_bounding(rows: Array) -> Array:
    """How much coarser each row's steps must be, for the norms of its half blocks."""
    norms = half_norms(in_blocks(rows / _scales_of(rows))).max(1, keepdims=True)
    return np.asarray(np.maximum(norms / (HALF_WEIGHTS_NORM - ROUNDING_NORM), 1))


def to_int8(rows: Array, importance: Array) -> Rounded:
    scales = _scales_of(rows)
    return _in_bytes(rows, in_blocks(np.rint(rows / scales)), scales, importance)


def to_bounded_int8(rows: Array, importance: Array, carrier: Carrier) -> Rounded:
    """The scales leave room for rounding to the nearest step. A row that needs more gets that."""
    scales = _scales_of(rows) * cost_of_bounding(rows)
    steps = carrier.round(exact := in_blocks(rows / scales))
    is_beyond = half_norms(steps).max(1) > HALF_WEIGHTS_NORM
    steps[is_beyond] = np.rint(exact[is_beyond])
    return _in_bytes(rows, steps, scales, importance)


def _in_bytes(rows: Array, blocks: Array, scales: Array, importance: Array) -> Rounded:
    steps = blocks.reshape(len(rows), -1)
    words, lost = pack_unsigned(steps, 8), steps[:, : rows.shape[1]] * scales - rows
    error, size = (np.einsum("rk,rk->k", x, x) @ importance for x in (lost, rows))
    return Rounded(words, scales, float(error), float(size))


def to_int4(rows: Array, importance: Array) -> Rounded:
    """Each group has the scale of least weighted error, which may be negative."""
    # With a group's elements outermost, each of NumPy's inner loops runs along all the groups.
    groups = np.ascontiguousarray(np.moveaxis(in_blocks(rows), -1, 0))
    weights = np.broadcast_to(in_blocks(importance).T[:, None], groups.shape).copy()
    weighted, steps = groups * weights, np.empty_like(groups)

    def round_at(scales: Array) -> None:
        inverse = np.divide(1, scales, out=np.zeros_like(scales), where=np.abs(scales) > 1e-30)
        np.rint(np.multiply(groups, inverse, out=steps), out=steps).clip(-8, 7, out=steps)

    low, high = groups.min(0), groups.max(0)
    extremes = np.where(high > -low, high, low)
    best, gains = np.zeros_like(extremes), np.zeros_like(extremes)
    for step in _EXTREME_STEPS:
        round_at(extremes / np.float32(step))
        along, length = _dot(weighted, steps), _dot(weights, np.square(steps, out=steps))
        fitted = along / np.maximum(length, 1e-30)
        best = np.where(fitted * along > gains, fitted, best)
        gains = np.maximum(fitted * along, gains)
    scales = best.astype(FLOAT16)
    round_at(best := scales.astype(FLOAT32))
    words = pack_unsigned(np.moveaxis(steps.astype(np.int8), 0, -1).reshape(len(rows), -1), 4)
    error, size = _dot(weights, np.square(steps * best - groups)), _dot(weighted, groups)
    return Rounded(words, scales, float(error.sum()), float(size.sum()))


def _dot(a: Array, b: Array) -> Array:
    return np.asarray(np.einsum("k...,k...", a, b))
