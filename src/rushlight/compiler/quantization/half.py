"""Stores the weights of layers as float16."""

from dataclasses import replace

import numpy as np

from rushlight.compiler.ir.builder import Replacement, Rewriter, rewrite
from rushlight.compiler.ir.graph import Constant, Module, Node, Value
from rushlight.compiler.ir.operators import Convert, Embedding, GroupedLinear, Layer, Operator
from rushlight.compiler.quantization.options import Quantization
from rushlight.compiler.quantization.weights import Loss, find_weights, name_of
from rushlight.format.dtypes import FLOAT16, FLOAT32


def halve_weights(module: Module, options: Quantization) -> list[Loss]:
    halves: dict[Value, Constant] = {}
    losses = []
    for weight, readers in find_weights(module, options, lambda *_: True).items():
        if weight.peak <= np.finfo(FLOAT16).max:
            halves[weight], error = _halved(weight)
            losses.append(Loss(name_of(weight, readers), "fp16", error))

    def use_half(node: Node, rewriter: Rewriter) -> Replacement:
        match Operator.of(node):
            case Layer(weight=weight) | GroupedLinear(weight=weight) as layer if weight in halves:
                return rewriter.emit(replace(layer, weight=halves[weight]), like=node.output)
            case Embedding(weight) as table if weight in halves:
                narrow = Value(FLOAT16, node.output.shape)
                rows = rewriter.emit(replace(table, weight=halves[weight]), like=narrow)
                return rewriter.emit(Convert(rows, FLOAT32), like=node.output)
        return None

    rewrite(module, use_half)
    return losses


def _halved(weight: Constant) -> tuple[Constant, float]:
    """With its error, as a share of its root mean square."""
    runs, error, size = [], 0.0, 0.0
    for exact in weight.runs():
        runs.append(exact.astype(FLOAT16))
        error += float(np.square(runs[-1] - exact).sum())
        size += float(np.square(exact).sum())
    return Constant(np.concatenate(runs), weight.name), (error / size) ** 0.5 if size else 0.0
