"""Which places of an outcome depend on which nodes."""

from collections.abc import Callable, Iterator

from rushlight.compiler.capture import is_state
from rushlight.compiler.ir.effects import with_nested, write_targets
from rushlight.compiler.ir.graph import Definition, Method, Module, Node, Value
from rushlight.format.program import Tree, TreeKind


def places_reached(module: Module, is_source: Callable[[Node], bool]) -> dict[str, set[str]]:
    """By method. What reaches the state in one call reaches its readers in the next."""
    states: set[str] = set()
    while True:
        found = {m.name: _reached(m, is_source, states) for m in module.methods}
        written = {place for places in found.values() for place in places if is_state(place)}
        if written <= states:
            return {name: places | states for name, places in found.items()}
        states |= written


def _reached(method: Method, is_source: Callable[[Node], bool], states: set[str]) -> set[str]:
    body = method.body
    values = {f"state {s.name}": p for s, p in zip(method.states, body.params, strict=False)}
    reached: set[Definition] = {param for place, param in values.items() if place in states}
    if not reached and not any(map(is_source, body.walk())):
        return set()
    chains = write_targets(body.nodes)
    for node in body.nodes:
        if any(map(is_source, with_nested(node))) or not reached.isdisjoint(node.reads()):
            reached.update([chains[node][0].operand] if node in chains else node.defines())
    reached.update(param for param, final in method.updates.items() if final in reached)

    values |= _leaves("output", method.result, body.outputs)
    for name, tree in zip(method.arguments.keys, method.arguments.children, strict=True):
        values |= _leaves(f"argument {name}", tree, method.inputs)
    return {place for place, value in values.items() if value in reached}


def _leaves(place: str, tree: Tree, values: list[Value]) -> Iterator[tuple[str, Value]]:
    if tree.kind is TreeKind.TENSOR:
        yield place, values[tree.index]
    for position, child in enumerate(tree.children):
        key = tree.keys[position] if tree.kind is TreeKind.DICT else position
        yield from _leaves(f"{place}[{key!r}]", child, values)
