"""Operators that make a tensor from numbers."""

import math

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import FLOAT64, INT64, Array
from rushlight.reference import draws
from rushlight.reference.ops.operands import (
    DTypeArgument,
    Ints,
    Number,
    Placement,
    PlacementAndFormat,
    cast,
)
from rushlight.reference.ops.promotion import as_dtype, result_type
from rushlight.reference.ops.registry import operator


@operator("full")
def full(size: Ints, value: Number, dtype: DTypeArgument = None, *placement: Placement) -> Array:
    return np.full(size, cast(value, as_dtype(dtype, result_type(value))))


@operator("empty.memory_format")
def empty(size: Ints, dtype: DTypeArgument = None, *placement: PlacementAndFormat) -> Array:
    return np.zeros(size, as_dtype(dtype))


@operator("scalar_tensor")
def scalar_tensor(value: Number, dtype: DTypeArgument = None, *placement: Placement) -> Array:
    return cast(value, as_dtype(dtype))


@operator("arange.start_step")
def arange(
    start: Number, end: Number, step: Number = 1, dtype: DTypeArgument = None, *placement: Placement
) -> Array:
    if step == 0 or (end - start) * step < 0:
        raise ExecutionError(f"arange cannot reach {end} from {start} in steps of {step}")
    if isinstance(start, int) and isinstance(end, int) and isinstance(step, int):
        count = len(range(start, end, step))
    else:
        count = math.ceil((end - start) / step)
    result = as_dtype(dtype, result_type(start, end, step))
    wide = FLOAT64 if result.kind == "f" else INT64
    return cast(cast(start, wide) + cast(step, wide) * np.arange(count, dtype=wide), result)


@operator("rand")
def uniform(size: Ints, dtype: DTypeArgument = None, *placement: Placement) -> Array:
    # Drawing only as many bits as the type holds keeps a value from rounding up to 1.
    return cast(draws.uniform(size, np.finfo(as_dtype(dtype)).nmant + 1), as_dtype(dtype))


@operator("randn")
def normal(size: Ints, dtype: DTypeArgument = None, *placement: Placement) -> Array:
    return cast(draws.normal(size), as_dtype(dtype))
