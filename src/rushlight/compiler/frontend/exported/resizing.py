"""The example inputs at other sizes."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from rushlight.compiler.frontend.exported.declared import (
    SMALLEST_TRACED,
    DeclaredDim,
    declared_axis,
    is_automatic,
)
from rushlight.compiler.frontend.exported.entry import Call

_CHANGES: list[Callable[[int], int]] = [
    lambda size: size + 1,
    lambda size: size - 1,
    lambda size: size * 2,
    lambda size: size // 2,
]


def repeated(x: Tensor, axis: int, size: int) -> Tensor:
    """Cut short, or begun again."""
    return x.index_select(axis, torch.arange(size) % x.shape[axis])


def stretched(x: Tensor, axis: int, size: int) -> Tensor:
    """What was in order stays so, and positions go on counting."""
    if x.dtype in (torch.int32, torch.int64) and x.shape[axis] > 1 and (x.diff(1, axis) == 1).all():
        steps = torch.arange(size, dtype=x.dtype).view(-1, *[1] * (x.ndim - 1 - axis))
        return x.narrow(axis, 0, 1) + steps
    return x.index_select(axis, torch.arange(size) * x.shape[axis] // max(size, 1))


def resized(
    x: Tensor, shape: Sequence[int], along: Callable[[Tensor, int, int], Tensor] = repeated
) -> Tensor:
    if not x.numel():
        return x.new_zeros(shape)
    moving = (axis for axis in range(x.ndim) if shape[axis] != x.shape[axis])
    for axis in sorted(moving, key=lambda axis: shape[axis] > x.shape[axis]):
        x = along(x, axis, shape[axis])  # shrinking comes first
    return x


def shapes_of(call: Call) -> list[tuple[int, ...]]:
    return [getattr(leaf, "shape", ()) for leaf in call.leaves]


def enlarge(call: Call, declared: list[object], *, automatic: bool) -> Call:
    """Along the dynamic axes that are too short to be traced. Dim.AUTO's only if `automatic`."""

    def traceable(dim: DeclaredDim, size: int) -> int:
        least = int(dim.fn(SMALLEST_TRACED)) if hasattr(dim, "fn") else SMALLEST_TRACED
        is_wanted = (automatic or not is_automatic(dim)) and _is_within_max(dim, least)
        return max(size, least) if is_wanted else size

    return _moved(call, declared, traceable)


def at_other_sizes(call: Call, declared: list[object]) -> list[Call]:
    """All dynamic sizes move together, which keeps most relations between them."""

    def changed(change: Callable[[int], int], dim: object, size: int) -> int:
        low, wanted = getattr(dim, "min", None) or 1, change(size)
        return wanted if wanted >= low and _is_within_max(dim, wanted) else size

    others = (_moved(call, declared, partial(changed, change)) for change in _CHANGES)
    return [other for other in others if shapes_of(other) != shapes_of(call)]


def _is_within_max(dim: object, size: int) -> bool:
    return (high := getattr(dim, "max", None)) is None or size <= high


def _moved(call: Call, declared: list[object], move: Callable[[DeclaredDim, int], int]) -> Call:
    """`move` gives each dynamic axis its new size, from its Dim and its old one."""
    leaves = call.leaves
    for position, (leaf, part) in enumerate(zip(leaves, declared, strict=True)):
        if isinstance(leaf, Tensor):
            axes = ((declared_axis(part, axis, leaf.ndim), n) for axis, n in enumerate(leaf.shape))
            leaves[position] = resized(leaf, [n if d is None else move(d, n) for d, n in axes])
    return call.with_leaves(leaves)
