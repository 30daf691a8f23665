"""Finds attention that a model spells out as a product, a softmax and another product.

Whatever the first product's epilogue does to the scores is kept as it is, so scales, masks, biases
and caps mean exactly what they did. The graph is left alone: only lowering sees the joined node.
"""

from collections import Counter
from dataclasses import replace

from rushlight.compiler.ir.effects import writes_before
from rushlight.compiler.ir.graph import Block, Node, Value, values_in
from rushlight.compiler.ir.operators import Matmul, Softmax
from rushlight.compiler.ir.symbolic import Dim
from rushlight.format.dtypes import FLOAT32
from rushlight.format.steps import WIDEST_HEAD

ATTENTION = "attention"
"""Takes queries, transposed keys and values. Its one block turns a product into a score."""


def with_attention_joined(block: Block) -> list[Node]:
    readers = Counter(value for node in block.nodes for value in values_in(node.reads()))
    readers.update(block.outputs)
    makers = {out: node for node in block.nodes for out in node.outputs if readers[out] == 1}
    writes = writes_before(block.nodes)
    nodes = {node: node for node in block.nodes}
    for last in block.nodes:
        weighted = Matmul.of(last)
        if not (weighted and (softmax := Softmax.of(makers.get(weighted.x)))):
            continue
        if not (scores := Matmul.of(makers.get(softmax.x))):
            continue
        first = makers[softmax.x]
        is_read_again = last.epilogue and weighted.x in last.epilogue.free()
        is_movable = nodes[first] is first and writes[first] == writes[last] and not is_read_again
        if is_movable and _fits(scores, softmax, weighted):
            raw = Value(FLOAT32, softmax.x.shape)
            score = first.epilogue or Block([raw], results=[raw])
            arguments = [*scores.args, weighted.matrix]
            nodes[last] = replace(last, op=ATTENTION, args=arguments, blocks=[score])
            del nodes[first], nodes[makers[weighted.x]]
    return list(nodes.values())


def _fits(scores: Matmul, softmax: Softmax, weighted: Matmul) -> bool:
    query, weights, value = scores.x, weighted.x, weighted.matrix
    tensors = query, scores.matrix, softmax.x, weights, value
    if not all(x.dtype == FLOAT32 and x.rank >= 2 and 0 not in x.shape for x in tensors):
        return False
    is_over_keys = softmax.dim in (-1, weights.rank - 1)
    return heads_fit(query.shape[-1], value.shape[-1]) and is_over_keys and weights is not value


def heads_fit(*widths: Dim) -> bool:
    return all(isinstance(width, int) and width <= WIDEST_HEAD for width in widths)
