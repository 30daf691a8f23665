"""Stores the weights of layers as float16, and says which may also compute in it."""

from dataclasses import replace

import numpy as np

from rushlight.compiler.ir.builder import Replacement, Rewriter, count_uses, rewrite
from rushlight.compiler.ir.graph import Constant, Module, Node, Value
from rushlight.compiler.ir.operators import (
    Convert,
    Convolution,
    Embedding,
    GroupedLinear,
    Layer,
    Linear,
    Operator,
)
from rushlight.compiler.ir.symbolic import Dim, hint, prod
from rushlight.compiler.quantization.options import Quantization
from rushlight.compiler.quantization.weights import Loss, find_weights, name_of
from rushlight.format.dtypes import FLOAT16, FLOAT32

_LEAST_SIDE = 32
"""With fewer terms or outputs, rounding the rows takes about as long as float16 saves."""
_MOST_ZEROS = 1e-4
"""The share that chance may leave in weights that have been rounded before."""


def halve_weights(module: Module, options: Quantization) -> list[Loss]:
    halves: dict[Value, Constant] = {}
    losses = []
    for weight, readers in find_weights(module, options, lambda *_: True).items():
        if weight.peak <= np.finfo(FLOAT16).max:
            halves[weight], error = _halved(weight)
            halves[weight].allows_halves = _suits_halves(weight, readers)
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


def forbid_halves(module: Module) -> None:
    """The weights stay in float16, and their products compute in float32."""
    for value in count_uses(module):
        if isinstance(value, Constant):
            value.allows_halves = False


def _suits_halves(weight: Constant, readers: list[Node]) -> bool:
    outputs = [_outputs_of(node) for node in readers if not Embedding.of(node)]
    sides = *outputs, prod(weight.shape[1:])
    return bool(outputs) and min(map(hint, sides)) >= _LEAST_SIDE and _is_dense(weight)


def _outputs_of(node: Node) -> Dim:
    """Of each product that reads the layer's weight where it lies."""
    match Operator.of(node):
        case Convolution(weight=weight, groups=groups, is_transposed=False):
            return weight.shape[0] // groups
        case GroupedLinear(weight=weight, ends=ends):
            return weight.shape[0] // ends.numel
        case Linear(weight=weight):
            return weight.shape[0]
    return 0


def _is_dense(weight: Constant) -> bool:
    """Halves lose what is far below a row's greatest element, so no output may ignore that.

    A pruned layer's do, and a selection's. An output that ignores everything loses nothing.
    """
    zeros = 0
    for run in weight.runs():
        counts = np.count_nonzero(run.reshape(len(run), -1), axis=1)
        zeros += int((run[0].size - counts[counts > 0]).sum())
    return zeros <= _MOST_ZEROS * weight.rows.size


def _halved(weight: Constant) -> tuple[Constant, float]:
    """With its error, as a share of its root mean square."""
    runs, error, size = [], 0.0, 0.0
    for exact in weight.runs():
        runs.append(exact.astype(FLOAT16))
        error += float(np.square(runs[-1] - exact).sum())
        size += float(np.square(exact).sum())
    return Constant(np.concatenate(runs), weight.name), (error / size) ** 0.5 if size else 0.0
