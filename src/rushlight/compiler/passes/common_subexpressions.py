"""Computes once what the model computes twice."""

from collections.abc import Hashable

from rushlight.compiler.ir.builder import Replacement, Rewriter, argument_key, rewrite
from rushlight.compiler.ir.effects import is_repeatable
from rushlight.compiler.ir.graph import Module, Node


def merge_common_subexpressions(module: Module) -> None:
    seen: dict[Hashable, Node] = {}

    def merge(node: Node, graph: Rewriter) -> Replacement:
        if not is_repeatable(node):
            return None
        key = (node.op, argument_key(node.args), *((v.dtype, v.shape) for v in node.outputs))
        if key in seen and graph.is_visible(seen[key]):
            return seen[key].outputs
        seen[key] = node
        return None

    rewrite(module, merge)
