"""Folds an inference batch norm into the layer before it, or else into a scale and a shift."""

import numpy as np

from rushlight.compiler.ir.builder import Replacement, Rewriter, rewrite
from rushlight.compiler.ir.graph import Constant, Module, Node
from rushlight.compiler.passes.channels import FOLDABLE_DTYPES, channel_axis, in_float64, sole_layer
from rushlight.format.dtypes import Array


def fold_batch_norms(module: Module) -> None:
    rewrite(module, _fold)


def _fold(node: Node, graph: Rewriter) -> Replacement:
    affine = _scale_and_shift(node)
    if affine is None:
        return None
    scale, shift = affine
    x, dtype = node.args[0], node.output.dtype

    layer = sole_layer(graph, x)
    if layer and channel_axis(layer) == 1:
        source, weight, bias, *options = layer.args
        if isinstance(weight, Constant) and graph.uses[weight] == 1:
            scaled = _scale_outputs(layer, weight.data, scale).astype(dtype)
            shifted = (in_float64(bias, 0) * scale + shift).astype(dtype)
            folded = Constant(scaled, weight.name), Constant(shifted, node.args[3].name)
            return graph.emit_instead(layer, [source, *folded, *options])

    def per_channel(values: Array) -> Constant:
        return Constant(values.astype(dtype).reshape(len(values), *[1] * (x.rank - 2)))

    product = graph.emit_like(x, "aten::mul.Tensor", x, per_channel(scale))
    return graph.emit_like(x, "aten::add.Tensor", product, per_channel(shift), 1)


def _scale_and_shift(node: Node) -> tuple[Array, Array] | None:
    match node.op, node.args:
        case "aten::batch_norm", [
            _,
            Constant() | None as gamma,
            Constant() | None as beta,
            Constant() as mean,
            Constant() as variance,
            False,
            _,
            epsilon,
            *_,
        ] if node.output.dtype in FOLDABLE_DTYPES:
            with np.errstate(all="ignore"):
                scale = in_float64(gamma, 1) / np.sqrt(in_float64(variance, 1) + epsilon)
                shift = in_float64(beta, 0) - in_float64(mean, 0) * scale
            if scale.size and np.isfinite(scale).all() and np.isfinite(shift).all():
                return scale, shift
    return None


def _scale_outputs(layer: Node, weight: Array, scale: Array) -> Array:
    if layer.op == "aten::convolution" and layer.args[6]:
        # A transposed convolution's weight is (inputs, outputs of one group, *window).
        groups = layer.args[8]
        scale = np.repeat(scale.reshape(groups, -1), len(weight) // groups, axis=0)
    scaled: Array = weight * scale.reshape(*scale.shape, *[1] * (weight.ndim - scale.ndim))
    return scaled
