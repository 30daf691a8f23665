"""Finds attention that a model spells out as a product, a softmax and another product.

Whatever the first product's epilogue does to the scores is kept as it is, so scales, masks, biases
and caps mean exactly what they did. The graph is left alone: only lowering sees the joined node.
"""

from collections import Counter
from itertools import accumulate

from rushlight.compiler.ir.effects import with_nested
from rushlight.compiler.ir.graph import Block, Node, Value, is_in_place, values_in
from rushlight.format.dtypes import FLOAT32

ATTENTION = "attention"
"""Takes queries, transposed keys and values. Its one block turns a product into a score."""
WIDEST_HEAD = 512
_PRODUCTS = ("aten::matmul", "aten::bmm", "aten::mm")


def with_attention_joined(block: Block) -> list[Node]:
    readers = Counter(value for node in block.nodes for value in values_in(node.reads()))
    readers.update(values_in(block.results))
    makers = {out: node for node in block.nodes for out in node.outputs if readers[out] == 1}
    writes = accumulate(any(map(is_in_place, with_nested(node))) for node in block.nodes)
    writes_before = dict(zip(block.nodes, writes, strict=True))
    nodes = {node: node for node in block.nodes}
    for last in block.nodes:
        softmax = makers.get(last.args[0]) if last.op in _PRODUCTS else None
        if softmax is None or softmax.op != "aten::_softmax":
            continue
        first = makers.get(softmax.args[0])
        if first is None or nodes[first] is not first:
            continue
        if writes_before[first] == writes_before[last] and _fits(first, softmax, last):
            nodes[last] = _joined(first, last)
            del nodes[first], nodes[softmax]
    return list(nodes.values())


def _fits(first: Node, softmax: Node, last: Node) -> bool:
    if first.op not in _PRODUCTS:
        return False
    (query, key), (weights, value) = first.args, last.args
    tensors = query, key, first.output, weights, value
    if not all(x.dtype == FLOAT32 and x.rank >= 2 and 0 not in x.shape for x in tensors):
        return False
    heads_fit = all(
        isinstance(x.shape[-1], int) and x.shape[-1] <= WIDEST_HEAD for x in (query, value)
    )
    is_read_again = weights is value or (last.epilogue and weights in last.epilogue.free())
    return heads_fit and softmax.args[1] in (-1, weights.rank - 1) and not is_read_again


def _joined(first: Node, last: Node) -> Node:
    raw = Value(FLOAT32, first.output.shape)
    score = first.epilogue or Block([raw], results=[raw])
    arguments = [*first.args, last.args[1]]
    return Node(
        ATTENTION, arguments, last.outputs, [score], origin=last.origin, epilogue=last.epilogue
    )
