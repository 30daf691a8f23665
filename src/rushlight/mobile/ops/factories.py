"""Operators that make a tensor from numbers, or in the likeness of another."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from rushlight.format.dtypes import FLOAT32, FLOAT64, Array
from rushlight.mobile.ops.forms import taking, write, write_out
from rushlight.mobile.ops.table import operator
from rushlight.reference.ops import factories
from rushlight.reference.ops.operands import (
    DTypeArgument,
    Ints,
    Number,
    Placement,
    PlacementAndFormat,
    cast,
)
from rushlight.reference.ops.promotion import as_dtype

_PLACED = "dtype _layout _device _pin_memory"


def _register_filled(name: str, value: int) -> None:
    def sized(size: Ints, dtype: DTypeArgument = None, *placement: Placement) -> Array:
        return np.full(size, value, as_dtype(dtype))

    def like(x: Array, dtype: DTypeArgument = None, *placement: PlacementAndFormat) -> Array:
        return np.full_like(x, value, as_dtype(dtype, x.dtype))

    def new(x: Array, size: Ints, dtype: DTypeArgument = None, *placement: Placement) -> Array:
        return np.full(size, value, as_dtype(dtype, x.dtype))

    operator(f"{name}_like")(like)
    operator(f"new_{name}")(new)
    if name != "empty":
        operator(name)(sized)


for _name, _value in {"zeros": 0, "ones": 1, "empty": 0}.items():
    _register_filled(_name, _value)


@operator("full_like")
def full_like(
    x: Array, value: Number, dtype: DTypeArgument = None, *placement: PlacementAndFormat
) -> Array:
    return factories.full(x.shape, value, as_dtype(dtype, x.dtype))


@operator("new_full")
def new_full(
    x: Array, size: Ints, value: Number, dtype: DTypeArgument = None, *placement: Placement
) -> Array:
    return factories.full(size, value, as_dtype(dtype, x.dtype))


def _drawn_like(draw: Callable[..., Array]) -> Callable[..., Array]:
    def run(x: Array, dtype: DTypeArgument = None, *placement: PlacementAndFormat) -> Array:
        return draw(x.shape, as_dtype(dtype, x.dtype))

    return run


operator("rand_like")(_drawn_like(factories.uniform))
operator("randn_like")(_drawn_like(factories.normal))


@operator("bernoulli_.float")
def toss_coins(x: Array, p: float = 0.5, generator: object = None) -> Array:
    return write(x, np.asarray(np.random.default_rng().random(x.shape) < p))


@operator("uniform_")
def draw_uniform(x: Array, low: float = 0.0, high: float = 1.0, generator: object = None) -> Array:
    return write(x, np.asarray(np.random.default_rng().uniform(low, high, x.shape)))


@operator("normal_")
def draw_normal(x: Array, mean: float = 0.0, std: float = 1.0, generator: object = None) -> Array:
    return write(x, np.asarray(np.random.default_rng().normal(mean, std, x.shape)))


operator("arange")(taking(f"end {_PLACED}", partial(factories.arange, 0)))
operator("arange.start")(taking(f"start end {_PLACED}", factories.arange))


def _evenly(start: Number, end: Number, steps: int, dtype: DTypeArgument) -> Array:
    """For a result of integers, PyTorch truncates the ends first."""
    is_whole = as_dtype(dtype).kind in "iu"
    return np.linspace(int(start) if is_whole else start, int(end) if is_whole else end, steps)


@operator("linspace")
def linspace(
    start: Number, end: Number, steps: int, dtype: DTypeArgument = None, *placement: Placement
) -> Array:
    return cast(_evenly(start, end, steps, dtype), as_dtype(dtype))


@operator("logspace")
def logspace(
    start: Number,
    end: Number,
    steps: int,
    base: float = 10.0,
    dtype: DTypeArgument = None,
    *placement: Placement,
) -> Array:
    return cast(base ** _evenly(start, end, steps, dtype), as_dtype(dtype))


operator("full.out")(lambda size, value, out: write_out(out, np.full(size, cast(value, out.dtype))))


@operator("linspace.out")
def linspace_into(start: Number, end: Number, steps: int, out: Array) -> Array:
    return write_out(out, linspace(start, end, steps, out.dtype))


@operator("logspace.out")
def logspace_into(
    start: Number, end: Number, steps: int, base: float | Array, out: Array | None = None
) -> Array:
    """Bytecode leaves out a default `base`, though `out` follows it."""
    base, out = (10.0, np.asarray(base)) if out is None else (float(base), out)
    return write_out(out, logspace(start, end, steps, base, out.dtype))


@operator("eye.m")
def eye(n: int, m: int | None = None, dtype: DTypeArgument = None, *placement: Placement) -> Array:
    return np.eye(n, m, dtype=as_dtype(dtype))


@operator("hann_window.periodic")
def hann(size: int, periodic: bool = True, dtype: DTypeArgument = None, *rest: Placement) -> Array:
    if size <= 1:
        return np.ones(size, as_dtype(dtype))
    turns = np.arange(size) / (size - (not periodic))
    return cast(0.5 - 0.5 * np.cos(2 * math.pi * turns), as_dtype(dtype))


operator("eye")(taking(f"n {_PLACED}", eye))
operator("hann_window")(taking(f"size {_PLACED}", hann))


@operator("as_tensor.list", "as_tensor.int", "as_tensor.float", "as_tensor.bool")
def from_numbers(data: object, dtype: DTypeArgument = None, device: object = None) -> Array:
    array = np.array(data)
    return cast(array, as_dtype(dtype, FLOAT32 if array.dtype == FLOAT64 else array.dtype))


operator("tensor", "tensor.int", "tensor.float", "tensor.bool")(
    taking("data dtype _device _requires_grad", from_numbers)
)
