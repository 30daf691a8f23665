"""What the passes share: a rewriter that knows each value's producer and number of readers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from rushlight.compiler.ir.effects import is_repeatable
from rushlight.compiler.ir.graph import (
    Argument,
    Block,
    Constant,
    Method,
    Module,
    Node,
    Origin,
    Value,
    flatten,
    map_leaves,
)
from rushlight.compiler.ir.symbolic import Expr, Shape
from rushlight.format.dtypes import DType

Replacement: TypeAlias = Value | Sequence[Value] | None
Rule: TypeAlias = Callable[[Node, "Rewriter"], Replacement]
"""Gives the values that stand for a node's outputs, or None to leave the node as it is."""


def operands(node: Node) -> list[Value]:
    """The values among the node's own arguments, repeats included."""
    return [leaf for leaf in flatten(node.args) if isinstance(leaf, Value)]


def replaced(args: list[Argument], replacements: Mapping[Value, Value]) -> list[Argument]:
    return map_leaves(
        args, lambda leaf: replacements.get(leaf, leaf) if isinstance(leaf, Value) else leaf
    )


def blocks_of(block: Block) -> Iterator[Block]:
    """The block and all those inside it."""
    yield block
    for node in block.walk():
        yield from node.nested


def nodes_of(module: Module) -> Iterator[Node]:
    for method in module.methods:
        yield from method.body.walk()


def results_of(method: Method) -> list[Value]:
    """Each value that is read by something other than a node."""
    results = [result for block in blocks_of(method.body) for result in block.results]
    return [value for value in (*results, *method.updates.values()) if isinstance(value, Value)]


def count_uses(module: Module) -> Counter[Value]:
    uses = Counter(value for node in nodes_of(module) for value in operands(node))
    uses.update(value for method in module.methods for value in results_of(method))
    return uses


def argument_key(arg: Argument) -> Hashable:
    """Equal for arguments that mean the same. Unlike ==, it tells 1 from 1.0 and 0.0 from -0.0."""
    if isinstance(arg, list):
        return tuple(map(argument_key, arg))
    return arg if isinstance(arg, Value | Expr) else repr(arg)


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
            finals = replaced(list(method.updates.values()), self._replacements)
            method.updates = dict(zip(method.updates, finals, strict=True))

    def producer(self, value: Argument, *ops: str) -> Node | None:
        """The node that defines the value, if it is one of these operators."""
        node = self._producers.get(value) if isinstance(value, Value) else None
        return node if node and node.op in ops else None

    def sole_producer(self, value: Argument, *ops: str) -> Node | None:
        """As `producer`, if the node is in this block and the value has no other reader."""
        node = self.producer(value, *ops)
        return node if node in self._kept and self.uses[value] == 1 else None

    def is_visible(self, node: Node) -> bool:
        """Whether the node is still in the graph, in this block or one around it."""
        return node in self._home.get(node, ())

    def emit(self, op: str, args: list[Argument], dtype: DType, shape: Shape) -> Value:
        """Adds a node ahead of the one being rewritten."""
        node = Node(op, args, [Value(dtype, tuple(shape))], origin=self._origin)
        self.uses.update(operands(node))
        self._keep(node)
        return node.output

    def emit_like(self, model: Value, op: str, *args: Argument) -> Value:
        return self.emit(op, list(args), model.dtype, model.shape)

    def emit_instead(self, node: Node, args: list[Argument]) -> Value:
        """Adds a variant of an earlier node, which keeps that node's place in the user's source."""
        value = self.emit(node.op, args, node.output.dtype, node.output.shape)
        self._producers[value].origin = node.origin
        return value

    def emit_copy(self, node: Node) -> list[Value]:
        """Adds the node again, with new outputs, so that the rule can put something after it."""
        copy = replace(node, outputs=[replace(output) for output in node.outputs])
        self.uses.update(operands(copy))
        self._keep(copy)
        return copy.outputs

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
        block.results = replaced(block.results, self._replacements)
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
