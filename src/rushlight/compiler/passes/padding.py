"""Folds zero padding into the convolution that reads it.

Pooling is left alone: its own padding is skipped, not read as zeros.
"""

from dataclasses import replace

from rushlight.compiler.ir.builder import Replacement, Rewriter, rewriting
from rushlight.compiler.ir.graph import Node
from rushlight.compiler.ir.operators import Convolution, Pad, QuantizedConvolution
from rushlight.reference.ops.operands import per_dimension


@rewriting
def fold_padding(node: Node, graph: Rewriter) -> Replacement:
    layer = Convolution.of(node) or QuantizedConvolution.of(node)
    if layer is None or not (pad := Pad.of(graph.producer(layer.x))):
        return None
    plain = layer if isinstance(layer, Convolution) else layer.plain
    if plain.is_transposed:
        return None
    if pad.fill != 0 or not all(isinstance(width, int) and width >= 0 for width in pad.widths):
        return None
    before, after = pad.sides
    if before != after or any(before[:2]):
        return None
    own = per_dimension(layer.padding, plain.weight.rank - 2)
    total = [a + b for a, b in zip(own, before[2:], strict=True)]
    return graph.emit(replace(layer, x=pad.x, padding=total), like=node.output)
