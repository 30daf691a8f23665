"""Puts a copy of the first layer's decomposed nodes in the place of each that repeats it."""

from collections import defaultdict
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Node

from rushlight.compiler.frontend.exported.fx import all_nodes, is_random, operand_of
from rushlight.compiler.frontend.exported.origins import owner_of
from rushlight.compiler.frontend.exporting.repeats.forms import form_of
from rushlight.compiler.frontend.exporting.repeats.marks import END, READ, REPEAT, RepeatError


def expand_repeats(program: ExportedProgram) -> None:
    graph = program.graph
    marks = [node for node in all_nodes(program) if node.target in (READ, END, REPEAT)]
    if not marks:
        return
    # A graph that draws is tried in its exported form too, in which a repeat cannot run.
    has_repeats = any(mark.target is REPEAT for mark in marks)
    if any(mark.graph is not graph for mark in marks) or (has_repeats and is_random(program)):
        raise RepeatError
    by_first: defaultdict[object, list[Node]] = defaultdict(list)
    for mark in marks:
        by_first[mark.args[-1]].append(mark)
    for mark in marks:
        if mark.target is REPEAT:
            _expand(mark, by_first[mark.args[-1]])
    for mark in marks:
        graph.erase_node(mark)
    program.graph_module.recompile()


def _expand(repeat: Node, marks: list[Node]) -> None:
    reads = [mark for mark in marks if mark.target is READ]
    end = next(mark for mark in marks if mark.target is END)
    results, outers_after = _operands(end)
    outers = _operands(repeat)[1]
    copies: dict[Node, Node] = {}
    for theirs, after, ours in zip(map(operand_of, reads), outers_after, outers, strict=True):
        # Decomposing may merge two tensors, lay one out otherwise, or show a write that was hidden.
        is_alike = copies.setdefault(theirs, ours) is ours and _have_one_form(theirs, ours)
        if not is_alike or (after is not theirs and after not in results):
            raise RepeatError

    node, paths = reads[0] if reads else end, (owner_of(end)[0], owner_of(repeat)[0])
    with repeat.graph.inserting_before(repeat):
        while node is not end:
            if node.target is not READ and node not in copies:
                copies[node] = repeat.graph.node_copy(node, lambda x: copies.get(x, x))
                _move(copies[node], *paths)
            node = node.next
    for item in list(repeat.users):
        index: Any = item.args[1]
        result = copies.get(results[index], results[index])
        for write in [x for x in item.users if _only_writes_back(x, item, outers)]:
            _replace(write, result)
        _replace(item, result)


def _operands(mark: Node) -> tuple[list[Node], list[Node]]:
    args: Any = mark.args
    return args[0], args[1]


def _have_one_form(a: Node, b: Node) -> bool:
    return form_of(a.meta["val"]) == form_of(b.meta["val"])


def _only_writes_back(node: Node, value: Node, outers: list[Node]) -> bool:
    is_copy = node.target is torch.ops.aten.copy.default and node.args[1] is value
    return is_copy and node.args[0] in outers and _have_one_form(node, value)


def _move(node: Node, old: str, new: str) -> None:
    """Gives it the modules of the layer that it now belongs to."""
    stack = node.meta.get("nn_module_stack") or {}
    node.meta["nn_module_stack"] = {
        key: (path.replace(old, new, 1), kind) for key, (path, kind) in stack.items()
    }


def _replace(old: Node, new: Node) -> None:
    old.replace_all_uses_with(new)
    old.graph.erase_node(old)
