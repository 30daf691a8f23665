"""Softmax and the normalisations.

Their statistics are plain reductions. The schedule hoists those out of the loop over a row, so
each operator is one kernel that reads its row while it is in the cache.
"""

import operator
from typing import TypeAlias

import numpy as np

from rushlight.compiler.ir.operators import BatchNorm, Softmax
from rushlight.compiler.ir.symbolic import Shape
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.fields import Field
from rushlight.compiler.loops.indices import Indices
from rushlight.compiler.loops.ops.pointwise import rsqrt
from rushlight.compiler.loops.ops.reductions import (
    axes_of,
    combined,
    mean_of,
    reduce,
    squared_deviations,
)
from rushlight.compiler.loops.ops.registry import index_function, per_channel
from rushlight.compiler.loops.scalars import Scalar, apply

_Optional: TypeAlias = Field | None


def _exp(x: Scalar) -> Scalar:
    return apply("exp", x)


def _shifted(context: Context, x: Field, axes: list[int]) -> tuple[Field, Field]:
    """Each element less the greatest of its row, and the sum of those differences' exponentials."""
    x = context.rereadable(x).widened()
    shifted = combined(operator.sub, x, reduce("max", x, axes))
    return shifted, reduce("add", shifted.map(_exp), axes)


@index_function(Softmax.op)
def softmax(context: Context, x: Field, dim: int, half_to_float: bool = False) -> Field:
    shifted, total = _shifted(context, x, axes_of(dim, x.rank))
    return combined(lambda value, total: _exp(value) * (1 / total), shifted, total)


@index_function("_log_softmax")
def log_softmax(context: Context, x: Field, dim: int, half_to_float: bool) -> Field:
    shifted, total = _shifted(context, x, axes_of(dim, x.rank))
    return combined(lambda value, total: value - apply("log", total), shifted, total)


def _affine(context: Context, x: Field, weight: Field | None, bias: Field | None) -> Field:
    for function, operand in ((operator.mul, weight), (operator.add, bias)):
        if operand is not None:
            x = combined(function, x, context.rereadable(operand).to(x.dtype))
    return x


def _moments(x: Field, axes: list[int], eps: float) -> tuple[Field, Field]:
    """The mean, and the reciprocal of the standard deviation."""
    mean = mean_of(x, axes)
    return mean, mean_of(squared_deviations(x, mean), axes).map(lambda v: rsqrt(v + eps))


def _standardize(value: Scalar, mean: Scalar, scale: Scalar) -> Scalar:
    return (value - mean) * scale


@index_function("layer_norm")
def layer_norm(
    context: Context, x: Field, row: Shape, gain: _Optional, bias: _Optional, eps: float, _: bool
) -> Field:
    x, axes = context.rereadable(x).widened(), list(range(x.rank - len(row), x.rank))
    return _affine(context, combined(_standardize, x, *_moments(x, axes, eps)), gain, bias)


@index_function("rms_norm")
def rms_norm(context: Context, x: Field, row: Shape, gain: _Optional, eps: float | None) -> Field:
    x, axes = context.rereadable(x).widened(), list(range(x.rank - len(row), x.rank))
    least = float(np.finfo(x.dtype).eps) if eps is None else eps
    scale = mean_of(x.map(lambda value: value * value), axes).map(lambda v: rsqrt(v + least))
    return _affine(context, combined(operator.mul, x, scale), gain, None)


@index_function("group_norm")
def group_norm(
    context: Context, x: Field, groups: int, gain: _Optional, bias: _Optional, eps: float, _: bool
) -> Field:
    """Reduces each channel and then each group, which suits any order in memory."""
    x = context.rereadable(x).widened()
    batch, channels = x.shape[:2]
    members = channels // groups

    def group_mean(terms: Field) -> Field:
        by_channel = context.stored(mean_of(terms, range(2, x.rank)))
        by_group = context.stored(mean_of(by_channel.reshape([batch, groups, members]), [2]))

        def element(i: Indices) -> Scalar:
            return by_group[i[0], i[1] // members, 0]

        return context.copy(Field.of(by_channel.shape, element))

    mean = group_mean(x)
    scale = context.stored(group_mean(squared_deviations(x, mean)).map(lambda v: rsqrt(v + eps)))
    standard = combined(_standardize, x, mean, scale)
    return _affine(context, standard, per_channel(x, gain), per_channel(x, bias))


@index_function(BatchNorm.op)
def batch_norm(
    context: Context,
    x: Field,
    weight: Field | None,
    bias: Field | None,
    mean: Field | None,
    variance: Field | None,
    training: bool,
    momentum: float,
    eps: float,
    *_: object,
) -> Field:
    mean, variance = per_channel(x, mean), per_channel(x, variance)
    if training or mean is None or variance is None:
        x = context.rereadable(x).widened()
        mean, scale = _moments(x, [0, *range(2, x.rank)], eps)
    else:
        x = x.widened()
        mean, scale = mean.to(x.dtype), variance.to(x.dtype).map(lambda v: rsqrt(v + eps))
    standard = combined(_standardize, x, context.rereadable(mean), context.rereadable(scale))
    return _affine(context, standard, per_channel(x, weight), per_channel(x, bias))
