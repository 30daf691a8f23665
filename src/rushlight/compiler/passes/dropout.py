"""Removes dropout that drops nothing, as in evaluation mode."""

from rushlight.compiler.ir.builder import Replacement, Rewriter, rewrite
from rushlight.compiler.ir.effects import is_random
from rushlight.compiler.ir.graph import Module, Node


def remove_dropout(module: Module) -> None:
    rewrite(module, _pass_through)


def _pass_through(node: Node, graph: Rewriter) -> Replacement:
    return node.args[:1] if node.op == "aten::dropout" and not is_random(node) else None
