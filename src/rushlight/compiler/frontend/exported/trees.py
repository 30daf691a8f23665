"""Torch's descriptions of nested arguments and results, as the Trees that a file holds."""

from collections import namedtuple
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, TypeAlias, cast

import torch
from torch.utils import _pytree as pytree

from rushlight.errors import CompileError
from rushlight.format.program import Literal, Tree, TreeKind

LeafPath: TypeAlias = tuple[Hashable, ...]
"""The keys and positions that lead to a leaf."""

_PLAIN_TYPES: tuple[type, ...] = (bool, int, float, complex, str)


def keys_of(spec: pytree.TreeSpec) -> list[Hashable] | None:
    """The names of the children of a mapping, a transformers output or a dataclass."""
    context = spec.context
    nested = context if isinstance(context, list | tuple) else []
    # A dataclass lists its fields first, and a defaultdict lists its keys after its factory.
    for keys in (*(item for item in nested if isinstance(item, list)), context):
        if isinstance(keys, list) and len(keys) == spec.num_children:
            return keys
    return None


def to_literal(value: object) -> Literal:
    if value is None:
        return None
    if isinstance(value, tuple):
        return tuple(map(to_literal, value))
    for plain in _PLAIN_TYPES:
        if isinstance(value, plain):
            return cast(Literal, plain(value))
    raise CompileError(
        f"An argument, a result or a key of type {type(value).__name__} cannot be stored. "
        "Use tensors, numbers, strings and None, in tuples, lists and dicts."
    )


def to_tree(spec: pytree.TreeSpec, leaves: Iterator[Tree]) -> Tree:
    if spec.is_leaf():
        return next(leaves)
    children = tuple(to_tree(child, leaves) for child in spec.children())
    if spec.type is list:
        return Tree(TreeKind.LIST, children)
    record = spec.context if spec.type is namedtuple else spec.type
    if isinstance(record, type) and issubclass(record, tuple):
        fields = getattr(record, "_fields", None) or getattr(record, "__match_args__", None)
        if fields:
            return Tree(TreeKind.NAMED_TUPLE, children, tuple(fields), value=record.__name__)
    if (keys := keys_of(spec)) is not None:
        return Tree(TreeKind.DICT, children, tuple(map(to_literal, keys)))
    return Tree(TreeKind.TUPLE, children)


def argument_names(program: torch.export.ExportedProgram) -> list[str]:
    """A name for each positional argument of the exported call, then its keywords."""
    positional, keywords = program.call_spec.in_spec.children()
    signature = program.module_call_graph[0].signature
    known = (getattr(signature, "forward_arg_names", None) or [])[: positional.num_children]
    generated = [f"arg{position}" for position in range(len(known), positional.num_children)]
    return [*known, *generated, *keywords.context]


def argument_specs(program: torch.export.ExportedProgram) -> dict[str, pytree.TreeSpec]:
    positional, keywords = program.call_spec.in_spec.children()
    specs = [*positional.children(), *keywords.children()]
    return dict(zip(argument_names(program), specs, strict=True))


def _leaf_paths(spec: pytree.TreeSpec) -> Iterator[LeafPath]:
    if spec.is_leaf():
        yield ()
        return
    fields = spec.context._fields if spec.type is namedtuple else None
    keys: Sequence[Hashable] = fields or keys_of(spec) or range(spec.num_children)
    for key, child in zip(keys, spec.children(), strict=True):
        for path in _leaf_paths(child):
            yield (key, *path)


def input_paths(program: torch.export.ExportedProgram) -> list[LeafPath]:
    """For each flat input, its parameter's name and the way to it within that argument."""
    specs = argument_specs(program)
    return [(name, *path) for name, spec in specs.items() for path in _leaf_paths(spec)]


def fill(tree: Tree, leaves: Iterator[object]) -> Any:
    """The leaves in plain Python containers of the tree's structure."""
    children = [fill(child, leaves) for child in tree.children]
    match tree.kind:
        case TreeKind.TUPLE:
            return tuple(children)
        case TreeKind.LIST:
            return children
        case TreeKind.DICT:
            return dict(zip(tree.keys, children, strict=True))
        case TreeKind.NAMED_TUPLE:
            make_type: Any = namedtuple
            return make_type(tree.value, tree.keys, rename=True)(*children)
    return next(leaves)
