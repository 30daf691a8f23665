"""Orders a block so that each write waits until nothing else can run.

All that does not depend on a write then comes before it: the checks on the inputs, and every
reader of the old contents that can be moved.
"""

import heapq
from collections import Counter, defaultdict
from enum import IntEnum

from rushlight.compiler.ir.effects import aliased_operands, has_effect, is_custom, with_nested
from rushlight.compiler.ir.graph import Block, Definition, Node, Value, values_in
from rushlight.compiler.passes.state.unwinding import Write


class _Urgency(IntEnum):
    READ = 0
    WRITE = 1
    WRITE_THAT_NEEDS_A_COPY = 2


def sink_writes(block: Block, writes: dict[Node, Write]) -> None:
    nodes = block.nodes
    position = {node: index for index, node in enumerate(nodes)}
    followers = _followers(nodes)
    overwriters = _overwriters(nodes, writes)
    waiting = Counter(node for group in followers.values() for node in group)
    old_readers = Counter(write for group in overwriters.values() for write in group)
    ready: list[tuple[_Urgency, int]] = []

    def offer(node: Node) -> None:
        if not waiting[node]:
            urgency = _Urgency.WRITE if node in writes else _Urgency.READ
            urgency = _Urgency.WRITE_THAT_NEEDS_A_COPY if old_readers[node] else urgency
            heapq.heappush(ready, (urgency, position[node]))

    for node in nodes:
        offer(node)
    order: dict[Node, None] = {}
    while ready:
        node = nodes[heapq.heappop(ready)[1]]
        if node not in order:
            order[node] = None
            waiting.subtract(followers[node])
            old_readers.subtract(overwriters[node])
            for other in (*followers[node], *overwriters[node]):
                offer(other)
    block.nodes = list(order)


def _followers(nodes: list[Node]) -> defaultdict[Node, list[Node]]:
    """For each node, those that cannot run before it."""
    followers: defaultdict[Node, list[Node]] = defaultdict(list)
    definers: dict[Definition, Node] = {}
    last_call_out = None
    for node in nodes:
        for definition in node.reads():
            if definition in definers:
                followers[definers[definition]].append(node)
        if has_effect(node) and any(map(is_custom, with_nested(node))):
            if last_call_out:
                followers[last_call_out].append(node)
            last_call_out = node
        definers.update(dict.fromkeys(node.defines(), node))
    return followers


def _overwriters(nodes: list[Node], writes: dict[Node, Write]) -> dict[Node, set[Node]]:
    """For each node, the writes that destroy something that it reads."""
    destroyers: dict[Value, set[Node]] = {write.operand: {write} for write in writes}

    def of(values: list[Value]) -> set[Node]:
        return set().union(*(destroyers.get(value, ()) for value in values))

    overwriters = {}
    for node in nodes:
        overwriters[node] = of(values_in(node.reads())) - {node}
        if overwriters[node] and node not in writes:
            destroyers.update({out: of(aliased_operands(node, out)) for out in node.outputs})
    return overwriters
