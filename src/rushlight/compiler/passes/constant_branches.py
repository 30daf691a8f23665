"""Resolves control flow whose condition is constant. It is part of constant folding."""

from rushlight.compiler.ir.builder import blocks_of
from rushlight.compiler.ir.graph import Block, Condition, Constant, Module, Node
from rushlight.compiler.ir.operators import If, Loop, Operator


def inline_constant_branches(module: Module) -> bool:
    """Returns whether there were any."""
    found = False
    for method in module.methods:
        for block in reversed(blocks_of(method.body)):
            for node in list(block.nodes):
                if taken := _what_runs(node):
                    found, position = True, block.nodes.index(node)
                    block.nodes[position : position + 1] = taken.nodes
                    method.replace(dict(zip(node.outputs, taken.outputs, strict=True)))
    return found


def _what_runs(node: Node) -> Block | None:
    match Operator.of(node):
        case If(condition, then, otherwise) if not node.binds and _truth(condition) is not None:
            return then if _truth(condition) else otherwise
        case Loop() as loop if _truth(loop.condition) is False and not loop.rows:
            return Block(results=[*loop.initial])
    return None


def _truth(condition: Condition) -> bool | None:
    if isinstance(condition, Constant):
        return bool(condition.data.item())
    return condition if isinstance(condition, bool) else None
