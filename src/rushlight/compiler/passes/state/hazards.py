"""Turns stand-in writes into in-place nodes, and first copies whatever is still needed."""

from collections import defaultdict

from rushlight.compiler.ir.builder import clone_of, replaced
from rushlight.compiler.ir.effects import aliased_operands
from rushlight.compiler.ir.graph import Block, Node, Value, flatten, values_in
from rushlight.compiler.passes.state.unwinding import Write, view_nodes


def make_writes_real(block: Block, writes: dict[Node, Write]) -> None:
    last_use: dict[Value, int] = {}
    for position, node in enumerate(block.nodes):
        reads = flatten(node.args[1:]) if node in writes else node.reads()
        last_use.update(dict.fromkeys(values_in(reads), position))
    last_use.update(dict.fromkeys(values_in(block.results), len(block.nodes)))

    # The values that may share memory with each written parameter, and the reverse.
    owners: dict[Value, set[Value]] = {write.param: {write.param} for write in writes.values()}
    views: defaultdict[Value, list[Value]] = defaultdict(list, {param: [param] for param in owners})
    current: dict[Value, Value] = {}
    nodes: list[Node] = []
    for position, node in enumerate(block.nodes):
        if node not in writes:
            for output in node.outputs:
                operands = aliased_operands(node, output)
                owners[output] = set().union(*(owners.get(value, ()) for value in operands))
                for param in owners[output]:
                    views[param].append(output)
            Block(nodes=[node]).replace(current)
            nodes.append(node)
            continue
        param, path = writes[node].param, writes[node].path
        for value in views[param]:
            if owners.pop(value, None) and last_use.get(value, -1) >= position:
                nodes.append(clone_of(current.get(value, value), node.origin))
                current[value] = nodes[-1].output
        chain = view_nodes(param, path, node.origin)
        target = chain[-1].output if chain else param
        args = [target, *replaced(node.args[2:], current)]
        nodes += [*chain, Node(node.op, args, [], origin=node.origin)]
        current[node.output] = param
        owners[node.output], views[param] = {param}, [node.output]
    block.nodes = nodes
    block.results = replaced(block.results, current)
