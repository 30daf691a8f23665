"""Checks that can run before a write, on behalf of nodes that must come after it."""

from collections.abc import Iterator

import numpy as np

from rushlight.compiler.ir.builder import argument_key
from rushlight.compiler.ir.effects import ASSERT, CHECK_INDICES, family
from rushlight.compiler.ir.graph import Argument, Block, Constant, Definition, Node, Value
from rushlight.compiler.ir.operators import Embedding, Operator, Select
from rushlight.compiler.ir.symbolic import Dim, Expr, is_at_most
from rushlight.compiler.passes.state.unwinding import Write
from rushlight.format.dtypes import BOOL, INT64

_ALONG_A_DIMENSION = {
    f"aten::{name}"
    for name in ("index_select", "gather", "scatter", "scatter_add", "scatter_reduce")
} | {"aten::scatter_", "aten::scatter_add_"}
_DIVISIONS = {"aten::div", "aten::floor_divide", "aten::remainder", "aten::fmod"}


def checks_ahead_of(block: Block, position: int, writes: dict[Node, Write]) -> list[Node]:
    """The checks of the nodes from `position` on that need only what is known before it."""
    known: set[Definition] = {*block.params, *block.symbols}
    for node in block.nodes[:position]:
        known.update(node.defines())
    checks: dict[object, list[Node]] = {}
    for late in block.nodes[position:]:
        for node in writes[late].as_run(late) if late in writes else [late]:
            for subject, nodes in _checks_of(node):
                needs = Block(nodes=nodes).free()
                if all(need in known or isinstance(need, Constant) for need in needs):
                    checks.setdefault(argument_key(subject), nodes)
                    for check in nodes:
                        check.origin = node.origin
    return [check for nodes in checks.values() for check in nodes]


def _checks_of(node: Node) -> Iterator[tuple[list[Argument], list[Node]]]:
    """Pairs of what is checked and the nodes that check it."""
    for indices, size, allow_negative in _lookups(node):
        if not _is_in_range(indices, size, allow_negative):
            yield [indices, size, allow_negative], _check_indices(indices, size, allow_negative)
    if family(node) in _DIVISIONS and node.output.dtype.kind in "iu":
        _, divisor, *_ = node.args
        if isinstance(divisor, Value) and not (divisor.is_scalar or isinstance(divisor, Constant)):
            yield [divisor], _check_divisor(divisor)


def _lookups(node: Node) -> Iterator[tuple[Value | Expr, Dim, bool]]:
    """Indices, the size that bounds them, and whether they may count from the end."""
    match Operator.of(node):
        case Embedding(table, indices):
            yield indices, table.shape[0], False
        case Select(x, dim, Expr() as position):
            yield position, x.shape[dim], True
    match family(node), node.args:
        case "aten::index" | "aten::index_put" | "aten::index_put_", [Value() as x, [*each], *_]:
            for index, size in zip(each, x.shape, strict=False):
                if isinstance(index, Value):
                    yield index, size, True
        case name, [Value() as x, int(dim), Value() as indices, *_] if name in _ALONG_A_DIMENSION:
            yield indices, x.shape[dim] if x.rank else 1, False


def _is_in_range(indices: Value | Expr, size: Dim, allow_negative: bool) -> bool:
    low: Dim
    high: Dim
    if isinstance(indices, Expr):
        low = high = indices
    elif isinstance(indices, Constant):
        low, high = int(np.min(indices.data, initial=0)), int(np.max(indices.data, initial=-1))
    else:
        return False
    return is_at_most(-size if allow_negative else 0, low) and is_at_most(high + 1, size)


def _check_indices(indices: Value | Expr, size: Dim, allow_negative: bool) -> list[Node]:
    if isinstance(indices, Value):
        return [Node(CHECK_INDICES, [indices, size, allow_negative], [])]
    wrap = Node("aten::scalar_tensor", [indices, INT64, None, None, None], [Value(INT64, ())])
    return [wrap, *_check_indices(wrap.output, size, allow_negative)]


def _check_divisor(divisor: Value) -> list[Node]:
    zeros = Node("aten::eq.Scalar", [divisor, 0], [Value(BOOL, divisor.shape)])
    any_zero = Node("aten::any", [zeros.output], [Value(BOOL, ())])
    no_zero = Node("aten::logical_not", [any_zero.output], [Value(BOOL, ())])
    return [zeros, any_zero, no_zero, Node(ASSERT, [no_zero.output, "division by zero"], [])]
