"""The example call at other sizes, with values that leave a difference nowhere to hide."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeAlias

import torch
from torch import Tensor

from rushlight.compiler.frontend.exported.fakes import SYMBOLIC
from rushlight.compiler.frontend.exported.resizing import resized
from rushlight.compiler.frontend.exported.tensors import is_inexact
from rushlight.compiler.frontend.sizes.grid import Point
from rushlight.compiler.frontend.sizes.shapes import Numbers

Filling: TypeAlias = Callable[[Tensor, Tensor], Tensor]
"""Takes an example input and its resized copy, and gives a tensor like the copy."""


def leaves_at(
    leaves: list[object], fakes: list[object], point: Point, filling: Filling
) -> list[object]:
    at = Numbers(point)

    def moved(leaf: object, fake: object) -> object:
        if not isinstance(fake, Tensor):
            return at(fake) if isinstance(fake, SYMBOLIC) else leaf
        assert isinstance(leaf, Tensor)
        copy = resized(leaf, [at(size) for size in fake.shape])
        return filling(leaf, copy) if leaf.numel() else copy

    with seeded():
        return list(map(moved, leaves, fakes))


@contextmanager
def seeded() -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        yield


def unchanged(example: Tensor, copy: Tensor) -> Tensor:
    return copy


def _varied(sign: Callable[[Tensor], Tensor], example: Tensor, copy: Tensor) -> Tensor:
    if is_inexact(example):
        return sign(torch.randn(copy.shape)).to(example.dtype)
    if example.dtype == torch.bool:
        return sign(torch.randn(copy.shape)) > 0
    low, high = (int(limit) for limit in example.long().aminmax())
    span = min(max(high, 1) - low + 1, torch.iinfo(torch.int32).max)
    steps = sign(torch.randint(span, copy.shape) * 2 + 1) // 2 % span
    return (low + steps).to(example.dtype)


def _whole_numbers(number: int, example: Tensor, copy: Tensor) -> Tensor:
    return copy if is_inexact(example) else torch.full_like(copy, number)


FILLINGS: list[Filling] = [
    partial(_varied, torch.positive),
    partial(_varied, torch.negative),
    unchanged,
    partial(_varied, torch.abs),
    partial(_whole_numbers, 0),
    partial(_whole_numbers, 1),
]
"""Values of each sign come first. The last ones are there to be valid indices and lengths."""
