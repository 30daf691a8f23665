"""Merges linear layers that read one input, such as attention's query, key and value.

One wide product reads the input once, and threads meet once where they met three times.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from functools import cache

import numpy as np

from rushlight.compiler.ir.builder import blocks_of, count_uses
from rushlight.compiler.ir.effects import with_nested
from rushlight.compiler.ir.graph import Block, Constant, Module, Node, Value, is_in_place
from rushlight.compiler.ir.symbolic import hint
from rushlight.format.dtypes import DType


def merge_projections(module: Module) -> None:
    blocks = [block for method in module.methods for block in blocks_of(method.body)]
    groups = [(block, layers) for block in blocks for layers in _siblings(block)]
    uses, merged_uses = count_uses(module), Counter(_weights(layers) for _, layers in groups)

    @cache
    def join(parts: tuple[Constant, ...]) -> Constant:
        return Constant(np.concatenate([part.data for part in parts]), parts[0].name)

    @cache
    def zeros(weight: Constant, dtype: DType) -> Constant:
        return Constant(np.zeros(len(weight.data), dtype), f"{weight.name}.bias")

    for block, layers in groups:
        weights = _weights(layers)
        # A weight that is also used alone would be stored twice.
        if all(uses[weight] == merged_uses[weights] for weight in weights):
            has_bias = any(layer.args[2] for layer in layers)
            biases = (x.args[2] or zeros(x.args[1], x.output.dtype) for x in layers)
            _merge(block, layers, join(weights), join(tuple(biases)) if has_bias else None)


def _weights(layers: list[Node]) -> tuple[Constant, ...]:
    return tuple(layer.args[1] for layer in layers)


def _siblings(block: Block) -> Iterator[list[Node]]:
    groups: defaultdict[Hashable, list[Node]] = defaultdict(list)
    writes = 0
    for node in block.nodes:
        writes += any(map(is_in_place, with_nested(node)))
        if node.op != "aten::linear" or node.epilogue or not node.region or node.region.is_final:
            continue
        x, weight, bias = node.args
        is_fixed = isinstance(weight, Constant) and weight.rank == 2 and weight.layout is None
        has_plain_bias = isinstance(bias, Constant) and bias.shape == weight.shape[:1]
        if is_fixed and (bias is None or has_plain_bias):
            groups[node.region, x, weight.dtype, (bias or node.output).dtype, writes].append(node)
    return (layers for layers in groups.values() if len(layers) > 1)


def _merge(block: Block, layers: list[Node], weight: Constant, bias: Constant | None) -> None:
    """Each layer becomes a slice of the one product."""
    first = layers[0]
    whole = Value(first.output.dtype, (*first.output.shape[:-1], weight.shape[0]))
    arguments = [first.args[0], weight, bias]
    merged = Node(first.op, arguments, [whole], origin=first.origin, region=first.region)
    block.nodes.insert(block.nodes.index(first), merged)
    start = 0
    for layer in layers:
        stop = start + hint(layer.output.shape[-1])
        layer.op, layer.args = "aten::slice.Tensor", [whole, whole.rank - 1, start, stop, 1]
        start = stop
