"""Quantises convolutions, and the activations between them on grids fixed by calibration.

The graph stays in floats. A value that is rounded to bytes is one that a backend stores as bytes.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Container
from dataclasses import replace
from functools import partial

import numpy as np

from rushlight.compiler.capture import Capture
from rushlight.compiler.ir.builder import (
    Replacement,
    Rewriter,
    blocks_in,
    count_uses,
    nodes_of,
    operands,
    rewrite,
)
from rushlight.compiler.ir.graph import Constant, Module, Node, Value
from rushlight.compiler.ir.operators import (
    Add,
    Concatenate,
    Convolution,
    MaxPool,
    Operator,
    Pad,
    QuantizedConvolution,
    RoundToBytes,
)
from rushlight.compiler.quantization.calibration import observe
from rushlight.compiler.quantization.filling import fill_words
from rushlight.compiler.quantization.options import Quantization
from rushlight.compiler.quantization.ranges import Statistics
from rushlight.compiler.quantization.weights import Loss, find_weights, name_of
from rushlight.format.dtypes import FLOAT32, Array
from rushlight.format.layouts import Panels
from rushlight.format.packing import (
    MOST_BYTE_TERMS,
    SUMMED_STEPS,
    Grid,
    pack_signed,
    reach_of_quads,
)
from rushlight.reference.ops.quantization import in_blocks, pair_range

_CLAMPS = ("aten::relu", "aten::hardtanh", "aten::clamp")
_GATHERS = ("aten::index.Tensor", "aten::index_select")
"""Nearest upsampling is one."""
_LEAST_TERMS_FOR_QUADS = 64
"""A shallower sum spends too little time on its products to give up any range for them."""


def quantize_statically(
    captured: Capture, options: Quantization, rounds_results: bool
) -> list[Loss]:
    """XNNPACK needs `rounds_results`: it has bytes on both sides of every convolution and sum."""
    module = captured.module
    suits = partial(_suits, takes_depthwise=rounds_results)
    fill_words(module, find_weights(module, options, suits))
    weights = find_weights(module, options, suits)
    layers = [node for nodes in weights.values() for node in nodes]
    results = _results(module, layers) if rounds_results else []
    rounded = [*(node.operand for node in layers), *results]
    statistics: defaultdict[Value, Statistics] = defaultdict(Statistics)
    observe(captured, options.calibration, rounded, lambda x, array: statistics[x].add(array))
    # A branch that calibration never took stays in float.
    chosen = {x: seen.best_grid() for x, seen in statistics.items() if seen.has_samples}
    weights = {w: nodes for w, nodes in weights.items() if all(n.operand in chosen for n in nodes)}

    grids = _shared(module, {x: grid for x, (grid, _) in chosen.items()}, not rounds_results)
    losses = []
    for weight, nodes in weights.items():
        steps, scales = _to_int8(weight.data)
        words, per_channel = Constant(pack_signed(steps), weight.name), Constant(scales.ravel())
        first, rounded_weight = Convolution.read(nodes[0]), steps * scales
        words.layout = None if first.is_depthwise else Panels(first.groups)
        for node in nodes:
            layer = Convolution.read(node)
            x, grid, window = layer.x, grids[layer.x], (layer.stride, layer.padding, layer.dilation)
            bias = _corrected(layer, weight.data - rounded_weight, statistics[x].channel_means)
            packed = QuantizedConvolution(
                x, grid.scale, grid.zero_point, words, per_channel, bias, *window, layer.groups
            )
            packed.overwrite(node)
        error = math.hypot(_relative_error(weight.data, rounded_weight), chosen[first.x][1])
        losses.append(Loss(name_of(weight, nodes), "int8", error))
    if rounds_results:
        _bring_clamps_forward(module, grids)
    else:
        _round_parts(module, grids)
    _round(module, grids)
    return losses


def _suits(node: Node, weight: Constant, takes_depthwise: bool) -> bool:
    """Our own depthwise kernels compute in floats, so bytes would only cost time and accuracy."""
    layer = Convolution.of(node)
    if layer is None or layer.is_transposed or (layer.is_depthwise and not takes_depthwise):
        return False
    is_packable = layer.groups == 1 or weight.shape[1] % 4 == 0 or layer.is_depthwise
    is_plain = not isinstance(layer.x, Constant) and isinstance(layer.bias, Constant | None)
    return is_plain and is_packable and weight.data[0].size <= MOST_BYTE_TERMS


def _results(module: Module, layers: list[Node]) -> list[Value]:
    """Those of the layers and of sums of two of them, each after its clamp if it has one."""
    uses = count_uses(module)
    clamping = (node for node in nodes_of(module) if node.op in _CLAMPS)
    clamps = {node.operand: node.output for node in clamping if uses[node.operand] == 1}
    results = {clamps.get(node.output, node.output): None for node in layers}
    inputs = {node.operand for node in layers}
    for node in nodes_of(module):
        terms = operands(node)
        if _keeps_grid(node) and terms[0] in results:
            results[node.outputs[0]] = None
        is_sum = node.op == Add.op and len(terms) == 2
        if is_sum and all(x in results or x in inputs for x in terms):
            results[clamps.get(node.output, node.output)] = None
    return list(results)


def _relative_error(exact: Array, rounded: Array) -> float:
    error, size = (float(np.square(x).sum()) for x in (rounded - exact, exact))
    return math.sqrt(error / size) if size else 0.0


def _to_int8(weight: Array) -> tuple[Array, Array]:
    """Neighbouring inputs share a range, so that sums of their products fit 16 bits.

    Rounding moves each of them by less than a step, for which the range leaves room.
    """
    if weight.shape[1] % 8 == 0 and weight[0].size >= _LEAST_TERMS_FOR_QUADS:
        scales = reach_of_quads(weight) / np.float32(SUMMED_STEPS - 3)
    else:
        pairs = pair_range(in_blocks(np.moveaxis(weight, 1, -1))).reshape(len(weight), -1)
        scales = pairs.max(1) / np.float32(SUMMED_STEPS - 2)
    scales = np.maximum(scales, 1e-12).reshape(-1, *[1] * (weight.ndim - 1))
    return _rounded_by_window(weight / scales), scales


def _rounded_by_window(steps: Array) -> Array:
    """Neighbouring pixels are alike, so errors that cancel over a window mostly vanish.

    As many of its taps go up as keep their total: those with the largest remainders.
    """
    taps = steps.reshape(*steps.shape[:2], -1)
    whole = np.floor(taps)
    ranks = (whole - taps).argsort(-1).argsort(-1)
    raised = np.rint((taps - whole).sum(-1, keepdims=True))
    return np.asarray(whole + (ranks < raised)).reshape(steps.shape)


def _corrected(layer: Convolution, lost: Array, means: Array) -> Constant:
    """The bias, with what rounding the weights takes from the mean of each result."""
    bias, groups = layer.bias, layer.groups
    assert isinstance(bias, Constant | None)
    by_input = lost.reshape(groups, len(lost) // groups, lost.shape[1], -1).sum(-1)
    shift = np.einsum("goi,gi->go", by_input, means.reshape(groups, -1)).ravel()
    return Constant((shift + (bias.data if bias else 0)).astype(FLOAT32), bias.name if bias else "")


def _keeps_grid(node: Node) -> bool:
    """Whether rounding before it is the same as rounding after."""
    match Operator.of(node):
        case Pad(fill=0) | MaxPool():
            return True
    return False


def _sources(node: Node, has_copies: bool) -> list[Value]:
    """The values that may be rounded in place of the node's result, which only picks from them."""
    if has_copies and (cat := Concatenate.of(node)):
        return cat.parts if all(part.dtype == FLOAT32 for part in cat.parts) else []
    return [node.operand] if _keeps_grid(node) or (has_copies and node.op in _GATHERS) else []


def _shared(module: Module, grids: dict[Value, Grid], has_copies: bool) -> dict[Value, Grid]:
    """Gives one grid to both sides of each node that keeps it.

    `has_copies` says whether the backend can also join and gather bytes.
    """
    uses = count_uses(module)
    picking = {node: parts for node in nodes_of(module) if (parts := _sources(node, has_copies))}
    wishes: defaultdict[Value, Counter[Grid]] = defaultdict(Counter)
    for node, sources in reversed(picking.items()):
        if (grid := grids.get(node.outputs[0])) is None:
            continue
        for source in sources:
            wishes[source][grid] += 1
            if wishes[source][grid] == uses[source]:
                grids[source] = grid
    for node, (source, *others) in picking.items():
        if not others and source in grids and node.outputs[0] in grids:
            grids[node.outputs[0]] = grids[source]
    return grids


def _round_parts(module: Module, grids: dict[Value, Grid]) -> None:
    """A part of a concatenation that its other readers need otherwise is rounded on its way in."""
    made = {node.outputs[0] for node in nodes_of(module) if _can_round(node)}
    for block in blocks_in(module):
        for node in [node for node in block.nodes if node.op == Concatenate.op]:
            if node.output not in grids or not (parts := [*_sources(node, has_copies=True)]):
                continue
            for n, part in enumerate(parts):
                if part not in made or grids.get(part) != grids[node.output]:
                    parts[n] = Value(part.dtype, part.shape)
                    rounding = RoundToBytes(part, *grids[node.output])
                    early = Node(rounding.op, rounding.args, [parts[n]], origin=node.origin)
                    block.nodes.insert(block.nodes.index(node), early)
            replace(Concatenate.read(node), parts=parts).overwrite(node)


def _can_round(node: Node) -> bool:
    return bool(node.outputs) and not node.blocks and not node.binds


def _bring_clamps_forward(module: Module, rounded: Container[Value]) -> None:
    """Each goes right after what it clamps, or a region could end between the two."""
    for block in blocks_in(module):
        places = {x: n for n, node in enumerate(block.nodes) for x in node.outputs}
        order: dict[Node, float] = {node: n for n, node in enumerate(block.nodes)}
        for node in block.nodes:
            is_plain_clamp = node.op in _CLAMPS and operands(node) == [node.operand]
            if is_plain_clamp and node.output in rounded and node.operand in places:
                order[node] = order[block.nodes[places[node.operand]]] + 0.5
        block.nodes.sort(key=order.__getitem__)


def _round(module: Module, grids: dict[Value, Grid]) -> None:
    """Rounds each value where it is made, so that all of its readers share the bytes."""

    def round_result(node: Node, rewriter: Rewriter) -> Replacement:
        if not _can_round(node) or node.outputs[0] not in grids:
            return None
        exact, *others = rewriter.emit_copy(node)
        return [rewriter.emit(RoundToBytes(exact, *grids[node.outputs[0]]), like=exact), *others]

    rewrite(module, round_result)
