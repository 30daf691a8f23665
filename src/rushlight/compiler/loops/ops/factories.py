"""Operators that make a tensor from nothing."""

import math

import numpy as np

from rushlight.compiler.ir.symbolic import Dim, Expr
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.fields import Field, number
from rushlight.compiler.loops.indices import Indices, flatten_index, fresh_integer
from rushlight.compiler.loops.ops.registry import Operand, index_function
from rushlight.compiler.loops.scalars import Scalar, apply, index
from rushlight.compiler.loops.steps import DrawSeed
from rushlight.format.dtypes import FLOAT64, INT64


@index_function("full")
def full(context: Context, shape: list[Dim], value: Operand, *_: object) -> Field:
    return Field.of(context.shape, lambda _: number(value, context.dtype))


@index_function("scalar_tensor")
def scalar_tensor(context: Context, value: Operand, *_: object) -> Field:
    return full(context, [], value)


@index_function("empty.memory_format")
def empty(context: Context, *_: object) -> Field:
    return full(context, [], 0)


@index_function("arange.start_step")
def arange(context: Context, start: Operand, end: Operand, step: Operand, *_: object) -> Field:
    if isinstance(start, int | Expr) and isinstance(step, int | Expr):
        return Field.of(context.shape, lambda i: index(start + i[0] * step))
    dtype = FLOAT64 if context.dtype.kind == "f" else INT64
    first, stride = number(start, dtype), number(step, dtype)
    return Field.of(context.shape, lambda i: first + index(i[0]).to(dtype) * stride)


def _uniform(context: Context, bits: int) -> Field:
    """Multiples of 2 ** -bits in [0, 1), each a hash of its position and a fresh seed."""
    seed = fresh_integer()
    context.emit(DrawSeed(seed))

    def element(i: Indices) -> Scalar:
        noise = apply("hash", index(seed.dim), index(flatten_index(i, context.shape)))
        return (noise & ((1 << bits) - 1)).to(FLOAT64) / (1 << bits)

    return Field.of(context.shape, element)


@index_function("rand")
def rand(context: Context, *_: object) -> Field:
    return _uniform(context, np.finfo(context.dtype).nmant + 1)


@index_function("randn")
def randn(context: Context, *_: object) -> Field:
    """By the Box-Muller transform."""
    radius = _uniform(context, 53).map(lambda u: apply("sqrt", -2 * apply("log", 1 - u)))
    angle = _uniform(context, 53).map(lambda u: u * math.tau)
    return Field.of(context.shape, lambda i: radius[i] * apply("cos", angle[i]))
