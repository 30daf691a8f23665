"""Finds the layers that choose a mixture's experts.

They are tiny, and a small error in one sends a token to another expert. So they stay in float.
"""

from rushlight.compiler.ir.builder import nodes_of, operands
from rushlight.compiler.ir.graph import Module, Node
from rushlight.compiler.ir.operators import Embedding, GroupedLinear, Operator, Product


def find_routers(module: Module) -> set[Node]:
    """The last products before each choice of rows."""
    makers = {output: node for node in nodes_of(module) for output in node.outputs}
    waiting = [layer.ends for layer in map(GroupedLinear.of, nodes_of(module)) if layer]
    routers = set()
    while waiting:
        if node := makers.pop(waiting.pop(), None):
            operator = Operator.of(node)
            if isinstance(operator, Product):
                routers.add(node)
            elif not isinstance(operator, Embedding | GroupedLinear):
                waiting += operands(node)
    return routers
