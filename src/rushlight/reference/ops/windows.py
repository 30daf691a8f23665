"""The sliding window that convolution and pooling share."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from rushlight.errors import ExecutionError
from rushlight.reference.ops.operands import Ints, per_dimension


class Tap(NamedTuple):
    """One element of the kernel, over all the window's positions at which it is not padding."""

    number: int
    """Its place in the flattened kernel."""
    positions: tuple[Any, ...]
    """The subscript of those positions."""
    elements: tuple[Any, ...]
    """The subscript of the elements that it covers there."""


@dataclass(frozen=True)
class Axis:
    kernel: int
    stride: int
    padding: int
    dilation: int

    @property
    def span(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    def position_count(self, size: int, ceil_mode: bool) -> int:
        room = size + 2 * self.padding - self.span
        count = (room + (self.stride - 1 if ceil_mode else 0)) // self.stride + 1
        if ceil_mode and (count - 1) * self.stride >= size + self.padding:
            count -= 1  # The last window must start before the trailing padding.
        if count < 1:
            raise ExecutionError(
                f"a window of {self.span} does not fit a dimension of size {size} "
                f"with padding {self.padding}"
            )
        return count

    def taps(self, size: int, count: int) -> Iterator[tuple[slice, slice]]:
        for tap in range(self.kernel):
            offset = tap * self.dilation - self.padding
            first = max(-(offset // self.stride), 0)
            stop = max(min((size - 1 - offset) // self.stride + 1, count), first)
            start = first * self.stride + offset
            elements = slice(start, start + (stop - first) * self.stride, self.stride)
            yield slice(first, stop), elements


class Window:
    """Slides over the last `rank` dimensions of a tensor."""

    def __init__(self, rank: int, kernel: Ints, stride: Ints, padding: Ints, dilation: Ints):
        settings = (per_dimension(x, rank) for x in (kernel, stride or kernel, padding, dilation))
        self.axes = [Axis(*setting) for setting in zip(*settings, strict=True)]

    def position_counts(self, sizes: Ints, ceil_mode: bool = False) -> tuple[int, ...]:
        pairs = zip(self.axes, sizes, strict=True)
        return tuple(axis.position_count(size, ceil_mode) for axis, size in pairs)

    def taps(self, sizes: Ints, counts: Ints) -> Iterator[Tap]:
        per_axis = map(Axis.taps, self.axes, sizes, counts)
        for number, slices in enumerate(product(*per_axis)):
            positions, elements = zip(*slices, strict=True)
            yield Tap(number, (..., *positions), (..., *elements))
