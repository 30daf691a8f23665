"""Folds zero padding into the convolution that reads it.

Pooling is left alone: its own padding is skipped, not read as zeros.
"""

from rushlight.compiler.ir.builder import Replacement, Rewriter, rewrite
from rushlight.compiler.ir.graph import Module, Node


def fold_padding(module: Module) -> None:
    rewrite(module, _fold)


def _fold(node: Node, graph: Rewriter) -> Replacement:
    if node.op != "aten::convolution":
        return None
    padded, weight, bias, stride, padding, dilation, transposed, *options = node.args
    pad = graph.producer(padded, "aten::constant_pad_nd")
    if pad is None or transposed:
        return None
    image, widths, fill = pad.args
    if fill != 0 or not all(isinstance(width, int) and width >= 0 for width in widths):
        return None
    # The widths come in pairs, from the last dimension backwards.
    rank = weight.rank - 2
    before, after = widths[0::2], widths[1::2]
    if before != after or any(before[rank:]):
        return None
    extra = [*before, *[0] * rank][:rank][::-1]
    own = padding * rank if len(padding) == 1 else padding
    total = [a + b for a, b in zip(own, extra, strict=True)]
    return graph.emit_instead(
        node, [image, weight, bias, stride, total, dilation, transposed, *options]
    )
