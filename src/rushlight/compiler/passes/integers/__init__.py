"""Runs on integers the layers of a model that arrives quantised.

The frontend has made plain arithmetic of every library's quantising operators and fake quantisers,
so one reading of that arithmetic serves them all. No weight is rounded again.
"""

from rushlight.compiler.ir.builder import Replacement, Rewriter, nodes_of, operands
from rushlight.compiler.ir.graph import Module, Node
from rushlight.compiler.passes.integers.activations import round_to_bytes, round_where_made
from rushlight.compiler.passes.integers.facts import BYTE_TYPES, ROUND, Facts
from rushlight.compiler.passes.integers.layers import Layers


def use_integer_layers(module: Module) -> None:
    """It comes before constant folding, which would make floats of a fake quantiser's weights."""
    if not any(map(_may_quantize, nodes_of(module))):
        return
    facts = Facts(module)
    layers = Layers(facts)

    def rule(node: Node, graph: Rewriter) -> Replacement:
        if not node.outputs or node.outputs[0] in facts.fixed:
            return None
        return round_to_bytes(node, facts) or layers.rewrite(node)

    facts.apply(rule)
    round_where_made(module)
    module.notes += layers.notes()


def _may_quantize(node: Node) -> bool:
    return node.op == ROUND or any(x.dtype in BYTE_TYPES for x in operands(node))
