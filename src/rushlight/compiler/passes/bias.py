"""Makes a constant that is added to each output channel of a layer part of the layer's bias."""

from dataclasses import replace

import numpy as np

from rushlight.compiler.ir.builder import Replacement, Rewriter, rewriting
from rushlight.compiler.ir.graph import Constant, Node, Value
from rushlight.compiler.ir.operators import Add, Operator, Subtract
from rushlight.compiler.ir.symbolic import hint
from rushlight.compiler.passes.channels import in_float64, sole_layer


@rewriting
def fuse_biases(node: Node, graph: Rewriter) -> Replacement:
    match Operator.of(node):
        case Add(Value() as y, Constant() as addend, int() | float() as alpha):
            return _add_to_bias(graph, node.output, y, addend, alpha)
        case Subtract(Value() as y, Constant() as addend, int() | float() as alpha):
            return _add_to_bias(graph, node.output, y, addend, -alpha)
        case Add(Constant() as addend, Value() as y, alpha=1):
            return _add_to_bias(graph, node.output, y, addend, 1)
    return None


def _add_to_bias(
    graph: Rewriter, total: Value, y: Value, addend: Constant, alpha: float
) -> Replacement:
    layer = sole_layer(graph, y)
    if layer is None or (total.dtype, total.shape) != (y.dtype, y.shape):
        return None
    aligned = (1,) * (total.rank - addend.rank) + addend.data.shape
    if any(size != 1 for axis, size in enumerate(aligned) if axis != layer.channel_axis):
        return None
    with np.errstate(all="ignore"):
        summed = in_float64(layer.bias) + alpha * in_float64(addend).reshape(-1)
        data = np.broadcast_to(summed, hint(total.shape[layer.channel_axis])).astype(total.dtype)
    return graph.emit_instead(y, replace(layer, bias=Constant(data, addend.name)))
