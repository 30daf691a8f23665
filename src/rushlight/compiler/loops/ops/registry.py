"""The table of index functions.

An index function takes a Context and then the operator's ATen arguments, with a Field for each
tensor. It returns a Field for each output, which is then cast to that output's dtype.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from rushlight.compiler.ir.symbolic import Expr, prod
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.fields import Field, number
from rushlight.compiler.loops.indices import Indices
from rushlight.compiler.loops.scalars import Scalar
from rushlight.format.dtypes import INT64, DType
from rushlight.reference.ops.promotion import Priority, arithmetic_type, promote_operands

Function = TypeVar("Function", bound=Callable[..., Any])

INDEX_FUNCTIONS: dict[str, Callable[..., Any]] = {}
POINTWISE: set[str] = set()
"""Operators whose element at an index depends only on their operands' elements there."""


def qualified(name: str) -> str:
    return name if "::" in name else f"aten::{name}"


def index_function(*names: str, is_pointwise: bool = False) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        for name in map(qualified, names):
            INDEX_FUNCTIONS[name] = function
            if is_pointwise:
                POINTWISE.add(name)
        return function

    return register


def pointwise(
    *names: str, operands: DType | Callable[..., DType] | None = None
) -> Callable[[Function], Function]:
    """Registers a function of Scalars, to which broadcasting and promotion are added.

    Tensors and numbers arrive in the output's dtype, unless `operands` gives or computes another.
    """

    def register(function: Function) -> Function:
        def lower(context: Context, *arguments: Any) -> Field:
            chosen = operands(*arguments) if callable(operands) else operands
            dtype = context.dtype if chosen is None else chosen
            return elementwise(context, function, arguments, dtype, exact=operands is not None)

        index_function(*names, is_pointwise=True)(lower)
        return function

    return register


def elementwise(
    context: Context,
    function: Callable[..., Scalar],
    arguments: Any,
    dtype: DType,
    exact: bool = False,
) -> Field:
    """Unless `exact`, Python numbers skip the rounding to half precision, as they do in ATen."""
    prepared = [broadcastable(context, a) if isinstance(a, Field) else a for a in arguments]
    wide = arithmetic_type(dtype)

    def convert(argument: Any, i: Indices) -> Any:
        if isinstance(argument, Field) and not argument.is_number:
            return argument.broadcast_at(i).to(dtype).to(wide)
        if isinstance(argument, Field | Expr | int | float):
            return number(argument, dtype if exact else wide).to(wide)
        return argument

    return Field.of(context.shape, lambda i: function(*(convert(a, i) for a in prepared)))


def broadcastable(context: Context, operand: Field) -> Field:
    """The operand, stored first if broadcasting to the output would repeat its work."""
    if prod(operand.shape) == prod(context.shape):
        return operand
    return replace(context.rereadable(operand), is_number=operand.is_number)


def common_type(*arguments: Any) -> DType:
    """The dtype that ATen promotes these operands to."""

    def classify(argument: Any) -> tuple[DType, Priority]:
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


def per_dimension(values: list[Any], count: int) -> list[Any]:
    """ATen lets one number stand for every spatial dimension."""
    return values * count if len(values) == 1 else values
