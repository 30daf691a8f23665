"""Removes dropout that drops nothing, as in evaluation mode."""

from rushlight.compiler.ir.builder import Replacement, Rewriter, rewrite
from rushlight.compiler.ir.effects import is_random
from rushlight.compiler.ir.graph import Module, Node
from rushlight.compiler.ir.operators import Dropout


def remove_dropout(module: Module) -> None:
    rewrite(module, _pass_through)


def _pass_through(node: Node, graph: Rewriter) -> Replacement:
    return node.operand if node.op == Dropout.op and not is_random(node) else None
