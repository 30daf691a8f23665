"""What the passes that fold into a linear layer or a convolution need to know of one."""

import numpy as np

from rushlight.compiler.ir.builder import Rewriter
from rushlight.compiler.ir.graph import Constant, Value
from rushlight.compiler.ir.operators import Layer
from rushlight.format.dtypes import FLOAT32, FLOAT64, Array

FOLDABLE_DTYPES = (FLOAT32, FLOAT64)
"""In half precision a folded weight could overflow, or round to nothing."""


def sole_layer(graph: Rewriter, value: Value) -> Layer | None:
    """The layer behind the value, if nothing else reads it and its bias, if any, is constant."""
    layer = Layer.of(graph.sole_producer(value))
    if layer is None or value.dtype not in FOLDABLE_DTYPES or layer.weight.rank < 2:
        return None
    bias, channels = layer.bias, value.shape[layer.channel_axis]
    has_plain_bias = bias is None or (isinstance(bias, Constant) and bias.shape == (channels,))
    return layer if has_plain_bias and isinstance(channels, int) else None


def in_float64(constant: Value | None, default: float = 0) -> Array:
    assert isinstance(constant, Constant | None)
    return np.asarray(default if constant is None else constant.data, FLOAT64)
