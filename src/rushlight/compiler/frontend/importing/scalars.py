"""Arithmetic on Python numbers that are known only at run time."""

import math
import operator
from collections.abc import Callable, Sequence

from rushlight.compiler.frontend.importing.operands import (
    SIGNS,
    Comparison,
    Computed,
    Number,
    Ratio,
    Results,
)
from rushlight.compiler.frontend.importing.scope import Scope
from rushlight.compiler.ir.graph import Argument, Value
from rushlight.compiler.ir.symbolic import Dim, Expr, is_at_most, maximum, minimum, prod, symbols_of
from rushlight.format.dtypes import BOOL, FLOAT64, INT64, DType

_MIRRORED = {"gt": "lt", "ge": "le"}
_ROUNDINGS = ("floor", "ceil", "trunc", "round")
_LARGEST_EXACT_TERM = 1 << 12
_ON_DIMS: dict[str, Callable[..., Dim]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "neg": operator.neg,
    "min": minimum,
    "max": maximum,
    "abs": lambda a: maximum(a, -a),
}
_ON_TENSORS: dict[str, tuple[str] | tuple[str, Argument]] = {
    "add": ("add.Tensor", 1),
    "sub": ("sub.Tensor", 1),
    "mul": ("mul.Tensor",),
    "truediv": ("div.Tensor",),
    "floordiv": ("div.Tensor_mode", "floor"),
    "mod": ("remainder.Tensor",),
    "pow": ("pow.Tensor_Tensor",),
    "min": ("minimum",),
    "max": ("maximum",),
    "and": ("bitwise_and.Tensor",),
    "or": ("bitwise_or.Tensor",),
    "xor": ("bitwise_xor.Tensor",),
    "not": ("logical_not",),
    **{name: (f"{name}.Tensor",) for name in SIGNS},
    **{name: (name,) for name in ("neg", "abs", *_ROUNDINGS)},
}
FLOAT_FUNCTIONS = (
    *("sqrt", "exp", "log", "log2", "sin", "cos", "tan"),
    *("sinh", "cosh", "tanh", "asin", "acos", "atan"),
)


def apply(scope: Scope, name: str, *operands: Number) -> Number:
    """One operation, with Python's meaning."""
    if name in _MIRRORED:
        name, operands = _MIRRORED[name], operands[::-1]
    if name in ("lshift", "rshift"):
        power = apply(scope, "pow", 2, operands[1])
        return apply(scope, "mul" if name == "lshift" else "floordiv", operands[0], power)
    for exactly in (_on_ints, _on_ratios, _on_bools):
        if (result := exactly(name, operands)) is not None:
            return result
    return _on_tensors(scope, name, operands)


def dtype_of(number: Number) -> DType:
    if isinstance(number, Computed):
        return number.tensor.dtype
    if isinstance(number, bool | Comparison):
        return BOOL
    return FLOAT64 if isinstance(number, float | Ratio) else INT64


def as_tensor(scope: Scope, number: Number, dtype: DType | None = None) -> Value:
    dtype = dtype_of(number) if dtype is None else dtype
    match number:
        case Computed(tensor):
            pass
        case Ratio(numerator, denominator):
            tensor = as_tensor(scope, numerator, FLOAT64)
            if denominator != 1:
                divisor = as_tensor(scope, denominator, FLOAT64)
                tensor = scope.emit("aten::div.Tensor", [tensor, divisor], FLOAT64, ())
        case Comparison(op, left, right):
            sides: list[Argument] = [as_tensor(scope, left), as_tensor(scope, right)]
            tensor = scope.emit(f"aten::{op}.Tensor", sides, BOOL, ())
        case _:
            tensor = scope.emit("aten::scalar_tensor", [number, dtype, None, None, None], dtype, ())
    return scope.cast(tensor, dtype)


def from_tensor(scope: Scope, tensor: Value, name: str = "item", low: int | None = None) -> Number:
    """What tensor.item() gives."""
    tensor = scope.view(tensor, ())
    if tensor.dtype.kind not in "iu":
        return Computed(tensor if tensor.dtype.kind in "bc" else scope.cast(tensor, FLOAT64))
    symbol = scope.symbol(name, 0 if tensor.dtype.kind == "u" else low)
    output = Value(INT64, (), symbol.name, is_scalar=True)
    scope.add("aten::_local_scalar_dense", [scope.cast(tensor, INT64)], [output], binds=[symbol])
    return symbol.dim


def as_scalar_value(scope: Scope, number: Number) -> Value:
    """A Value that holds the Python number."""
    tensor = as_tensor(scope, number)
    output = Value(tensor.dtype, (), is_scalar=True)
    binds = [scope.symbol("result", low=None)] if tensor.dtype == INT64 else []
    scope.add("aten::_local_scalar_dense", [tensor], [output], binds=binds)
    return output


def as_argument(scope: Scope, operand: Results) -> Argument:
    """The form in which a node takes a number, or anything else."""
    if isinstance(operand, Sequence) and not isinstance(operand, str):
        return [as_argument(scope, item) for item in operand]
    if isinstance(operand, Ratio | Comparison | Computed):
        return as_scalar_value(scope, operand)
    return operand


def require(scope: Scope, condition: Number, message: str) -> None:
    """Checks a condition before the call if its inputs decide it, and otherwise at this point."""
    if condition is True:
        return
    if (
        isinstance(condition, Comparison)
        and scope.is_top
        and symbols_of(condition.left, condition.right) <= scope.context.input_symbols
    ):
        scope.context.guards.append(condition.formula)
    else:
        scope.add("aten::_assert_async.msg", [as_tensor(scope, condition, BOOL), message])


def require_equal(scope: Scope, size: Dim, wanted: Dim) -> None:
    require(scope, compare("eq", size, wanted), f"the size {size} must equal {wanted}")


def compare(op: str, left: Dim, right: Dim) -> bool | Comparison:
    below, above = is_at_most(left + 1, right), is_at_most(right + 1, left)
    holds, fails = {
        "eq": (left == right, below or above),
        "ne": (below or above, left == right),
        "lt": (below, is_at_most(right, left)),
        "le": (is_at_most(left, right), above),
    }[op]
    return holds if holds or fails else Comparison(op, left, right)


def _on_ints(name: str, operands: tuple[Number, ...]) -> Number | None:
    dims = [int(x) if isinstance(x, bool) else x for x in operands if isinstance(x, Dim)]
    if len(dims) != len(operands):
        return None
    if name in _ON_DIMS:
        return _ON_DIMS[name](*dims)
    if name in SIGNS:
        return compare(name, *dims)
    if name in _ROUNDINGS:
        return prod(dims)
    if name == "pow" and isinstance(dims[1], int):
        power = prod([dims[0]] * abs(dims[1]))
        return power if dims[1] >= 0 else Ratio(1, power)
    if name in ("float", "truediv"):
        return Ratio(dims[0], prod(dims[1:]))
    return None


def _on_ratios(name: str, operands: tuple[Number, ...]) -> Number | None:
    """Keeps sizes such as int(length * 1.5) and ceil(length / 2) in integer arithmetic."""
    first = operands[0]
    if name in _ROUNDINGS and isinstance(first, Ratio) and is_at_most(0, first.denominator):
        if name == "floor" or (name == "trunc" and is_at_most(0, first.numerator)):
            return first.numerator // first.denominator
        if name == "ceil":
            return (first.numerator + first.denominator - 1) // first.denominator
    ratios = [ratio for operand in operands if (ratio := _exact_ratio(operand))]
    if len(ratios) != len(operands) or len(operands) != 2:
        return None
    (a, b), (c, d) = ratios
    match name:
        case "mul":
            return Ratio(a * c, b * d)
        case "truediv":
            return Ratio(a * d, b * c)
        case "add" | "sub":
            return Ratio(_ON_DIMS[name](a * d, c * b), b * d)
    return compare(name, a * d, c * b) if name in SIGNS else None


def _exact_ratio(number: Number) -> tuple[Dim, int] | None:
    """The number over a small power of two, with which float arithmetic does not round."""
    if isinstance(number, int | Expr):
        return number, 1
    if isinstance(number, float) and math.isfinite(number) and abs(number) < _LARGEST_EXACT_TERM:
        number = Ratio(*number.as_integer_ratio())
    if isinstance(number, Ratio) and isinstance(below := number.denominator, int):
        is_exact = 0 < below <= _LARGEST_EXACT_TERM and below.bit_count() == 1
        return (number.numerator, below) if is_exact else None
    return None


def _on_bools(name: str, operands: tuple[Number, ...]) -> Number | None:
    match name, operands:
        case "not", (bool(value),):
            return not value
        case "not", (Comparison(op, left, right),):
            return Comparison({"eq": "ne", "ne": "eq", "lt": "le", "le": "lt"}[op], right, left)
        case ("and" | "or", (bool(value), other) | (other, bool(value))) if dtype_of(other) == BOOL:
            return other if value == (name == "and") else value
    return None


def _on_tensors(scope: Scope, name: str, operands: tuple[Number, ...]) -> Number:
    if name == "ite":
        condition, *choices = (as_tensor(scope, operand) for operand in operands)
        chosen = scope.emit("aten::where.self", [condition, *choices], choices[0].dtype, ())
        return from_tensor(scope, chosen, "size")
    dtypes = {dtype_of(operand) for operand in operands}
    if FLOAT64 in dtypes or name in ("float", "truediv", *FLOAT_FUNCTIONS):
        dtype = FLOAT64
    else:
        dtype = BOOL if dtypes == {BOOL} and name in ("and", "or", "xor", "not") else INT64
    tensors = [as_tensor(scope, operand, dtype) for operand in operands]
    if name == "float":
        return Computed(tensors[0])
    op, *options = (name,) if name in FLOAT_FUNCTIONS else _ON_TENSORS[name]
    result_dtype = BOOL if name in (*SIGNS, "not") else dtype
    result = scope.emit(f"aten::{op}", [*tensors, *options], result_dtype, ())
    return from_tensor(scope, scope.cast(result, INT64) if name in _ROUNDINGS else result, "size")
