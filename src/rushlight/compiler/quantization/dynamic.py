"""Quantises linear layers and embeddings. Their activations are quantised during each call."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from rushlight.compiler.capture import Capture
from rushlight.compiler.ir.builder import Replacement, Rewriter, rewrite
from rushlight.compiler.ir.graph import Constant, Module, Node, Value
from rushlight.compiler.ir.operators import (
    Embedding,
    Linear,
    Operator,
    QuantizedEmbedding,
    QuantizedLinear,
)
from rushlight.compiler.quantization.calibration import observe
from rushlight.compiler.quantization.options import Quantization
from rushlight.compiler.quantization.weights import Loss, find_weights, name_of, relative_error
from rushlight.format.dtypes import FLOAT16, FLOAT32, Array
from rushlight.format.layouts import Panels
from rushlight.format.packing import BLOCK, pack_unsigned
from rushlight.reference.ops.quantization import in_blocks, real_rows

_FEWEST_WEIGHTS = 1024
_INT4_BITS, _MEAN_BITS = 4 + 16 / BLOCK, 5.5
# A group's extreme is tried at each of these steps. Beyond 8 it is clipped.
_EXTREME_STEPS = (-8.0, -7.0, -7.5, -8.5, -9.0, 7.0, 7.5)
_ROWS_AT_ONCE = 1 << 16


class Packed(NamedTuple):
    words: Array
    scales: Array
    bits: int
    error: float


def quantize_dynamically(captured: Capture, options: Quantization) -> list[Loss]:
    module = captured.module
    weights = find_weights(module, options, _suits)
    importance = _importance(captured, options, weights) if options.mode == "int4" else {}
    packed = {w: _to_int4(w.data, importance[w]) for w in _may_take_int4(weights) if importance}
    _widen_the_worst(packed, total=sum(weight.data.size for weight in weights))
    packed |= {w: _to_int8(w.data, importance.get(w, 1.0)) for w in weights if w not in packed}
    _use(module, packed, weights)
    return [Loss(name_of(w, weights[w]), f"int{p.bits}", p.error) for w, p in packed.items()]


def _suits(node: Node, weight: Constant) -> bool:
    """Padding must not eat up what is saved."""
    if node.op not in (Linear.op, Embedding.op) or weight.rank != 2:
        return False
    return weight.data.size >= _FEWEST_WEIGHTS and weight.data.shape[1] >= BLOCK // 2


def _importance(
    captured: Capture, options: Quantization, weights: dict[Constant, list[Node]]
) -> dict[Constant, Array]:
    """The mean square of each input. Transformers have a few that are far larger than the rest."""
    squares: defaultdict[Value, list[Array]] = defaultdict(list)

    def see(value: Value, array: Array) -> None:
        if array.size:
            wide = array.reshape(-1, array.shape[-1]).astype(np.float64)
            rows = np.square(np.nan_to_num(wide, posinf=0, neginf=0))
            # Every row counts alike. The first token's can be a thousand times the others.
            squares[value] += [rows / rows.mean(1, keepdims=True).clip(1e-300)]

    inputs = {w: [n.operand for n in nodes if n.op == Linear.op] for w, nodes in weights.items()}
    observe(captured, options.calibration, (x for listed in inputs.values() for x in listed), see)

    def of(weight: Constant) -> Array:
        seen = [rows for x in inputs[weight] for rows in squares[x]]
        # Few samples say little, so no input is taken to be unimportant.
        mean = np.concatenate(seen).mean(0) if seen else np.zeros(weight.data.shape[1])
        return np.asarray(mean + 0.25, FLOAT32)

    return {weight: of(weight) for weight in weights}


def _may_take_int4(weights: dict[Constant, list[Node]]) -> list[Constant]:
    """Errors in an embedding or an output layer are not averaged away by any later layer."""
    total = sum(weight.data.size for weight in weights)
    linear = [w for w, nodes in weights.items() if any(map(Linear.of, nodes))]
    ends = [*linear[-1:], *(w for w, nodes in weights.items() if nodes[0].op == Embedding.op)]
    room = total * (_MEAN_BITS - _INT4_BITS)
    wide: list[Constant] = []
    for weight in dict.fromkeys(ends):
        if (cost := weight.data.size * (8 - _INT4_BITS)) <= room:
            wide, room = [*wide, weight], room - cost
    return [w for w in weights if w not in wide and np.abs(w.data).max() < np.finfo(FLOAT16).max]


def _widen_the_worst(int4: dict[Constant, Packed], total: int) -> None:
    """Drops those that lose most for their size, while the mean number of bits allows."""
    extra = 8 - _INT4_BITS
    room = total * (_MEAN_BITS - _INT4_BITS) - extra * (total - sum(w.data.size for w in int4))
    for weight in sorted(int4, key=lambda w: -(int4[w].error ** 2) / w.data.size):
        if weight.data.size * extra <= room:
            room -= weight.data.size * extra
            del int4[weight]


def _to_int8(weight: Array, importance: Array | float) -> Packed:
    scales = np.maximum(np.abs(weight).max(1, keepdims=True), 1e-30) / np.float32(127)
    steps = np.rint(weight / scales)
    words = pack_unsigned(in_blocks(steps).reshape(len(weight), -1), 8)
    return Packed(words, scales, 8, relative_error(weight, steps * scales, importance))


def _to_int4(weight: Array, importance: Array) -> Packed:
    count = max(_ROWS_AT_ONCE // weight.shape[1], 1)
    parts = [
        _search(in_blocks(weight[i : i + count]), in_blocks(importance))
        for i in range(0, len(weight), count)
    ]
    steps, scales = (np.concatenate(each) for each in zip(*parts, strict=True))
    words = pack_unsigned(steps.reshape(len(weight), -1), 4)
    rounded = real_rows(words, scales, 4)[:, : weight.shape[1]]
    return Packed(words, scales, 4, relative_error(weight, rounded, importance))


def _search(groups: Array, importance: Array) -> tuple[Array, Array]:
    """For each group, the steps and the scale of least weighted error. A scale may be negative."""

    def steps_at(scales: Array) -> Array:
        inverse = np.divide(1, scales, out=np.zeros_like(scales), where=np.abs(scales) > 1e-30)
        return np.asarray(np.rint(groups * inverse[..., None]).clip(-8, 7))

    extremes = np.take_along_axis(groups, np.abs(groups).argmax(-1)[..., None], -1)[..., 0]
    best, gains = np.zeros_like(extremes), np.zeros_like(extremes)
    for step in _EXTREME_STEPS:
        steps = steps_at(extremes / np.float32(step))
        weighted = steps * importance
        along, length = (np.einsum("...k,...k", weighted, x) for x in (groups, steps))
        fitted = along / np.maximum(length, 1e-30)
        best = np.where(fitted * along > gains, fitted, best)
        gains = np.maximum(fitted * along, gains)
    scales = best.astype(FLOAT16)
    return steps_at(scales.astype(FLOAT32)).astype(np.int8), scales


def _use(
    module: Module, packed: dict[Constant, Packed], readers: dict[Constant, list[Node]]
) -> None:
    stored: dict[Value, tuple[Constant, Constant, int]] = {}
    for weight, each in packed.items():
        words = Constant(each.words, weight.name)
        scales = Constant(each.scales, f"{weight.name}.scales")
        if any(map(Linear.of, readers[weight])):
            words.layout = scales.layout = Panels()
        stored[weight] = words, scales, each.bits

    def use_packed(node: Node, rewriter: Rewriter) -> Replacement:
        match Operator.of(node):
            case Linear(x, weight, bias) if weight in stored:
                words, scales, bits = stored[weight]
                return rewriter.emit(QuantizedLinear(x, words, scales, bias, bits), node.output)
            case Embedding(weight, indices) if weight in stored:
                words, scales, bits = stored[weight]
                table = QuantizedEmbedding(words, scales, indices, bits, width=weight.shape[1])
                return rewriter.emit(table, node.output)
        return None

    rewrite(module, use_packed)
