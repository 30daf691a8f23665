"""Folds a factor or a term for each channel into the layer of integers before it.

Training for quantisation leaves a batch norm there, and the weights themselves cannot take it.
"""

from dataclasses import replace

import numpy as np

from rushlight.compiler.ir import operators as ir
from rushlight.compiler.ir.builder import Replacement, Rewriter, rewriting
from rushlight.compiler.ir.graph import Constant, Node, Value
from rushlight.format.dtypes import FLOAT32, FLOAT64

_DIVIDE = "aten::div.Tensor"


@rewriting
def fold_channel_factors(node: Node, graph: Rewriter) -> Replacement:
    match node.op, node.args:
        case ir.Add.op, [Value() as y, Constant() as given, 1]:
            pass
        case op, [Value() as y, Constant() as given] if op in (ir.Multiply.op, _DIVIDE):
            pass
        case _:
            return None
    layer = ir.ByteLayer.of(graph.sole_producer(y))
    if layer is None or (node.output.dtype, node.output.shape) != (y.dtype, y.shape):
        return None
    channel_axis = y.rank + 1 - layer.words.rank
    aligned = (1,) * (y.rank - given.rank) + given.shape
    if any(size != 1 for axis, size in enumerate(aligned) if axis != channel_axis):
        return None
    numbers, bias = given.data.astype(FLOAT64).ravel(), layer.bias.data
    scales = layer.scales.data.reshape(-1, len(bias))
    with np.errstate(all="ignore"):
        if node.op == ir.Add.op:
            bias = (bias + numbers).astype(FLOAT32)
        else:
            factors = 1 / numbers if node.op == _DIVIDE else numbers
            scales, bias = (scales * factors).astype(FLOAT32), (bias * factors).astype(FLOAT32)
    if not (np.isfinite(scales).all() and np.isfinite(bias).all()):
        return None
    units, terms = Constant(scales.ravel(), layer.scales.name), Constant(bias, layer.bias.name)
    return graph.emit_instead(y, replace(layer, scales=units, bias=terms))
