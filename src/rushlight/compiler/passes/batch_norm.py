"""Folds an inference batch norm into the layer before it, or else into a scale and a shift."""

from dataclasses import replace

import numpy as np

from rushlight.compiler.ir.builder import Replacement, Rewriter, rewriting
from rushlight.compiler.ir.graph import Constant, Node
from rushlight.compiler.ir.operators import Add, BatchNorm, Convolution, Layer, Multiply
from rushlight.compiler.passes.channels import FOLDABLE_DTYPES, in_float64, sole_layer
from rushlight.format.dtypes import Array, DType


@rewriting
def fold_batch_norms(node: Node, graph: Rewriter) -> Replacement:
    norm = BatchNorm.of(node)
    if norm is None or norm.mean is None or not (affine := _scale_and_shift(norm)):
        return None
    scale, shift = affine
    x, dtype = norm.x, node.output.dtype

    layer = sole_layer(graph, x)
    if layer and layer.channel_axis == 1:
        weight = layer.weight
        if isinstance(weight, Constant) and graph.uses[weight] == 1:
            scaled = Constant(_scale_outputs(layer, weight.data, scale, dtype), weight.name)
            bias = Constant((in_float64(layer.bias) * scale + shift).astype(dtype), norm.mean.name)
            return graph.emit_instead(x, replace(layer, weight=scaled, bias=bias))

    def per_channel(values: Array) -> Constant:
        return Constant(values.astype(dtype).reshape(len(values), *[1] * (x.rank - 2)))

    stretched = graph.emit(Multiply(x, per_channel(scale)), like=x)
    return graph.emit(Add(stretched, per_channel(shift)), like=x)


def _scale_and_shift(norm: BatchNorm) -> tuple[Array, Array] | None:
    given = norm.weight, norm.bias, norm.mean, norm.variance
    is_fixed = norm.variance and all(isinstance(x, Constant | None) for x in given)
    if norm.is_training or not is_fixed or norm.x.dtype not in FOLDABLE_DTYPES:
        return None
    with np.errstate(all="ignore"):
        scale = in_float64(norm.weight, 1) / np.sqrt(in_float64(norm.variance) + norm.epsilon)
        shift = in_float64(norm.bias) - in_float64(norm.mean) * scale
    return (scale, shift) if scale.size and np.isfinite([scale, shift]).all() else None


def _scale_outputs(layer: Layer, weight: Array, scale: Array, dtype: DType) -> Array:
    if isinstance(layer, Convolution) and layer.is_transposed:
        scale = np.repeat(scale.reshape(layer.groups, -1), len(weight) // layer.groups, axis=0)
    factors = scale.reshape(*scale.shape, *[1] * (weight.ndim - scale.ndim))
    scaled: Array = np.multiply(weight, factors, np.empty(weight.shape, dtype))  # in float64
    return scaled
