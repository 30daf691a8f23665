"""What the passes share: a rewriter that knows each value's producer and number of readers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from rushlight.compiler.ir.effects import is_repeatable
from rushlight.compiler.ir.graph import (
    Block,
    Constant,
    Module,
    Node,
    Origin,
    Value,
    flatten,
    replaced,
    swapped,
    values_in,
)
from rushlight.compiler.ir.literals import literal_key
from rushlight.compiler.ir.operators import Operator
from rushlight.compiler.ir.symbolic import Expr

Replacement: TypeAlias = Value | Sequence[Value] | None
Rule: TypeAlias = Callable[[Node, "Rewriter"], Replacement]
"""Gives the values that stand for a node's outputs, or None to leave the node as it is."""


def operands(node: Node) -> list[Value]:
    """The values among the node's own arguments, repeats included."""
    return values_in(flatten(node.args))


def blocks_of(block: Block) -> list[Block]:
    """The block and all those inside it."""
    return [block, *(inner for node in block.walk() for inner in node.nested)]


def blocks_in(module: Module) -> list[Block]:
    return [block for method in module.methods for block in blocks_of(method.body)]


def nodes_of(module: Module) -> Iterator[Node]:
    for method in module.methods:
        yield from method.body.walk()


def count_uses(module: Module) -> Counter[Value]:
    uses = Counter(value for node in nodes_of(module) for value in operands(node))
    for method in module.methods:
        uses.update(value for block in blocks_of(method.body) for value in block.outputs)
        uses.update(method.updates.values())
    return uses


def connected(nodes: list[Node], links: Callable[[Node], Iterable[Value]]) -> list[list[Node]]:
    """The nodes in groups, such that any two that have a link in common are together."""
    leaders = {node: node for node in nodes}
    first_with: dict[Value, Node] = {}

    def leader(node: Node) -> Node:
        while leaders[node] is not node:
            leaders[node] = leaders[leaders[node]]
            node = leaders[node]
        return node

    for node in nodes:
        for value in links(node):
            leaders[leader(node)] = leader(first_with.setdefault(value, node))
    groups: defaultdict[Node, list[Node]] = defaultdict(list)
    for node in nodes:
        groups[leader(node)].append(node)
    return list(groups.values())


def allows_halves(module: Module) -> bool:
    return any(isinstance(x, Constant) and x.allows_halves for x in count_uses(module))


def argument_key(arg: object) -> Hashable:
    """Equal for arguments that mean the same."""
    if isinstance(arg, list):
        return tuple(map(argument_key, arg))
    return arg if isinstance(arg, Value | Expr) else literal_key(arg)


def clone_of(value: Value, origin: Origin) -> Node:
    copy = Value(value.dtype, value.shape, "" if isinstance(value, Constant) else value.name)
    return Node("aten::clone", [value, None], [copy], origin=origin)


class Rewriter:
    """Offers each node of a functional module to a rule, once and in order.

    A node whose last reader is rewritten away goes with it.
    """

    def __init__(self, module: Module) -> None:
        self.uses = count_uses(module)
        self._module = module
        self._replacements: dict[Value, Value] = {}
        self._stands_for: defaultdict[Value, list[Value]] = defaultdict(list)
        self._producers: dict[Value, Node] = {}
        self._kept: dict[Node, None] = {}
        self._home: dict[Node, dict[Node, None]] = {}
        self._origin = Origin()

    def apply(self, rule: Rule) -> None:
        for method in self._module.methods:
            self._rewrite_block(method.body, rule)
            method.updates = {p: swapped(x, self._replacements) for p, x in method.updates.items()}

    def producer(self, value: Value, *ops: str) -> Node | None:
        """The node that defines the value. If operators are named, it must be one of them."""
        node = self._producers.get(value)
        return node if node and (node.op in ops or not ops) else None

    def sole_producer(self, value: Value) -> Node | None:
        """As `producer`, if the node is in this block and the value has no other reader."""
        node = self.producer(value)
        return node if node in self._kept and self.uses[value] == 1 else None

    def is_visible(self, node: Node) -> bool:
        """Whether the node is still in the graph, in this block or one around it."""
        return node in self._home.get(node, ())

    def emit(self, operator: Operator, like: Value) -> Value:
        """Adds a node ahead of the one being rewritten. Its output has the type of `like`."""
        output = Value(like.dtype, like.shape)
        self._add(Node(operator.op, operator.args, [output], origin=self._origin))
        return output

    def emit_instead(self, earlier: Value, operator: Operator) -> Value:
        """Adds a variant of an earlier value's node, with that one's place in the user's source."""
        value = self.emit(operator, earlier)
        self._producers[value].origin = self._producers[earlier].origin
        return value

    def emit_copy(self, node: Node) -> list[Value]:
        """Adds the node again, with new outputs, so that the rule can put something after it."""
        copy = replace(node, outputs=[replace(output) for output in node.outputs])
        self._add(copy)
        return copy.outputs

    def _add(self, node: Node) -> None:
        self.uses.update(operands(node))
        self._keep(node)

    def _keep(self, node: Node) -> None:
        self._kept[node] = None
        self._home[node] = self._kept
        self._producers.update(dict.fromkeys(node.outputs, node))

    def _rewrite_block(self, block: Block, rule: Rule) -> None:
        outer, self._kept = self._kept, {}
        for node in block.nodes:
            node.args = replaced(node.args, self._replacements)
            for inner in node.nested:
                self._rewrite_block(inner, rule)
            self._origin = node.origin
            values = rule(node, self)
            if values is None:
                self._keep(node)
            else:
                self._replace(node, [values] if isinstance(values, Value) else values)
        block.nodes = list(self._kept)
        block.results = [swapped(result, self._replacements) for result in block.results]
        self._kept.clear()
        self._kept = outer

    def _replace(self, node: Node, values: Sequence[Value]) -> None:
        for old, new in zip(node.outputs, values, strict=True):
            self._replacements[old] = new
            if not isinstance(new, Constant):
                new.name = new.name or old.name
            self._stands_for[new].append(old)
            self.uses[new] += self.uses.pop(old, 0)
        released = operands(node)
        while released:
            value = released.pop()
            self.uses[value] -= 1
            if self.uses[value] == 0:
                self._forget(value)
                released += self._remove_if_unread(self._producers.get(value))
        node.args = []

    def _forget(self, value: Value) -> None:
        """Lets go of a value that has lost its last reader, which frees a constant's data."""
        del self.uses[value]
        for old in self._stands_for.pop(value, ()):
            del self._replacements[old]

    def _remove_if_unread(self, node: Node | None) -> list[Value]:
        """Gives the operands that lose a reader."""
        if not (node and self.is_visible(node) and is_repeatable(node)):
            return []
        if any(self.uses[output] for output in node.outputs):
            return []
        del self._home.pop(node)[node]
        released, node.args = operands(node), []
        return released


def rewrite(module: Module, rule: Rule) -> None:
    Rewriter(module).apply(rule)


def rewriting(rule: Rule) -> Callable[[Module], None]:
    """Makes a pass of a rule that keeps nothing between nodes."""
    return partial(rewrite, rule=rule)
