"""What the passes that fold into a linear layer or a convolution need to know of one."""

import numpy as np

from rushlight.compiler.ir.builder import Rewriter
from rushlight.compiler.ir.graph import Argument, Constant, Node
from rushlight.format.dtypes import FLOAT32, FLOAT64, Array

FOLDABLE_DTYPES = (FLOAT32, FLOAT64)
"""In half precision a folded weight could overflow, or round to nothing."""


def sole_layer(graph: Rewriter, value: Argument) -> Node | None:
    """The layer behind the value, if nothing else reads it and its bias, if any, is constant."""
    layer = graph.sole_producer(value, "aten::linear", "aten::convolution")
    if layer is None or layer.output.dtype not in FOLDABLE_DTYPES or layer.args[1].rank < 2:
        return None
    bias = layer.args[2]
    channels = layer.output.shape[channel_axis(layer)]
    has_plain_bias = bias is None or (isinstance(bias, Constant) and bias.shape == (channels,))
    return layer if has_plain_bias and isinstance(channels, int) else None


def channel_axis(layer: Node) -> int:
    spatial_rank: int = layer.args[1].rank - 2
    return layer.output.rank - 1 - spatial_rank


def in_float64(constant: Constant | None, default: float) -> Array:
    return np.asarray(default if constant is None else constant.data, FLOAT64)
