"""Removes dropout that drops nothing, as in evaluation mode."""

from rushlight.compiler.ir.builder import Replacement, Rewriter, rewriting
from rushlight.compiler.ir.effects import is_random
from rushlight.compiler.ir.graph import Node
from rushlight.compiler.ir.operators import Dropout


@rewriting
def remove_dropout(node: Node, graph: Rewriter) -> Replacement:
    return node.operand if node.op == Dropout.op and not is_random(node) else None
