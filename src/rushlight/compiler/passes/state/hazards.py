"""Turns stand-in writes into in-place nodes, and first copies whatever is still needed."""

from collections import defaultdict

from rushlight.compiler.ir.builder import clone_of, operands
from rushlight.compiler.ir.effects import aliased_operands
from rushlight.compiler.ir.graph import Block, Node, Value, replaced, swapped, values_in
from rushlight.compiler.passes.state.unwinding import Write


def make_writes_real(block: Block, writes: dict[Node, Write]) -> None:
    last_use: dict[Value, int] = {}
    for position, node in enumerate(block.nodes):
        reads = operands(node)[1:] if node in writes else values_in(node.reads())
        last_use.update(dict.fromkeys(reads, position))
    last_use.update(dict.fromkeys(block.outputs, len(block.nodes)))

    # The values that may share memory with each written parameter, and the reverse.
    owners: dict[Value, set[Value]] = {write.param: {write.param} for write in writes.values()}
    views: defaultdict[Value, list[Value]] = defaultdict(list, {param: [param] for param in owners})
    current: dict[Value, Value] = {}
    nodes: list[Node] = []
    for position, node in enumerate(block.nodes):
        if node not in writes:
            for output in node.outputs:
                shared = aliased_operands(node, output)
                owners[output] = set().union(*(owners.get(value, ()) for value in shared))
                for param in owners[output]:
                    views[param].append(output)
            Block(nodes=[node]).replace(current)
            nodes.append(node)
            continue
        param = writes[node].param
        for value in views[param]:
            if owners.pop(value, None) and last_use.get(value, -1) >= position:
                nodes.append(clone_of(current.get(value, value), node.origin))
                current[value] = nodes[-1].output
        node.args = replaced(node.args, current)
        nodes += writes[node].as_run(node)
        current[node.output] = param
        owners[node.output], views[param] = {param}, [node.output]
    block.nodes = nodes
    block.results = [swapped(result, current) for result in block.results]
