"""The schedule of a depthwise convolution: channels across the lanes, pixels across registers."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from rushlight.compiler.backends.native.kernel import Kernel
from rushlight.compiler.ir.symbolic import Dim, product
from rushlight.compiler.loops.indices import (
    extent_of,
    flatten_index,
    fresh_integer,
    positions_of,
    variable,
)
from rushlight.compiler.loops.scalars import Load, Scalar, index
from rushlight.compiler.loops.templates.steps import Depthwise
from rushlight.format.dtypes import FLOAT16
from rushlight.format.layouts import PANEL_WIDTH

_PIXELS = 4
_MOST_UNROLLED_TAPS = 7


def write_depthwise(step: Depthwise, kernel: Kernel) -> None:
    _Schedule(step).write(kernel)


class _Schedule:
    """Neighbouring pixels of a line share their loads. Those at an edge go one at a time."""

    def __init__(self, step: Depthwise) -> None:
        self.source, self.weights, self.window = step.source, step.weights, step.window
        self.variables, self.store = step.variables, step.store

    def write(self, kernel: Kernel) -> None:
        sample, channel, *lines, x = self.variables
        work = product(map(extent_of, self.variables)) * product(self.window.taps)
        left, count = variable(extent_of(x)), fresh_integer()
        with kernel.parallel([sample, *lines], work, ["sample"]):
            kernel.line("int64_t count;")
            kernel.name(count, "count")
            with kernel.loop(left, step=count.dim, name="left"):
                kernel.line(f"count = {kernel.scalar(self._is_inside(left.dim))} ? {_PIXELS} : 1;")
                with kernel.vector_loop(channel, name="channel"):
                    kernel.line(f"rl_vector sums[{_PIXELS}] = {{0}};")
                    for header, pixels in (("if (count == 1)", 1), ("else", _PIXELS)):
                        with kernel.block(header):
                            self._sum(kernel, left.dim, pixels)
                    with kernel.loop(x, left.dim, left.dim + count.dim, name="pixel"):
                        kernel.accumulate(
                            self.store.value, f"sums[{kernel.index(x.dim - left.dim)}]"
                        )
                        kernel.store(self.store)

    def _is_inside(self, left: Dim) -> Scalar:
        """Whether a whole run of pixels from here exists, and reads no padding."""
        window = self.window
        first = left * window.stride[-1] - window.padding[-1]
        reach = (_PIXELS - 1) * window.stride[-1] + (window.taps[-1] - 1) * window.dilation[-1]
        return (index(first) >= 0) & (index(first + reach) < index(window.sizes[-1]))

    def _sum(self, kernel: Kernel, left: Dim, pixels: int) -> None:
        sample, _, *lines, _ = positions_of(self.variables)
        channel, window = self.variables[1].dim, self.window
        *outer, inner = map(variable, window.taps)
        width = window.taps[-1]
        load = "rl_load_half" if self.weights.dtype == FLOAT16 else "rl_load"
        is_unrolled = pixels > 1 and isinstance(width, int) and width <= _MOST_UNROLLED_TAPS
        kernel.line(f"rl_vector {', '.join(f'sum{p} = {{0}}' for p in range(pixels))};")
        with ExitStack() as loops:
            for tap in outer if is_unrolled else [*outer, inner]:
                loops.enter_context(kernel.loop(tap, name="tap"))
            # A run of pixels is known to lie inside the input along its line.
            checked = (
                window
                if pixels == 1
                else replace(
                    window, sizes=(*window.sizes[:-1], 1), padding=[*window.padding[:-1], 0]
                )
            )
            along = (left, inner.dim) if pixels == 1 else (0, 0)
            _, exists = checked.source((*lines, along[0]), (*positions_of(outer), along[1]))
            loops.enter_context(kernel.block(f"if ({kernel.scalar(exists)})"))
            columns: Sequence[Dim] = (
                range(width) if isinstance(width, int) and is_unrolled else [inner.dim]
            )
            for column in columns:
                tap_index = (*positions_of(outer), column)
                row = channel // PANEL_WIDTH * product(window.taps) + flatten_index(
                    tap_index, window.taps
                )
                place = kernel.element(
                    Load(self.weights, row * PANEL_WIDTH + channel % PANEL_WIDTH)
                )
                weight = kernel.define("rl_vector", "weight", f"{load}(&{place})")
                for p in range(pixels):
                    source, _ = window.source((*lines, left + p), tap_index)
                    value = kernel.vector(self.source[(sample, channel, *source)])
                    kernel.line(f"sum{p} += {value} * {weight};")
        kernel.line(" ".join(f"sums[{p}] = sum{p};" for p in range(pixels)))
