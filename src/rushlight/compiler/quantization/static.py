"""Quantises convolutions, and the activations between them on grids fixed by calibration.

The graph stays in floats. A value that is rounded to bytes is one that a backend stores as bytes.
"""

import math
from collections import defaultdict

import numpy as np

from rushlight.compiler.capture import Capture
from rushlight.compiler.ir.builder import (
    Replacement,
    Rewriter,
    count_uses,
    nodes_of,
    operands,
    rewrite,
)
from rushlight.compiler.ir.graph import Constant, Module, Node, Value
from rushlight.compiler.quantization.calibration import observe
from rushlight.compiler.quantization.options import Quantization
from rushlight.compiler.quantization.ranges import Statistics
from rushlight.compiler.quantization.weights import (
    CONVOLUTION,
    Loss,
    find_weights,
    name_of,
    relative_error,
    weight_of,
)
from rushlight.format.dtypes import FLOAT32, Array
from rushlight.format.layouts import Panels
from rushlight.format.packing import Grid, pack_signed
from rushlight.reference.ops.quantization import in_blocks, pair_range

ROUND = "rushlight::round_to_bytes"
_CLAMPS = ("aten::relu", "aten::hardtanh", "aten::clamp")
# Beyond this many terms, a sum of byte products could overflow 32 bits.
_MOST_TERMS = 1 << 16


def quantize_statically(
    captured: Capture, options: Quantization, rounds_results: bool
) -> list[Loss]:
    """XNNPACK needs `rounds_results`: it has bytes on both sides of every convolution and sum."""
    module = captured.module
    weights = find_weights(module, options, _suits)
    layers = [node for nodes in weights.values() for node in nodes]
    rounded = [node.args[0] for node in layers] + (
        _results(module, layers) if rounds_results else []
    )
    statistics: defaultdict[Value, Statistics] = defaultdict(Statistics)
    observe(
        captured, options.calibration, rounded, lambda value, array: statistics[value].add(array)
    )
    # A branch that calibration never took stays in float.
    chosen = {
        x: each.best_grid() for x, each in statistics.items() if each.channel_means is not None
    }
    weights = {w: nodes for w, nodes in weights.items() if all(n.args[0] in chosen for n in nodes)}

    grids = _shared(module, {x: grid for x, (grid, _) in chosen.items()})
    arguments, losses = {}, []
    for weight, nodes in weights.items():
        steps, scales = _to_int8(weight.data)
        words, per_channel = Constant(pack_signed(steps), weight.name), Constant(scales.ravel())
        words.layout = None if _is_depthwise(nodes[0]) else Panels(nodes[0].args[-1])
        for node in nodes:
            x, _, bias, stride, padding, dilation, *_, groups = node.args
            bias = _corrected(
                bias, weight.data - steps * scales, statistics[x].channel_means, groups
            )
            arguments[node] = [
                *grids[x],
                words,
                per_channel,
                bias,
                stride,
                padding,
                dilation,
                groups,
            ]
        error = math.hypot(relative_error(weight.data, steps * scales), chosen[nodes[0].args[0]][1])
        losses.append(Loss(name_of(weight, nodes), "int8", error))

    for node, rest in arguments.items():
        node.op, node.args = "rushlight::quantized_convolution", [node.args[0], *rest]
    _round(module, grids)
    return losses


def _is_depthwise(node: Node) -> bool:
    return bool(node.args[-1] == node.args[0].shape[1] == node.output.shape[1] != 1)


def _suits(node: Node) -> bool:
    if node.op != CONVOLUTION or (weight := weight_of(node)) is None:
        return False
    x, _, bias, _, _, _, is_transposed, _, groups = node.args
    is_packable = groups == 1 or weight.shape[1] % 4 == 0 or _is_depthwise(node)
    is_plain = not isinstance(x, Constant) and (bias is None or isinstance(bias, Constant))
    return is_plain and is_packable and not is_transposed and weight.data[0].size <= _MOST_TERMS


def _results(module: Module, layers: list[Node]) -> list[Value]:
    """Those of the layers and of sums of two of them, each after its clamp if it has one."""
    uses = count_uses(module)
    clamps = {
        n.args[0]: n.output for n in nodes_of(module) if n.op in _CLAMPS and uses[n.args[0]] == 1
    }
    results = {clamps.get(node.output, node.output): None for node in layers}
    inputs = {node.args[0] for node in layers}
    for node in nodes_of(module):
        terms = operands(node)
        if _keeps_grid(node) and terms[0] in results:
            results[node.outputs[0]] = None
        if (
            node.op == "aten::add.Tensor"
            and len(terms) == 2
            and all(x in results or x in inputs for x in terms)
        ):
            results[clamps.get(node.output, node.output)] = None
    return list(results)


def _to_int8(weight: Array) -> tuple[Array, Array]:
    """Neighbouring inputs are held to the same rule as a block of activations."""
    extents = pair_range(in_blocks(np.moveaxis(weight, 1, -1))).reshape(len(weight), -1).max(1)
    scales = (np.maximum(extents, 1e-10) / np.float32(127)).reshape(-1, *[1] * (weight.ndim - 1))
    return np.rint(weight / scales), scales


def _corrected(bias: Constant | None, lost: Array, means: Array | None, groups: int) -> Constant:
    """Adds what rounding the weights takes from the mean of each result."""
    assert means is not None
    by_input = lost.reshape(groups, len(lost) // groups, lost.shape[1], -1).sum(-1)
    shift = np.einsum("goi,gi->go", by_input, means.reshape(groups, -1)).ravel()
    return Constant((shift + (bias.data if bias else 0)).astype(FLOAT32), bias.name if bias else "")


def _keeps_grid(node: Node) -> bool:
    """Whether rounding before it is the same as rounding after."""
    is_padding = node.op == "aten::constant_pad_nd" and node.args[2] == 0
    return is_padding or node.op.startswith("aten::max_pool")


def _shared(module: Module, grids: dict[Value, Grid]) -> dict[Value, Grid]:
    """Gives one grid to both sides of each node that keeps it."""
    uses, keeping = count_uses(module), list(filter(_keeps_grid, nodes_of(module)))
    for node in reversed(keeping):
        if node.outputs[0] in grids and uses[node.args[0]] == 1:
            grids[node.args[0]] = grids[node.outputs[0]]
    for node in keeping:
        if node.args[0] in grids and node.outputs[0] in grids:
            grids[node.outputs[0]] = grids[node.args[0]]
    return grids


def _round(module: Module, grids: dict[Value, Grid]) -> None:
    """Rounds each value where it is made, so that all of its readers share the bytes."""

    def round_result(node: Node, rewriter: Rewriter) -> Replacement:
        if not node.outputs or node.outputs[0] not in grids or node.blocks or node.binds:
            return None
        exact = rewriter.emit_copy(node)
        return [rewriter.emit_like(exact[0], ROUND, exact[0], *grids[node.outputs[0]]), *exact[1:]]

    rewrite(module, round_result)
