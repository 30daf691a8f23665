"""Torch's symbolic sizes, which are SymPy expressions, as numbers of the IR."""

from functools import reduce

import sympy
import torch

from rushlight.compiler.frontend.exported.fakes import SYMBOLIC, Symbolic
from rushlight.compiler.frontend.exported.tensors import DTYPES
from rushlight.compiler.frontend.importing import scalars
from rushlight.compiler.frontend.importing.operands import Number, Ratio
from rushlight.compiler.frontend.importing.scope import Scope, UnimportableError
from rushlight.compiler.ir.graph import Value
from rushlight.compiler.ir.symbolic import Dim, Expr, Shape, Symbol
from rushlight.format.dtypes import DType

_FOLDED = {"Add": "add", "Mul": "mul", "Min": "min", "Max": "max", "And": "and", "Or": "or"}
_OPERATIONS = {
    **dict.fromkeys(("FloorDiv", "CleanDiv"), "floordiv"),
    **dict.fromkeys(("Mod", "PythonMod"), "mod"),
    **dict.fromkeys(("IntTrueDiv", "FloatTrueDiv"), "truediv"),
    **dict.fromkeys(("Pow", "PowByNatural", "FloatPow"), "pow"),
    **dict.fromkeys(("floor", "FloorToInt"), "floor"),
    **dict.fromkeys(("ceiling", "CeilToInt"), "ceil"),
    **{f"OpaqueUnaryFn_{name}": name for name in scalars.FLOAT_FUNCTIONS},
    **{f"BitwiseFn_bitwise_{name}": name for name in ("and", "or", "xor")},
    "TruncToInt": "trunc",
    "RoundToInt": "round",
    "ToFloat": "float",
    "Abs": "abs",
    "Not": "not",
    "Equality": "eq",
    "Unequality": "ne",
    "StrictLessThan": "lt",
    "LessThan": "le",
    "StrictGreaterThan": "gt",
    "GreaterThan": "ge",
}


def unknowns(scope: Scope, expr: sympy.Basic) -> list[sympy.Symbol]:
    return sorted((symbol for symbol in expr.free_symbols if symbol not in scope.known), key=str)


def evaluate(scope: Scope, expr: sympy.Basic) -> Number:
    if expr not in scope.known:
        scope.known[expr] = _evaluate(scope, expr)
    return scope.known[expr]


def number_of(scope: Scope, number: Symbolic | float) -> Number:
    if not isinstance(number, SYMBOLIC):
        return number
    # Torch may have rewritten a size in terms of one that is found only later.
    is_early = unknowns(scope, number.node.expr)
    return evaluate(scope, number.node._expr if is_early else number.node.expr)


def dim_of(scope: Scope, size: int | torch.SymInt) -> Dim:
    dim = number_of(scope, size)
    if not isinstance(dim, int | Expr):
        dim = scalars.apply(scope, "trunc", dim)
    assert isinstance(dim, int | Expr)
    return dim


def shape_of(scope: Scope, fake: torch.Tensor) -> Shape:
    return tuple(dim_of(scope, size) for size in fake.shape)


def dtype_of(fake: torch.Tensor) -> DType:
    if fake.dtype not in DTYPES:
        raise UnimportableError(f"gives {fake.dtype}")
    if fake.layout != torch.strided:
        raise UnimportableError("gives a sparse tensor")
    return DTYPES[fake.dtype]


def is_undiscovered(scope: Scope, size: object) -> bool:
    """Whether this is the first sight of a size that depends on data."""
    if not isinstance(size, torch.SymInt):
        return False
    return bool(unknowns(scope, size.node._expr) and unknowns(scope, size.node.expr))


def learn(scope: Scope, number: object, actual: Number) -> None:
    """Notes that one of torch's numbers is `actual`, if that tells what a symbol stands for."""
    if not isinstance(number, SYMBOLIC):
        return
    for expr in (number.node._expr, number.node.expr):
        match unknowns(scope, expr):
            case [symbol] if expr == symbol:
                scope.known[symbol] = actual
            case [symbol] if isinstance(number, torch.SymBool):
                # Torch writes a bool that depends on data as "symbol == 1".
                scope.known[symbol] = actual
                scope.known[expr] = actual
            case [symbol]:
                rest, scale = expr.subs(symbol, 0), expr.coeff(symbol)
                if scale.is_Integer and scale != 0 and expr == scale * symbol + rest:
                    scaled = scalars.apply(scope, "sub", actual, evaluate(scope, rest))
                    scope.known[symbol] = scalars.apply(scope, "floordiv", scaled, int(scale))


def fit(scope: Scope, x: Value, axis: int, length: Dim) -> Value:
    """`x` with another name for the length of an axis, which is checked."""
    scalars.require_equal(scope, x.shape[axis], length)
    return scope.narrow(x, axis, 0, length)


def conform(scope: Scope, x: Value, fake: torch.Tensor) -> Value:
    """`x` with the shape that torch expects, which may assume more of a data-dependent size."""
    for size, dim in zip(fake.shape, x.shape, strict=True):
        learn(scope, size, dim)
    for axis, dim in enumerate(shape_of(scope, fake)):
        x = fit(scope, x, axis, dim)
    return x


def discover_shape(scope: Scope, fake: torch.Tensor, binds: list[Symbol]) -> Shape:
    """The shape of a result, adding to `binds` a symbol for each size that is new."""
    shape: list[Dim] = []
    for size in fake.shape:
        if is_undiscovered(scope, size):
            binds.append(scope.symbol("count"))
            learn(scope, size, binds[-1].dim)
            shape.append(binds[-1].dim)
        else:
            shape.append(dim_of(scope, size))
    return tuple(shape)


def _evaluate(scope: Scope, expr: sympy.Basic) -> Number:
    if expr in (sympy.true, sympy.false):
        return bool(expr)
    if expr.is_Integer:
        return int(expr)
    if expr.is_Rational:
        return Ratio(int(expr.p), int(expr.q))
    if expr.is_Number:
        return float(expr)
    kind = type(expr).__name__
    if kind == "Piecewise":
        (chosen, condition), *others = expr.args
        rest = sympy.Piecewise(*others)
        return scalars.apply(scope, "ite", *(evaluate(scope, e) for e in (condition, chosen, rest)))
    operands = [evaluate(scope, argument) for argument in expr.args]
    if kind in _FOLDED:
        return reduce(lambda a, b: scalars.apply(scope, _FOLDED[kind], a, b), operands)
    if kind in _OPERATIONS:
        return scalars.apply(scope, _OPERATIONS[kind], *operands)
    if kind == "Identity":
        return operands[0]
    raise UnimportableError(f"needs the size {expr}")
