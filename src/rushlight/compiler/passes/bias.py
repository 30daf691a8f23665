"""Makes a constant that is added to each output channel of a layer part of the layer's bias."""

import numpy as np

from rushlight.compiler.ir.builder import Replacement, Rewriter, rewrite
from rushlight.compiler.ir.graph import Argument, Constant, Module, Node, Value
from rushlight.compiler.ir.symbolic import hint
from rushlight.compiler.passes.channels import channel_axis, in_float64, sole_layer


def fuse_biases(module: Module) -> None:
    rewrite(module, _fuse)


def _fuse(node: Node, graph: Rewriter) -> Replacement:
    match node.op, node.args:
        case "aten::add.Tensor", [y, Constant() as addend, int() | float() as alpha]:
            return _add_to_bias(graph, node.output, y, addend, alpha)
        case "aten::sub.Tensor", [y, Constant() as addend, int() | float() as alpha]:
            return _add_to_bias(graph, node.output, y, addend, -alpha)
        case "aten::add.Tensor", [Constant() as addend, y, 1]:
            return _add_to_bias(graph, node.output, y, addend, 1)
    return None


def _add_to_bias(
    graph: Rewriter, total: Value, y: Argument, addend: Constant, alpha: float
) -> Replacement:
    layer = sole_layer(graph, y)
    if layer is None or (total.dtype, total.shape) != (y.dtype, y.shape):
        return None
    axis = channel_axis(layer)
    aligned = (1,) * (total.rank - addend.rank) + addend.data.shape
    if any(size != 1 for position, size in enumerate(aligned) if position != axis):
        return None
    source, weight, bias, *options = layer.args
    with np.errstate(all="ignore"):
        summed = in_float64(bias, 0) + alpha * in_float64(addend, 0).reshape(-1)
        data = np.broadcast_to(summed, hint(total.shape[axis])).astype(total.dtype)
    return graph.emit_instead(layer, [source, weight, Constant(data, addend.name), *options])
