"""Computes at compile time what does not depend on a call, unless that would grow the file."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable

import numpy as np

from rushlight.compiler.ir.builder import (
    Replacement,
    Rewriter,
    argument_key,
    connected,
    count_uses,
    nodes_of,
    operands,
    rewrite,
)
from rushlight.compiler.ir.effects import is_repeatable
from rushlight.compiler.ir.graph import Constant, Module, Node, Value, flatten, map_leaves, replaced
from rushlight.compiler.ir.operators import Operator, Permute, View
from rushlight.compiler.ir.symbolic import Expr, hint, symbols_of
from rushlight.compiler.passes.constant_branches import inline_constant_branches
from rushlight.compiler.passes.identities import remove_identities
from rushlight.format.deferred import Deferred, permuted, reshaped
from rushlight.reference.ops import OPERATORS

SMALL_BYTES = 4096
"""A tensor up to this size is worth storing, whatever it replaces."""

_MOST_GROWTH_BYTES = 1 << 28


def fold_constants(module: Module) -> None:
    while True:
        remove_identities(module)
        _fold(module)
        if not inline_constant_branches(module):
            return


def byte_count(value: Value) -> int:
    return math.prod(map(hint, value.shape)) * value.dtype.itemsize


def _fold(module: Module) -> None:
    affordable = _affordable(foldable(module), count_uses(module))

    def fold(node: Node, graph: Rewriter) -> Replacement:
        inputs = operands(node)
        if not (_is_static(node) and all(isinstance(value, Constant) for value in inputs)):
            return None
        freed = sum(byte_count(value) for value in inputs if graph.uses[value] == 1)
        if node in affordable or _total(node.outputs) <= max(freed, SMALL_BYTES):
            return evaluate(node)
        return None

    rewrite(module, fold)


def _total(values: Iterable[Value]) -> int:
    return sum(map(byte_count, values))


def _large(values: Iterable[Value]) -> list[Value]:
    return [value for value in values if byte_count(value) > SMALL_BYTES]


def _is_static(node: Node) -> bool:
    return (
        is_repeatable(node)
        and node.op in OPERATORS
        and not any(isinstance(leaf, Expr) for leaf in flatten(node.args))
        and not any(output.is_scalar or symbols_of(*output.shape) for output in node.outputs)
    )


def foldable(module: Module) -> list[Node]:
    """The nodes that depend on constants alone."""
    known: set[Value] = set()
    nodes = []
    for node in nodes_of(module):
        inputs = operands(node)
        if (
            all(value in known or isinstance(value, Constant) for value in inputs)
            and _is_static(node)
            and _total(node.outputs) - _total(inputs) <= _MOST_GROWTH_BYTES
        ):
            known.update(node.outputs)
            nodes.append(node)
    return nodes


def _affordable(nodes: list[Node], uses: Counter[Value]) -> set[Node]:
    """The nodes of each computation whose results are no larger than the weights they replace.

    Whole computations are weighed, because resizing a position table, say, passes through many
    large values on its way to a smaller one.
    """
    outside_uses = uses - Counter(value for node in nodes for value in operands(node))
    inner = []
    for node in reversed(nodes):
        grows = _total(_large(node.outputs)) > _total(set(operands(node)))
        if grows and any(outside_uses[output] for output in node.outputs):
            outside_uses.update(operands(node))  # A final broadcast stays for run time.
        else:
            inner.append(node)
    inner.reverse()

    twin = _first_equal_values(inner)
    affordable = set()
    for group in connected(inner, lambda node: _large([*operands(node), *node.outputs])):
        stored = {twin[v] for node in group for v in _large(node.outputs) if outside_uses[v]}
        read = {v for node in group for v in _large(operands(node)) if isinstance(v, Constant)}
        if _total(stored) <= _total(v for v in read if not outside_uses[v]) + SMALL_BYTES:
            affordable.update(group)
    return affordable


def _first_equal_values(nodes: list[Node]) -> dict[Value, Value]:
    """Methods often compute the same thing from a weight, and it will be stored only once."""
    first_with: dict[Hashable, Node] = {}
    twin: dict[Value, Value] = {}
    for node in nodes:
        first = first_with.setdefault((node.op, argument_key(replaced(node.args, twin))), node)
        twin.update(zip(node.outputs, first.outputs, strict=True))
    return twin


def evaluate(node: Node) -> list[Constant] | None:
    match Operator.of(node):
        case View(Constant(rows=Deferred() as rows, name=name)) if node.output.rank > 1:
            return [Constant(reshaped(rows, tuple(map(hint, node.output.shape))), name)]
        case Permute(Constant(rows=Deferred() as rows, name=name)) as order if order.axes[0] == 0:
            return [Constant(permuted(rows, order.axes), name)]
    args = map_leaves(node.args, lambda leaf: leaf.data if isinstance(leaf, Constant) else leaf)
    try:
        results = OPERATORS[node.op](*args)
    except Exception:
        return None  # The node may lie in a branch that never runs. If it runs, it fails then.
    several = results if isinstance(results, tuple) else [results]
    arrays = [np.asarray(result, order="C") for result in several]
    if [(a.dtype, a.shape) for a in arrays] != [(v.dtype, v.shape) for v in node.outputs]:
        return None
    name = max(operands(node), key=byte_count, default=node.outputs[0]).name
    return [Constant(array, name) for array in arrays]
