"""Quantises linear layers and embeddings. Their activations are quantised during each call."""

import math
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import fmean
from typing import NamedTuple, TypeAlias

import numpy as np

from rushlight.compiler.capture import Capture
from rushlight.compiler.ir.builder import Replacement, Rewriter, rewrite
from rushlight.compiler.ir.graph import Constant, Module, Node, Value
from rushlight.compiler.ir.operators import (
    BoundedLinear,
    Embedding,
    GroupedLinear,
    Linear,
    Operator,
    QuantizedEmbedding,
    QuantizedGroupedLinear,
    QuantizedLinear,
)
from rushlight.compiler.ir.symbolic import bounds, hint, prod
from rushlight.compiler.quantization.calibration import observe
from rushlight.compiler.quantization.carrying import Carrier, samples_of
from rushlight.compiler.quantization.options import Quantization
from rushlight.compiler.quantization.rounding import (
    cost_of_bounding,
    to_bounded_int8,
    to_int4,
    to_int8,
)
from rushlight.compiler.quantization.routers import find_routers
from rushlight.compiler.quantization.weights import Loss, find_weights, name_of
from rushlight.format.dtypes import FLOAT16, FLOAT32, Array
from rushlight.format.layouts import Panels
from rushlight.format.packing import BLOCK
from rushlight.runtime.binding.pool import usable_cores

_FEWEST_WEIGHTS = 1024
_INT4_BITS, _MEAN_BITS = 4 + 16 / BLOCK, 5.5
_SAMPLED_ROWS, _MOST_BOUNDING_COST = 32, 1.25
"""Trained weights have a few that set their scale anyway. Uniform ones would lose a whole bit."""

_Importance: TypeAlias = dict[Constant, Array]


class Packed(NamedTuple):
    words: Array
    scales: Array
    bits: int
    error: float
    is_bounded: bool


def quantize_dynamically(captured: Capture, options: Quantization) -> list[Loss]:
    module = captured.module
    routers = find_routers(module)
    weights = find_weights(module, options, lambda node, x: node not in routers and _suits(node, x))
    importance = _importance(captured, options, weights) if options.mode == "int4" else {}
    packed = _pack(_may_take_int4(weights) if importance else (), 4, importance)
    _widen_the_worst(packed, total=sum(weight.rows.size for weight in weights))
    if options.mode != "int4":  # whose two kinds of layer share their rounded inputs
        samples = _samples(captured, {w: weights[w][0].operand for w in _worth_bounding(weights)})
        packed |= _pack(samples, 8, importance, samples)
    packed |= _pack((weight for weight in weights if weight not in packed), 8, importance)
    _use(module, packed, weights)
    return [Loss(name_of(w, weights[w]), f"int{p.bits}", p.error) for w, p in packed.items()]


def _suits(node: Node, weight: Constant) -> bool:
    """Padding must not eat up what is saved."""
    if node.op not in (Linear.op, GroupedLinear.op, Embedding.op) or weight.rank != 2:
        return False
    return weight.rows.size >= _FEWEST_WEIGHTS and weight.rows.shape[1] >= BLOCK // 2


def _importance(
    captured: Capture, options: Quantization, weights: dict[Constant, list[Node]]
) -> _Importance:
    """The mean square of each input. Transformers have a few that are far larger than the rest."""
    sums: dict[Value, Array] = {}
    counts: Counter[Value] = Counter()

    def see(value: Value, array: Array) -> None:
        if array.size:
            wide = array.reshape(-1, array.shape[-1]).astype(np.float64)
            rows = np.square(np.nan_to_num(wide, posinf=0, neginf=0))
            # Every row counts alike. The first token's can be a thousand times the others.
            shares = rows / rows.mean(1, keepdims=True).clip(1e-300)
            sums[value] = sums.get(value, 0) + shares.sum(0)
            counts[value] += len(rows)

    inputs = {w: [n.operand for n in nodes if n.op != Embedding.op] for w, nodes in weights.items()}
    observe(captured, options.calibration, (x for listed in inputs.values() for x in listed), see)

    def of(weight: Constant) -> Array:
        seen = [x for x in inputs[weight] if x in sums]
        total = sum((sums[x] for x in seen), np.zeros(weight.rows.shape[1]))
        # Few samples say little, so no input is taken to be unimportant.
        return np.asarray(total / max(sum(counts[x] for x in seen), 1) + 0.25, FLOAT32)

    return {weight: of(weight) for weight in weights}


def _samples(captured: Capture, inputs: dict[Constant, Value]) -> dict[Constant, Array]:
    """Of what each weight multiplies in the examples. A branch that they do not take has none."""
    seen = {x: np.zeros((0, w.rows.shape[1]), FLOAT32) for w, x in inputs.items()}
    observe(captured, None, inputs.values(), lambda x, array: seen.update({x: samples_of(array)}))
    return {weight: seen[x] for weight, x in inputs.items()}


def _may_take_int4(weights: dict[Constant, list[Node]]) -> list[Constant]:
    """Errors in an embedding or an output layer are not averaged away by any later layer."""
    total = sum(weight.rows.size for weight in weights)
    linear = [w for w, nodes in weights.items() if any(map(Linear.of, nodes))]
    ends = [*linear[-1:], *(w for w, nodes in weights.items() if nodes[0].op == Embedding.op)]
    room = total * (_MEAN_BITS - _INT4_BITS)
    wide: list[Constant] = []
    for weight in dict.fromkeys(ends):
        if (cost := weight.rows.size * (8 - _INT4_BITS)) <= room:
            wide, room = [*wide, weight], room - cost
    return [w for w in weights if w not in wide and w.peak < np.finfo(FLOAT16).max]


def _worth_bounding(weights: dict[Constant, list[Node]]) -> list[Constant]:
    """All the linear layers that may have many rows, or none, so that neighbours stay alike.

    A decoder's have one row in most calls, where bounding would lose accuracy and gain nothing.
    """

    def has_many_rows(node: Node) -> bool:
        return node.op == Linear.op and bounds(prod(node.operand.shape[:-1]))[1] > 1

    def cost(weight: Constant) -> float:
        return float(cost_of_bounding(weight.rows[:_SAMPLED_ROWS]).mean())

    busy = [weight for weight, nodes in weights.items() if all(map(has_many_rows, nodes))]
    return busy if busy and fmean(map(cost, busy)) <= _MOST_BOUNDING_COST else []


def _widen_the_worst(int4: dict[Constant, Packed], total: int) -> None:
    """Drops those that lose most for their size, while the mean number of bits allows."""
    extra = 8 - _INT4_BITS
    room = total * (_MEAN_BITS - _INT4_BITS) - extra * (total - sum(w.rows.size for w in int4))
    for weight in sorted(int4, key=lambda w: -(int4[w].error ** 2) / w.rows.size):
        if weight.rows.size * extra <= room:
            room -= weight.rows.size * extra
            del int4[weight]


def _pack(
    weights: Iterable[Constant],
    bits: int,
    importance: _Importance,
    samples: dict[Constant, Array] | None = None,
) -> dict[Constant, Packed]:
    """A weight is read a few rows at a time, so no float copy of it is made.

    With `samples` of its inputs, it is bounded.
    """

    def pack(weight: Constant) -> Packed:
        rounding = to_int4 if bits == 4 else to_int8
        if samples:
            rounding = partial(to_bounded_int8, carrier=Carrier(samples[weight]))
        columns = importance.get(weight, np.ones(weight.rows.shape[1], FLOAT32))
        words, scales, errors, sizes = zip(
            *(rounding(x, columns) for x in weight.runs()), strict=True
        )
        error = math.sqrt(sum(errors) / sum(sizes)) if any(sizes) else 0.0
        return Packed(np.concatenate(words), np.concatenate(scales), bits, error, bool(samples))

    with ThreadPoolExecutor(usable_cores()) as workers:
        return dict(zip(listed := list(weights), workers.map(pack, listed), strict=True))


def _use(
    module: Module, packed: dict[Constant, Packed], readers: dict[Constant, list[Node]]
) -> None:
    stored: dict[Value, tuple[Constant, Constant, int]] = {}
    for weight, each in packed.items():
        words = Constant(each.words, weight.name)
        scales = Constant(each.scales, f"{weight.name}.scales")
        if any(map(Linear.of, readers[weight])):
            words.layout = scales.layout = Panels()
        elif experts := GroupedLinear.of(readers[weight][0]):
            words.layout = scales.layout = Panels(hint(experts.ends.numel))
        stored[weight] = words, scales, each.bits

    def use_packed(node: Node, rewriter: Rewriter) -> Replacement:
        match Operator.of(node):
            case Linear(x, Constant() as weight, bias) if weight in stored:
                words, scales, bits = stored[weight]
                if packed[weight].is_bounded:
                    return rewriter.emit(BoundedLinear(x, words, scales, bias), node.output)
                return rewriter.emit(QuantizedLinear(x, words, scales, bias, bits), node.output)
            case GroupedLinear(x, weight, ends) if weight in stored:
                words, scales, bits = stored[weight]
                experts = QuantizedGroupedLinear(x, words, scales, ends, bits)
                return rewriter.emit(experts, node.output)
            case Embedding(weight, indices) if weight in stored:
                words, scales, bits = stored[weight]
                table = QuantizedEmbedding(words, scales, indices, bits, width=weight.shape[1])
                return rewriter.emit(table, node.output)
        return None

    rewrite(module, use_packed)
