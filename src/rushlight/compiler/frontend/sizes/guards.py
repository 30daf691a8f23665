"""The conditions on input sizes that torch assumed while it traced."""

import ast
import operator
from collections.abc import Callable, Mapping
from enum import Enum, auto
from functools import reduce
from traceback import FrameSummary

import sympy
from torch._guards import ShapeGuard
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._sympy import functions

from rushlight.compiler.frontend.exported.fakes import expr_of
from rushlight.compiler.frontend.exported.fx import user_inputs
from rushlight.compiler.frontend.exported.origins import is_own_file, is_torch_file
from rushlight.compiler.frontend.exported.trees import LeafPath, input_paths
from rushlight.compiler.frontend.exporting.tracing import export_guard_count
from rushlight.compiler.frontend.importing import expressions, scalars
from rushlight.compiler.frontend.importing.operands import Comparison
from rushlight.compiler.frontend.importing.scope import Scope, UnimportableError
from rushlight.format.sizes import Formula, Size, symbols_in

_SYNTAX: dict[type[ast.AST] | str, Callable[..., sympy.Basic]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.USub: operator.neg,
    ast.Pow: operator.pow,
    ast.Div: functions.FloatTrueDiv,
    ast.FloorDiv: functions.FloorDiv,
    ast.Mod: functions.PythonMod,
    ast.Eq: sympy.Eq,
    ast.NotEq: sympy.Ne,
    ast.Lt: sympy.Lt,
    ast.LtE: sympy.Le,
    ast.Gt: sympy.Gt,
    ast.GtE: sympy.Ge,
    ast.And: sympy.And,
    ast.Or: sympy.Or,
    ast.Not: sympy.Not,
    "min": sympy.Min,
    "max": sympy.Max,
    "abs": sympy.Abs,
    "float": functions.ToFloat,
    "int": functions.TruncToInt,
    "trunc": functions.TruncToInt,
    "floor": functions.FloorToInt,
    "ceil": functions.CeilToInt,
    "round": functions.RoundToInt,
    "sqrt": functions.OpaqueUnaryFn_sqrt,
}


class Author(Enum):
    """Whose code asked the question that a guard answers."""

    USER = auto()
    TORCH = auto()
    DECOMPOSITION = auto()
    UNKNOWN = auto()


def traced_guards(
    exported: ExportedProgram, program: ExportedProgram, shape_env: ShapeEnv
) -> dict[sympy.Basic, Author]:
    """Each as a SymPy condition, from the export and from its decomposition into `program`."""
    count = export_guard_count(shape_env)
    guards = [(guard.expr, Author.DECOMPOSITION) for guard in shape_env.guards[count:]]
    guards += [(guard.expr, _author(guard)) for guard in shape_env.guards[:count]]
    if not shape_env.var_to_sources:
        # A program that was loaded from a file has its guards only as Python source.
        fakes = (node.meta.get("val") for node in user_inputs(program))
        inputs = dict(zip(input_paths(exported), fakes, strict=True))
        codes = getattr(exported, "_guards_code", ())
        guards += [(_parse(code, inputs), Author.UNKNOWN) for code in codes]
    return {
        part: author
        for guard, author in guards
        for part in sorted(sympy.And.make_args(shape_env.replace(guard)), key=str)
        # Values have no strides, so it is all one whether a view is dense.
        if part != sympy.true and not part.has(functions.IsNonOverlappingAndDenseIndicator)
    }


def _author(guard: ShapeGuard) -> Author:
    if not (file := _file_of(guard)):
        return Author.UNKNOWN
    return Author.TORCH if is_torch_file(file) or is_own_file(file) else Author.USER


def _file_of(guard: ShapeGuard) -> str:
    frame = guard.sloc.framework_loc
    return frame.filename if isinstance(frame, FrameSummary) else frame or ""


def asking_files(shape_env: ShapeEnv) -> set[str]:
    """The user's source files that asked something of a size."""
    return {_file_of(guard) for guard in shape_env.guards if _author(guard) is Author.USER}


def at_least(size: sympy.Basic, low: int) -> sympy.Basic:
    """Torch tells SymPy that sizes are positive, so it would take some of these for granted."""
    return sympy.Ge(size, low, evaluate=False)


def impose(scope: Scope, guard: sympy.Basic) -> None:
    """Makes every call meet the guard."""
    try:
        condition = _to_size(scope, guard)
    except _NotIntegralError:
        message = f"the model was exported for sizes where {guard}"
        scalars.require(scope, expressions.evaluate(scope, guard), message)
        return
    if condition != 1:
        scope.context.guards.append(condition)


class _NotIntegralError(Exception):
    """The condition needs floating-point arithmetic, which a file's formulas lack."""


def _to_size(scope: Scope, guard: sympy.Basic) -> Size:
    if isinstance(guard, sympy.And | sympy.Or):
        op, neutral = ("and", 1) if isinstance(guard, sympy.And) else ("or", 0)
        parts = [size for part in guard.args if (size := _to_size(scope, part)) != neutral]
        if 1 - neutral in parts:
            return 1 - neutral
        return Formula(op, tuple(parts)) if len(parts) > 1 else parts[0] if parts else neutral
    trial = scope.nested()
    condition = expressions.evaluate(trial, guard)
    if isinstance(condition, bool):
        return int(condition)
    # An earlier guard may have computed a size that this one reads.
    inputs = {symbol.name for symbol in scope.context.input_symbols}
    if not isinstance(condition, Comparison) or symbols_in(condition.formula) - inputs:
        raise _NotIntegralError
    return condition.formula


def _parse(code: str, inputs: Mapping[LeafPath, object]) -> sympy.Basic:
    """Reads a guard such as "L['x'].size()[0] % 4 == 0" without running it."""

    def convert(node: ast.expr) -> sympy.Basic:
        match node:
            case ast.Constant(int() | float() as value):
                return sympy.sympify(value)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return _SYNTAX[type(op)](convert(left), convert(right))
            case ast.UnaryOp(unary, operand):
                return _SYNTAX[type(unary)](convert(operand))
            case ast.BoolOp(joint, values):
                return reduce(_SYNTAX[type(joint)], map(convert, values))
            case ast.Subscript(ast.Call(ast.Attribute(tensor, "size" | "stride" as query)), axis):
                sizes = getattr(_find(_path(tensor), inputs), query)()
                return expr_of(sizes[ast.literal_eval(axis)])
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), arguments):
                function = _SYNTAX[name.removeprefix("_").removeprefix("sym_")]
                return function(*map(convert, arguments))
        return expr_of(_find(_path(node), inputs))

    try:
        return convert(ast.parse(code, mode="eval").body)
    except (LookupError, SyntaxError, TypeError, ValueError) as error:
        raise UnimportableError(f"was saved with the unreadable guard {code}") from error


def _path(node: ast.expr) -> LeafPath:
    match node:
        case ast.Name("L"):
            return ()
        case ast.Subscript(holder, ast.Constant(key)) | ast.Attribute(holder, key):
            return (*_path(holder), key)
    raise ValueError(ast.unparse(node))


def _find(path: LeafPath, inputs: Mapping[LeafPath, object]) -> object:
    if path in inputs:
        return inputs[path]
    holder, key, *rest = path
    if holder == "flat_args" and isinstance(key, int):
        return list(inputs.values())[key]
    # One of *args, which has a generated name, or of **kwargs.
    return inputs[(f"{holder}_{key}" if isinstance(key, int) else key, *rest)]
