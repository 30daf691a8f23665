"""The example call at other sizes, with values that leave a difference nowhere to hide."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor

from rushlight.compiler.frontend.exported.declared import resize
from rushlight.compiler.frontend.exported.grid import Point
from rushlight.compiler.frontend.importing.expressions import SYMBOLIC
from rushlight.compiler.frontend.sizes.shapes import Numbers

Filling: TypeAlias = Callable[[Tensor, Tensor], Tensor]
"""Takes an example input and its resized copy, and gives a tensor like the copy."""


def leaves_at(leaves: list[Any], fakes: list[Any], point: Point, filling: Filling) -> list[Any]:
    at = Numbers(point)

    def moved(leaf: Any, fake: Any) -> Any:
        if not isinstance(fake, Tensor):
            return at(fake) if isinstance(fake, SYMBOLIC) else leaf
        resized = leaf
        sizes = [at(size) for size in fake.shape]
        for axis in sorted(range(leaf.ndim), key=lambda axis: sizes[axis] > leaf.shape[axis]):
            resized = resize(resized, axis, sizes[axis])  # shrinking comes first
        return filling(leaf, resized) if leaf.numel() else resized

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return list(map(moved, leaves, fakes))


def unchanged(example: Tensor, resized: Tensor) -> Tensor:
    return resized


def fillings() -> Iterator[Filling]:
    """Values of each sign come first. The last ones are there to be valid indices and lengths."""
    yield partial(_varied, torch.positive)
    yield partial(_varied, torch.negative)
    yield unchanged
    yield partial(_varied, torch.abs)
    yield partial(_whole_numbers, 0)
    yield partial(_whole_numbers, 1)


def _varied(sign: Callable[[Tensor], Tensor], example: Tensor, resized: Tensor) -> Tensor:
    if example.is_floating_point() or example.is_complex():
        return sign(torch.randn(resized.shape)).to(example.dtype)
    if example.dtype == torch.bool:
        return sign(torch.randn(resized.shape)) > 0
    low, high = (int(limit) for limit in example.long().aminmax())
    span = min(max(high, 1) - low + 1, torch.iinfo(torch.int32).max)
    steps = sign(torch.randint(span, resized.shape) * 2 + 1) // 2 % span
    return (low + steps).to(example.dtype)


def _whole_numbers(number: int, example: Tensor, resized: Tensor) -> Tensor:
    is_whole = not (example.is_floating_point() or example.is_complex())
    return torch.full_like(resized, number) if is_whole else resized
