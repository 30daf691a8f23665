"""Stores the weights of layers as float16."""

import numpy as np

from rushlight.compiler.ir.builder import Replacement, Rewriter, replaced, rewrite
from rushlight.compiler.ir.graph import Constant, Module, Node
from rushlight.compiler.quantization.options import Quantization
from rushlight.compiler.quantization.weights import (
    EMBEDDING,
    Loss,
    find_weights,
    name_of,
    relative_error,
    weight_of,
)
from rushlight.format.dtypes import FLOAT16, FLOAT32


def halve_weights(module: Module, options: Quantization) -> list[Loss]:
    halves, losses = {}, []
    for weight, readers in find_weights(module, options, lambda node: True).items():
        if np.abs(weight.data).max() <= np.finfo(FLOAT16).max:
            halves[weight] = half = Constant(weight.data.astype(FLOAT16), weight.name)
            losses.append(
                Loss(name_of(weight, readers), "fp16", relative_error(weight.data, half.data))
            )

    def use_half(node: Node, rewriter: Rewriter) -> Replacement:
        if (weight := weight_of(node)) not in halves:
            return None
        assert weight is not None
        args = replaced(node.args, {weight: halves[weight]})
        if node.op != EMBEDDING:
            return rewriter.emit_like(node.output, node.op, *args)
        rows = rewriter.emit(node.op, args, FLOAT16, node.output.shape)
        return rewriter.emit_like(
            node.output, "aten::_to_copy", rows, FLOAT32, *[None] * 3, False, None
        )

    rewrite(module, use_half)
    return losses
