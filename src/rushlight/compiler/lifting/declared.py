"""The types that a file declares: in its signatures, and for custom operators in its outline."""

import ast
import operator
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce

import numpy as np

from rushlight.compiler.ir.graph import Origin, Region, Value
from rushlight.compiler.ir.symbolic import Dim, maximum, minimum
from rushlight.compiler.lifting.scope import Scope, Unliftable
from rushlight.format.bytecode import is_built_in
from rushlight.format.dtypes import CODE_OF_DTYPE
from rushlight.format.outline import OutlineNode
from rushlight.format.program import Signature, TensorSpec
from rushlight.format.sizes import Formula, Size, symbols_in

SIZE_OPERATIONS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "+": operator.add,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "min": minimum,
    "max": maximum,
}
_SIGNS = {ast.Add: "+", ast.Mult: "*", ast.FloorDiv: "//", ast.Mod: "%"}
_TYPE = re.compile(r"\b([a-z]+\d*)\[([^\]]*)\]")
_DTYPES = {dtype.name for dtype in CODE_OF_DTYPE}


def dim_of(size: Size, sizes: Mapping[str, Dim]) -> Dim:
    if isinstance(size, Formula):
        return reduce(SIZE_OPERATIONS[size.op], (dim_of(each, sizes) for each in size.operands))
    return sizes[size] if isinstance(size, str) else size


def value_of(spec: TensorSpec, sizes: Mapping[str, Dim]) -> Value:
    shape = tuple(dim_of(size, sizes) for size in spec.shape)
    return Value(spec.dtype, shape, spec.name, spec.is_scalar, is_on_device=spec.is_on_device)


def orders_of(region: Region, signature: Signature) -> dict[Value, tuple[int, ...]]:
    specs = (*signature.inputs, *signature.outputs)
    crossing = zip((*region.inputs, *region.outputs), specs, strict=True)
    return {value: spec.order for value, spec in crossing if spec.order}


def comparisons_in(
    guards: Iterable[Size], sizes: Mapping[str, Dim]
) -> Iterator[tuple[Dim, str, Dim]]:
    """Those that the guards make sure of, and that are plain arithmetic on `sizes`."""
    for guard in guards:
        match guard:
            case Formula("and", parts):
                yield from comparisons_in(parts, sizes)
            case Formula("<" | "<=" | "==" as sign, (left, right)):
                with suppress(KeyError):
                    yield dim_of(left, sizes), sign, dim_of(right, sizes)


class CustomResults:
    """What one method's custom operators give, which no bytecode says.

    The outline is only a hint. But whatever reads these results checks them against its signature.
    """

    def __init__(self, outline: Sequence[OutlineNode]) -> None:
        self._types: defaultdict[tuple[str, str], deque[str]] = defaultdict(deque)
        for node in outline:
            if not is_built_in(node.op):
                self._types[node.op, str(Origin(node.module, node.source))].append(node.result)

    def take(self, scope: Scope, op: str, sizes: Mapping[str, Dim]) -> list[Value]:
        """The next call's results. A size that is no formula of `sizes` gets a new symbol."""
        waiting = self._types[op, str(scope.origin)]
        if not waiting:
            raise Unliftable(f"the file does not say what its custom operator {op} gives")

        def dim(part: ast.expr) -> Dim:
            size = _parsed(part)
            is_known = symbols_in(size) <= sizes.keys()
            return dim_of(size, sizes) if is_known else scope.discover()

        return [
            Value(np.dtype(name), tuple(map(dim, _listed(shape))))
            for name, shape in _TYPE.findall(waiting.popleft())
            if name in _DTYPES
        ]


def _listed(text: str) -> list[ast.expr]:
    try:
        parsed = ast.parse(f"[{text}]", mode="eval").body
    except (SyntaxError, ValueError, MemoryError):
        parsed = None
    if not isinstance(parsed, ast.List):
        raise Unliftable("the file's outline holds a shape that cannot be read")
    return parsed.elts


def _parsed(part: ast.expr) -> Size:
    match part:
        case ast.Constant(int(number)):
            return number
        case ast.Name(name):
            return name
        case ast.UnaryOp(ast.USub(), operand):
            return Formula("*", (-1, _parsed(operand)))
        case ast.BinOp(left, ast.Sub(), right):
            return Formula("+", (_parsed(left), Formula("*", (-1, _parsed(right)))))
        case ast.BinOp(left, sign, right) if type(sign) in _SIGNS:
            return Formula(_SIGNS[type(sign)], (_parsed(left), _parsed(right)))
        case ast.Call(ast.Name("min" | "max" as name), [left, right]):
            return Formula(name, (_parsed(left), _parsed(right)))
    raise Unliftable("the file's outline holds a size that cannot be read")
