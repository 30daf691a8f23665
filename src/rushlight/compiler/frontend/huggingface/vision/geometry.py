"""What size a photograph is resized to, and what part of that a model sees.

Sizes are float64 (height, width). Each rule rounds as its processors do, operation by operation.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import torch
from torch import Tensor

Pair: TypeAlias = tuple[int, int]
Rule: TypeAlias = Callable[[Tensor], Tensor]


def as_size(pair: Pair) -> Tensor:
    return torch.stack([torch.full((), edge, dtype=torch.float64) for edge in pair])


def unchanged(size: Tensor) -> Tensor:
    return size


@dataclass(frozen=True)
class Exactly:
    pair: Pair

    def __call__(self, size: Tensor) -> Tensor:
        return as_size(self.pair)


@dataclass(frozen=True)
class ShorterEdge:
    length: int

    def __call__(self, size: Tensor) -> Tensor:
        return (self.length * size / size.min()).floor()


@dataclass(frozen=True)
class BothEdges:
    """The shorter edge gets its length, unless the longer would then exceed its own."""

    shorter: int
    longer: int
    spares_upright: bool = True
    """Whether an upright photograph stays as it is, as others do, if its shorter edge is right."""

    def __call__(self, size: Tensor) -> Tensor:
        short, long = size.min(), size.max()
        is_too_long = long / short * self.shorter > self.longer
        exact = torch.where(is_too_long, self.longer * short / long, self.shorter)
        resized = torch.where(size == short, exact.round(), (exact * long / short).floor())
        is_spared = (exact.round() == short) & ((size[0] == short) | self.spares_upright)
        return torch.where(is_spared, size, resized)


@dataclass(frozen=True)
class Scaled:
    """The same aim as BothEdges, by one factor that is rounded down on both."""

    shorter: int
    longer: int

    def __call__(self, size: Tensor) -> Tensor:
        aims = as_size((self.shorter, self.longer))
        return (size * (aims / torch.stack([size.min(), size.max()])).min()).floor()


@dataclass(frozen=True)
class Within:
    pair: Pair

    def __call__(self, size: Tensor) -> Tensor:
        return (size * (as_size(self.pair) / size).min()).floor()


@dataclass(frozen=True)
class LeastChange:
    """Keeps the aspect ratio, and gives its length to the edge that is nearer to it."""

    pair: Pair

    def __call__(self, size: Tensor) -> Tensor:
        down, across = as_size(self.pair) / size
        return size * torch.where((1 - across).abs() < (1 - down).abs(), across, down)


@dataclass(frozen=True)
class Multiple:
    rule: Rule
    of: int
    rounding: Rule

    def __call__(self, size: Tensor) -> Tensor:
        return self.rounding(self.rule(size) / self.of) * self.of


@dataclass(frozen=True)
class Frame:
    """A window on the resized photograph, which may reach beyond it."""

    rule: Rule = unchanged
    centring: Rule | None = None
    """Rounds half the margin. With None, the window is at the top left."""
    pads: bool = False
    """Whether what lies beyond is zero after normalising. Otherwise it is black."""
