"""Resolves control flow whose condition is constant. It is part of constant folding."""

from rushlight.compiler.ir.builder import replaced
from rushlight.compiler.ir.graph import IF, LOOP, Argument, Block, Constant, Module, Node, Value


def inline_constant_branches(module: Module) -> bool:
    """Returns whether there were any."""
    found = False
    for method in module.methods:
        replacements: dict[Value, Value] = {}
        found |= _inline(method.body, replacements)
        finals = replaced(list(method.updates.values()), replacements)
        method.updates = dict(zip(method.updates, finals, strict=True))
    return found


def _inline(block: Block, replacements: dict[Value, Value]) -> bool:
    found = False
    nodes = []
    for node in block.nodes:
        node.args = replaced(node.args, replacements)
        for inner in node.nested:
            found |= _inline(inner, replacements)
        taken = _what_runs(node)
        if taken is None:
            nodes.append(node)
        else:
            found = True
            nodes += taken.nodes
            replacements.update(zip(node.outputs, taken.results, strict=True))
    block.nodes = nodes
    block.results = replaced(block.results, replacements)
    return found


def _what_runs(node: Node) -> Block | None:
    if node.op == IF and not node.binds and (truth := _truth(node.args[0])) is not None:
        return node.blocks[0 if truth else 1]
    if node.op == LOOP and _truth(node.args[1]) is False:
        carried = node.args[2:]
        return Block(results=carried) if len(carried) == len(node.outputs) else None
    return None


def _truth(condition: Argument) -> bool | None:
    if isinstance(condition, Constant):
        return bool(condition.data.item())
    return condition if isinstance(condition, bool) else None
