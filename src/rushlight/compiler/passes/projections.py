"""Merges linear layers that read one input, such as attention's query, key and value.

One wide product reads the input once, and threads meet once where they met three times.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from rushlight.compiler.ir.builder import blocks_in, count_uses
from rushlight.compiler.ir.effects import writes_before
from rushlight.compiler.ir.graph import Block, Constant, Module, Node, Value
from rushlight.compiler.ir.operators import Linear, Slice
from rushlight.compiler.ir.symbolic import hint
from rushlight.format.deferred import joined
from rushlight.format.dtypes import DType


class _Projection(NamedTuple):
    node: Node
    weight: Constant
    bias: Constant | None


def merge_projections(module: Module) -> None:
    groups = [(block, layers) for block in blocks_in(module) for layers in _siblings(block)]
    uses = count_uses(module)
    merged_uses = Counter(tuple(x.weight for x in layers) for _, layers in groups)

    @cache
    def join(parts: tuple[Constant, ...]) -> Constant:
        whole = Constant(joined([part.rows for part in parts]), parts[0].name)
        whole.allows_halves = parts[0].allows_halves
        return whole

    @cache
    def zeros(weight: Constant, dtype: DType) -> Constant:
        return Constant(np.zeros(len(weight.rows), dtype), f"{weight.name}.bias")

    for block, layers in groups:
        weights = tuple(x.weight for x in layers)
        # A weight that is also used alone would be stored twice.
        if all(uses[weight] == merged_uses[weights] for weight in weights):
            biases = (x.bias or zeros(x.weight, x.node.output.dtype) for x in layers)
            bias = join(tuple(biases)) if any(x.bias for x in layers) else None
            _merge(block, [x.node for x in layers], join(weights), bias)


def _siblings(block: Block) -> Iterator[list[_Projection]]:
    groups: defaultdict[Hashable, list[_Projection]] = defaultdict(list)
    for node, writes in writes_before(block.nodes).items():
        if node.epilogue or not node.region or node.region.is_final:
            continue
        match Linear.of(node):
            case Linear(x, Constant(rank=2, layout=None) as weight, Constant() | None as bias):
                if bias is None or bias.shape == weight.shape[:1]:
                    types = weight.dtype, weight.allows_halves, (bias or node.output).dtype
                    groups[node.region, x, types, writes].append(_Projection(node, weight, bias))
    return (layers for layers in groups.values() if len(layers) > 1)


def _merge(block: Block, layers: list[Node], weight: Constant, bias: Constant | None) -> None:
    """Each layer becomes a slice of the one product."""
    first = layers[0]
    whole = Value(first.output.dtype, (*first.output.shape[:-1], weight.shape[0]))
    arguments = replace(Linear.read(first), weight=weight, bias=bias).args
    merged = Node(Linear.op, arguments, [whole], origin=first.origin, region=first.region)
    block.nodes.insert(block.nodes.index(first), merged)
    start = 0
    for layer in layers:
        stop = start + hint(layer.output.shape[-1])
        Slice(whole, whole.rank - 1, start, stop).overwrite(layer)
        start = stop
