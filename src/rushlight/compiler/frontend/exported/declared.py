"""What the user's dynamic_shapes says about each input."""

import inspect
from collections.abc import Iterator, Mapping
from typing import TypeAlias

import torch
from torch.export.dynamic_shapes import Dim, _DimHint
from torch.utils import _pytree as pytree

from rushlight.compiler.frontend.exported.entry import Call
from rushlight.compiler.frontend.exported.trees import keys_of

DeclaredDim: TypeAlias = Dim | _DimHint
"""A named dimension, or a hint such as Dim.AUTO."""

SMALLEST_TRACED = 2
"""Export takes a size of 0 or 1 for a constant."""


def declarations(module: torch.nn.Module, call: Call, dynamic_shapes: object) -> list[object]:
    """For each flat input, its part of dynamic_shapes, or None."""
    signature = inspect.signature(module.forward)
    bound = signature.bind(*call.args, **call.kwargs).arguments
    parts = {name: _part(dynamic_shapes, name, position) for position, name in enumerate(bound)}
    positional: list[object] = []
    for name, value in bound.items():
        kind = signature.parameters[name].kind
        if kind is inspect.Parameter.VAR_POSITIONAL:
            positional += [_part(parts[name], place, place) for place in range(len(value))]
        elif kind is inspect.Parameter.VAR_KEYWORD:
            holder = parts[name] or dynamic_shapes
            parts |= {key: _part(holder, key, None) for key in value}
        elif name not in call.kwargs:
            positional.append(parts[name])
    by_argument = [*positional, *(parts[name] for name in call.kwargs)]
    return [
        declared
        for value, part in zip((*call.args, *call.kwargs.values()), by_argument, strict=True)
        for declared in _flatten(pytree.tree_structure(value), part)
    ]


def declared_axis(declared: object, axis: int, rank: int) -> DeclaredDim | None:
    """None if that axis of the tensor is static."""
    dim = _part(declared, axis, axis) or _part(declared, axis - rank, None)
    return dim if isinstance(dim, DeclaredDim) and dim != Dim.STATIC else None


def is_automatic(dim: object) -> bool:
    """Dim.AUTO, with or without bounds."""
    return isinstance(dim, _DimHint) and dim.type == Dim.AUTO.type


def root_of(dim: object) -> object:
    """The d of a derived dimension such as 2 * d + 1."""
    return getattr(dim, "root", dim)


def name_of(dim: object) -> str | None:
    """None for a hint such as Dim.AUTO."""
    return getattr(root_of(dim), "__name__", None)


def _part(holder: object, key: object, position: int | None) -> object:
    if isinstance(holder, Mapping):
        return holder.get(key)
    if isinstance(holder, tuple | list) and position is not None and position < len(holder):
        return holder[position]
    return None


def _flatten(spec: pytree.TreeSpec, declared: object) -> Iterator[object]:
    if spec.is_leaf():
        yield declared
        return
    keys = keys_of(spec)
    for position, child in enumerate(spec.children()):
        yield from _flatten(child, _part(declared, keys[position] if keys else position, position))
