"""The schedule of a depthwise convolution: channels across the lanes, pixels across registers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from rushlight.compiler.backends.native.kernel import Kernel, Results
from rushlight.compiler.backends.native.schedules import policies
from rushlight.compiler.backends.native.schedules.epilogue import without_bias
from rushlight.compiler.ir.symbolic import Dim, hint, minimum, prod
from rushlight.compiler.loops.indices import (
    Indices,
    extent_of,
    flatten_index,
    positions_of,
    stride_of,
    variable,
)
from rushlight.compiler.loops.scalars import FALSE, TRUE, Load, Scalar, branch, index, within
from rushlight.compiler.loops.templates.operands import place_of
from rushlight.compiler.loops.templates.steps import Depthwise, in_panels
from rushlight.format.dtypes import FLOAT16, FLOAT32
from rushlight.sdk.code import braced


@dataclass(eq=False)
class TotalledDepthwise(Depthwise):
    totals: Load
    """Of each line of the result, for each channel."""

    def scalars(self) -> Sequence[Scalar]:
        return [*super().scalars(), self.totals]


class Line:
    """One line of the result, whose sample and position the kernel already knows.

    A run of neighbouring pixels shares its loads.
    """

    def __init__(self, step: Depthwise, kernel: Kernel) -> None:
        self.step, self.window, self.kernel = step, step.window, kernel
        self.width, self.taps = extent_of(step.variables[-1]), step.window.taps[-1]
        self.bias, self.store = without_bias(step.store, step.variables[1])

    def write(self) -> None:
        sizes = self.width, self.taps, policies.longest_run(self.kernel.level)
        lefts = policies.fixed_runs(*sizes, lambda *x: self._is_inside(*x) is TRUE)
        if lefts is None or not isinstance(self.window.sizes[-1], int):
            self._write_varying()
        else:
            self._write_fixed(lefts)

    def _write_fixed(self, lefts: range) -> None:
        """A run at an edge has code of its own, which leaves out the taps that meet padding."""
        inside = [x for x in lefts if self._is_inside(x, lefts.step) is TRUE]
        for start in lefts:
            if start not in inside:
                self._write_run(start, min(lefts.step, lefts.stop - start), is_inside=False)
            elif start == inside[0]:
                left = variable(self.width)
                with self.kernel.loop(left, start, inside[-1] + 1, lefts.step, name="left"):
                    self._write_run(left.dim, lefts.step, is_inside=True)

    def _write_varying(self) -> None:
        """A run at an edge tests each pixel that it reads, and may be cut short."""
        kernel, left, pixels = self.kernel, variable(self.width), policies.RUN_PIXELS
        with kernel.loop(left, step=pixels, name="left"):
            is_whole = index(left.dim + pixels) <= index(self.width)
            test = kernel.scalar(self._is_inside(left.dim, pixels) & is_whole)
            for header, is_inside in ((f"if ({test})", True), ("else", False)):
                with kernel.block(header):
                    self._write_run(left.dim, pixels, is_inside)

    def _is_inside(self, left: Dim, pixels: int) -> Scalar:
        """Whether a whole run from here exists, and reads no padding."""
        window = self.window
        first = left * window.stride[-1] - window.padding[-1]
        reach = (pixels - 1) * window.stride[-1] + (self.taps - 1) * window.dilation[-1]
        return (index(first) >= 0) & (index(first + reach) < index(window.sizes[-1]))

    def _write_run(self, left: Dim, pixels: int, is_inside: bool) -> None:
        kernel, (sample, channel, *lines, _) = self.kernel, self.step.variables
        first = flatten_index(positions_of([sample, *lines]), [*map(extent_of, (sample, *lines))])
        right = left + pixels if is_inside else minimum(left + pixels, self.width)
        rows, channels = (first * self.width + left, first * self.width + right), extent_of(channel)
        results = Results(rows, (0, channels), (pixels, channels))
        with kernel.finishing(results):
            for span in kernel.whole_and_rest(0, channels):
                with kernel.vector_loop(channel, *span, name="channel"):
                    self._write_sums(left, right, pixels, is_inside)

    def _write_sums(self, left: Dim, right: Dim, pixels: int, is_inside: bool) -> None:
        kernel, window, lines = self.kernel, self.window, self.step.variables[2:-1]
        *outer, inner = map(variable, window.taps)
        is_unrolled = isinstance(self.taps, int) and self.taps <= policies.MOST_UNROLLED_TAPS
        columns: Sequence[Dim] = range(hint(self.taps)) if is_unrolled else [inner.dim]
        looped = outer if is_unrolled else [*outer, inner]
        kernel.line(f"rl_vector sums[] = {braced([self._first_sum()] * pixels)};")
        with kernel.serial(looped, ["tap"] * len(looped)):
            places, _ = window.source((*positions_of(lines), 0), (*positions_of(outer), 0))
            exists: Scalar = TRUE
            for place, size in zip(places[:-1], window.sizes, strict=False):
                exists &= within(place, 0, size)
            with kernel.block(f"if ({kernel.scalar(exists)})"):
                taps = [(*positions_of(outer), column) for column in columns]
                self._add_taps(taps, left, pixels, is_inside)
        self._finish(left, right, pixels)

    def _first_sum(self) -> str:
        """On Arm each loads the bias for itself, since a copy would take a multiplier's pipe."""
        kernel, level, bias = self.kernel, self.kernel.level, self.bias
        is_whole = kernel.lanes_in_use == str(level.lanes) and bias.dtype == FLOAT32
        is_dense = isinstance(bias, Load) and stride_of(bias.offset, self.step.variables[1]) == 1
        if level.indexes_lanes and is_whole and is_dense:
            return f"*(const volatile rl_unaligned *){kernel.address(place_of(bias))}"
        return kernel.vector(bias)

    def _finish(self, left: Dim, right: Dim, pixels: int) -> None:
        kernel, store, x = self.kernel, self.store, self.step.variables[-1]
        totals = self.step.totals if isinstance(self.step, TotalledDepthwise) else None
        if totals:
            kernel.line(f"rl_vector total = {kernel.vector(branch(index(left) > 0, totals, 0))};")
        with kernel.unrolling(), kernel.loop(x, left, left + pixels, name="pixel"):
            if right != left + pixels:
                kernel.line(f"if ({kernel.index(x.dim)} >= {kernel.index(right)}) continue;")
            kernel.accumulate(store.value, kernel.item("sums", x.dim - left))
            kernel.store(store)
            if totals:
                kernel.line(f"total += {kernel.vector(store.value)};")
        if totals:
            kernel.store_vector(totals, "total")

    def _weight(self, tap: Indices) -> str:
        kernel, window, weights = self.kernel, self.window, Load(self.step.weights, 0)
        channel = self.step.variables[1].dim
        offset = in_panels(channel, flatten_index(tap, window.taps), prod(window.taps))
        load = "rl_load_half" if weights.dtype == FLOAT16 else "rl_load"
        return kernel.define("rl_vector", "weight", f"{load}({kernel.address(weights, offset)})")

    def _add_taps(self, taps: Sequence[Indices], left: Dim, pixels: int, is_inside: bool) -> None:
        """Pixel by pixel of the source, so that each needs a register only for a moment."""
        kernel, window = self.kernel, self.window
        sample, _, *lines, _ = positions_of(self.step.variables)
        channel, weights = self.step.variables[1].dim, {tap: self._weight(tap) for tap in taps}
        (*above, first), _ = window.source((*lines, left), taps[0])
        uses: dict[Dim, list[tuple[int, str]]] = defaultdict(list)
        for tap, p in product(taps, range(pixels)):
            uses[window.source((*lines, left + p), tap)[0][-1]].append((p, weights[tap]))
        for x in sorted(uses, key=lambda x: hint(x - first)):
            exists = TRUE if is_inside else within(x, 0, window.sizes[-1])
            if exists is not FALSE:
                value = kernel.vector(
                    branch(exists, self.step.source[(sample, channel, *above, x)], 0)
                )
                kernel.line(" ".join(f"sums[{p}] += {value} * {weight};" for p, weight in uses[x]))


def write_depthwise(step: Depthwise, kernel: Kernel, line: type[Line] = Line) -> None:
    sample, _, *lines, _ = step.variables
    with kernel.parallel([sample, *lines], step.flops() // 2, ["sample"]):
        line(step, kernel).write()
