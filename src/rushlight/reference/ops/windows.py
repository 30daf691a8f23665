"""The sliding window that convolution and pooling share."""

from collections.abc import Iterator
from itertools import product
from types import EllipsisType
from typing import NamedTuple

from rushlight.errors import ExecutionError
from rushlight.format.windows import Axis
from rushlight.reference.ops.operands import Ints, per_dimension


class Tap(NamedTuple):
    """One element of the kernel, over all the window's positions at which it is not padding."""

    number: int
    """Its place in the flattened kernel."""
    positions: tuple[EllipsisType | slice, ...]
    """The subscript of those positions."""
    elements: tuple[EllipsisType | slice, ...]
    """The subscript of the elements that it covers there."""


def _slices(axis: Axis, size: int, count: int) -> Iterator[tuple[slice, slice]]:
    for tap in range(axis.kernel):
        offset = tap * axis.dilation - axis.before
        first = max(-(offset // axis.stride), 0)
        stop = max(min((size - 1 - offset) // axis.stride + 1, count), first)
        start = first * axis.stride + offset
        yield slice(first, stop), slice(start, start + (stop - first) * axis.stride, axis.stride)


class Window:
    """Slides over the last `rank` dimensions of a tensor."""

    def __init__(self, rank: int, kernel: Ints, stride: Ints, padding: Ints, dilation: Ints):
        settings = (per_dimension(x, rank) for x in (kernel, stride or kernel, dilation))
        margins = per_dimension(padding, rank)
        self.axes = [Axis(*setting) for setting in zip(*settings, margins, margins, strict=True)]

    def position_counts(self, sizes: Ints, ceil_mode: bool = False) -> tuple[int, ...]:
        counts = []
        for axis, size in zip(self.axes, sizes, strict=True):
            counts.append(axis.positions(size, ceil_mode))
            if counts[-1] < 1:
                raise ExecutionError(
                    f"a window of {axis.span} does not fit a dimension of size {size} "
                    f"with padding {axis.before}"
                )
        return tuple(counts)

    def taps(self, sizes: Ints, counts: Ints) -> Iterator[Tap]:
        per_axis = map(_slices, self.axes, sizes, counts)
        for number, slices in enumerate(product(*per_axis)):
            positions, elements = zip(*slices, strict=True)
            yield Tap(number, (..., *positions), (..., *elements))
