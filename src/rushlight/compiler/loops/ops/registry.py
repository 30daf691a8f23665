"""The table of index functions.

An index function takes a Context and then the operator's ATen arguments, with a Field for each
tensor. It returns a Field for each output, which is then cast to that output's dtype.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias, TypeVar

import numpy as np

from rushlight.compiler.ir.symbolic import Expr, prod
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.fields import Field, number
from rushlight.compiler.loops.indices import Indices
from rushlight.compiler.loops.scalars import Number, Scalar
from rushlight.format.dtypes import INT64, DType
from rushlight.reference.ops.promotion import Priority, arithmetic_type, promote_operands
from rushlight.reference.ops.registry import qualified

Operand: TypeAlias = Field | Expr | Number
"""A tensor or a number. A Field may be either."""
IndexFunction: TypeAlias = Callable[..., Field | Sequence[Field] | None]
_Indexing = TypeVar("_Indexing", bound=IndexFunction)
_Elementwise = TypeVar("_Elementwise", bound=Callable[..., Scalar])

INDEX_FUNCTIONS: dict[str, IndexFunction] = {}
POINTWISE: set[str] = set()
"""Operators whose element at an index depends only on their operands' elements there."""


def index_function(*names: str, is_pointwise: bool = False) -> Callable[[_Indexing], _Indexing]:
    def register(function: _Indexing) -> _Indexing:
        for name in map(qualified, names):
            INDEX_FUNCTIONS[name] = function
            if is_pointwise:
                POINTWISE.add(name)
        return function

    return register


def pointwise(
    *names: str, operands: DType | Callable[..., DType] | None = None
) -> Callable[[_Elementwise], _Elementwise]:
    """Registers a function of Scalars, to which broadcasting and promotion are added.

    Tensors and numbers arrive in the output's dtype, unless `operands` gives or computes another.
    """

    def register(function: _Elementwise) -> _Elementwise:
        def lower(context: Context, *arguments: object) -> Field:
            chosen = operands(*arguments) if callable(operands) else operands
            dtype = context.dtype if chosen is None else chosen
            return elementwise(context, function, arguments, dtype, exact=operands is not None)

        index_function(*names, is_pointwise=True)(lower)
        return function

    return register


def elementwise(
    context: Context,
    function: Callable[..., Scalar],
    arguments: Sequence[object],
    dtype: DType,
    exact: bool = False,
) -> Field:
    """Unless `exact`, Python numbers skip the rounding to half precision, as they do in ATen."""
    prepared = [broadcastable(context, a) if isinstance(a, Field) else a for a in arguments]
    wide = arithmetic_type(dtype)

    def convert(argument: object, i: Indices) -> object:
        if isinstance(argument, Field) and not argument.is_number:
            return argument.broadcast_at(i).to(dtype).to(wide)
        if isinstance(argument, Field | Expr | int | float | complex):
            return number(argument, dtype if exact else wide).to(wide)
        return argument

    return Field.of(context.shape, lambda i: function(*(convert(a, i) for a in prepared)))


def broadcastable(context: Context, operand: Field) -> Field:
    """The operand, stored first if broadcasting to the output would repeat its work."""
    if prod(operand.shape) == prod(context.shape):
        return operand
    return replace(context.rereadable(operand), is_number=operand.is_number)


def common_type(*arguments: Operand) -> DType:
    """The dtype that ATen promotes these operands to."""

    def classify(argument: Operand) -> tuple[DType, Priority]:
        if not isinstance(argument, Field):
            dtype = INT64 if isinstance(argument, Expr) else np.dtype(type(argument))
            return dtype, Priority.NUMBER
        if argument.is_number:
            return argument.dtype, Priority.NUMBER
        return argument.dtype, Priority.TENSOR if argument.rank else Priority.ZERO_DIMENSIONAL

    return promote_operands(map(classify, arguments))


def axis_of(dim: int, rank: int) -> int:
    return dim % max(rank, 1)


def at_least_1d(x: Field) -> Field:
    return x if x.rank else x.reshape([1])


def per_channel(x: Field, operand: Field | None) -> Field | None:
    """An operand with one element for each channel of x, shaped to broadcast to it."""
    return operand and operand.reshape([*operand.shape, *[1] * (x.rank - 2)])
