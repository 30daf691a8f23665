"""The example call at other sizes that the user has declared, for use before anything is traced."""

from collections.abc import Callable
from typing import Any

import torch

from rushlight.compiler.frontend.exported.declared import declared_axis, resize
from rushlight.compiler.frontend.exported.entry import Call

_CHANGES: list[Callable[[int], int]] = [
    lambda size: size + 1,
    lambda size: size - 1,
    lambda size: size * 2,
    lambda size: size // 2,
]


def at_other_sizes(call: Call, declared: list[Any]) -> list[Call]:
    """All dynamic sizes move together, which keeps most relations between them."""
    moved = (_moved(call, declared, change) for change in _CHANGES)
    return [other for other in moved if other is not None]


def _moved(call: Call, declared: list[Any], change: Callable[[int], int]) -> Call | None:
    leaves, has_moved = call.leaves, False
    for position, (leaf, part) in enumerate(zip(leaves, declared, strict=True)):
        for axis, size in enumerate(leaf.shape if isinstance(leaf, torch.Tensor) else ()):
            if (dim := declared_axis(part, axis, leaf.ndim)) is not None:
                low, high = getattr(dim, "min", None) or 1, getattr(dim, "max", None)
                if change(size) >= low and (high is None or change(size) <= high):
                    leaves[position] = resize(leaves[position], axis, change(size))
                    has_moved = True
    return call.with_leaves(leaves) if has_moved else None
