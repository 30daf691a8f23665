"""Lowers a node once, however often a model's layers repeat it.

Lowering is a function of a node's settings and its operands' formulas. Where these differ from an
earlier node's only in their buffers, that node's steps and results are copied onto the new ones.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeAlias

from rushlight.compiler.ir.graph import Argument, Block, Constant, Node, Value
from rushlight.compiler.ir.literals import literal_key
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.context import Context, heading_of, label_of
from rushlight.compiler.loops.fields import Field
from rushlight.compiler.loops.likeness import likeness_of
from rushlight.compiler.loops.renaming import Renaming, UnrepeatableError
from rushlight.compiler.loops.steps import Check, Step

_Copies: TypeAlias = dict[Hashable, tuple[Field, "_Copies"]]
"""The forms in which a field has been stored, each with its own."""


class _Recording(NamedTuple):
    node: Node
    buffers: list[Buffer]
    """Those that its operands read."""
    steps: list[Step]
    results: list[Field]
    copies: list[_Copies]
    """Of each operand, afterwards."""


def repeated_settings(nodes: Sequence[Node]) -> dict[Node, int]:
    """Each node that has the settings of another, with a number that those share."""
    numbers: dict[Hashable, int] = {}
    plain = (node for node in nodes if not (node.binds or node.callee))
    found = {node: numbers.setdefault(_Settings().of_node(node), id(node)) for node in plain}
    counts = Counter(found.values())
    return {node: number for node, number in found.items() if counts[number] > 1}


class Replays:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._recordings: dict[Hashable, _Recording] = {}
        self._forms: dict[Field, tuple[int, list[Buffer]]] = {}
        self._form_numbers: dict[Hashable, int] = {}

    def lower(
        self, settings: Hashable, operands: Sequence[Field], lower: Callable[[], list[Field]]
    ) -> list[Field]:
        """The results of the context's node. `settings` are all else that `lower` goes by."""
        context = self._context
        if any(map(context.is_zero_padded, operands)):
            return lower()
        numbers: dict[Buffer, int] = {}
        key = settings, *(self._describe(operand, numbers) for operand in operands)
        if key in self._recordings:
            with suppress(UnrepeatableError):
                return self._replay(self._recordings[key], operands, [*numbers])
        node, start, results = context.node, len(context.steps), lower()
        if not any(map(context.is_zero_padded, results)):
            steps, copies = context.steps[start:], [*map(self._copies_of, operands)]
            self._recordings[key] = _Recording(node, [*numbers], steps, results, copies)
        return results

    def _replay(
        self, first: _Recording, operands: Sequence[Field], buffers: list[Buffer]
    ) -> list[Field]:
        context = self._context
        renaming = Renaming(first.buffers, buffers, partial(_reword, first.node, context.node))
        steps, results, copies = renaming((first.steps, first.results, first.copies))
        context.steps += steps
        for operand, own in zip(operands, copies, strict=True):
            self._add_copies(operand, own)
        for old, new in zip(first.results, results, strict=True):
            number, read = self._form_of(old)
            self._forms[new] = number, [*map(renaming, read)]
        return results

    def _describe(self, field: Field, numbers: dict[Buffer, int]) -> Hashable:
        """It numbers the buffers in the order in which it meets them."""
        form, buffers = self._form_of(field)
        places = [numbers.setdefault(buffer, len(numbers)) for buffer in buffers]
        copies = self._context.copies_of(field).items()
        return form, *places, *[(name, self._describe(copy, numbers)) for name, copy in copies]

    def _form_of(self, field: Field) -> tuple[int, list[Buffer]]:
        if field not in self._forms:
            likeness, free = likeness_of(field), field.body.symbols.difference(field.variables)
            number = self._form_numbers.setdefault((likeness.key, free), len(self._form_numbers))
            self._forms[field] = number, likeness.buffers
        return self._forms[field]

    def _copies_of(self, field: Field) -> _Copies:
        return {name: (x, self._copies_of(x)) for name, x in self._context.copies_of(field).items()}

    def _add_copies(self, field: Field, copies: _Copies) -> None:
        for name, (copy, own) in copies.items():
            self._add_copies(self._context.add_copy(field, name, copy), own)


def _reword(first: Node, node: Node, step: Step) -> None:
    for old, new in zip(_with_inner(first), _with_inner(node), strict=True):
        if step.label == label_of(old):
            step.label = label_of(new)
            if isinstance(step, Check):
                step.message = step.message.replace(heading_of(old), heading_of(new), 1)
            return


def _with_inner(node: Node) -> Iterator[Node]:
    return Block(nodes=[node]).walk()


class _Settings:
    """All of a node but its origin, with a number in place of each value."""

    def __init__(self) -> None:
        self._numbers: dict[Value, int] = {}

    def of_node(self, node: Node) -> Hashable:
        blocks = map(self._of_block, node.blocks)
        epilogue = node.epilogue and self._of_block(node.epilogue)
        return node.op, self._of(node.args), self._of([*node.outputs]), epilogue, *blocks

    def _of_block(self, block: Block) -> Hashable:
        ends = self._of([*block.params]), self._of([*block.results])
        return *ends, *map(self.of_node, block.nodes)

    def _of(self, arg: Argument) -> Hashable:
        if isinstance(arg, list):
            return tuple(map(self._of, arg))
        if not isinstance(arg, Value):
            return literal_key(arg)
        number = self._numbers.setdefault(arg, len(self._numbers))
        layout = (arg.layout,) if isinstance(arg, Constant) else None
        return number, arg.dtype, arg.shape, arg.order, arg.is_scalar, layout
