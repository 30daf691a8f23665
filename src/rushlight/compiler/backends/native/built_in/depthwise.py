"""The usual schedule of a depthwise convolution, for pixels that lie an open distance apart."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from rushlight.compiler.backends.native.built_in.kernel import TARGET_STEP
from rushlight.compiler.backends.native.kernel import Kernel, Template
from rushlight.compiler.backends.native.schedules.depthwise import Line, write_depthwise
from rushlight.compiler.backends.native.schedules.policies import RUN_PIXELS, at_most
from rushlight.compiler.ir.symbolic import Dim, hint
from rushlight.compiler.loops.indices import (
    Indices,
    extent_of,
    flatten_index,
    positions_of,
    variable,
)
from rushlight.compiler.loops.templates.operands import place_of
from rushlight.compiler.loops.templates.steps import Depthwise
from rushlight.format.dtypes import FLOAT32

_FEW_TAPS = 3
"""With so few, the tests cost as much as the sums, so a run that is inside tests only its ends."""


class _Line(Line):
    """One pointer walks along the pixels. Testing each is then cheap enough for any run."""

    def write(self) -> None:
        left = variable(self.width)
        with self.kernel.loop(left, step=RUN_PIXELS, name="left"):
            self._write_run(left.dim, RUN_PIXELS, is_inside=False)

    def _add_taps(self, taps: Sequence[Indices], left: Dim, pixels: int, is_inside: bool) -> None:
        kernel, window = self.kernel, self.window
        sample, _, *lines, _ = positions_of(self.step.variables)
        (*above, first), _ = window.source((*lines, left), taps[0])
        terms: dict[Dim, list[str]] = defaultdict(list)
        for tap in taps:
            weight = self._weight(tap)
            for p in range(pixels):
                source, _ = window.source((*lines, left + p), tap)
                terms[source[-1] - first].append(f"sums[{p}] += value * {weight};")

        channel = self.step.variables[1].dim
        start, second = (
            place_of(self.step.source[(sample, channel, *above, x)]) for x in (first, first + 1)
        )
        # It may start outside the tensor, so it is no pointer until it is known to be inside.
        offset = kernel.index(start.offset * FLOAT32.itemsize)
        kernel.line(f"uintptr_t pixel = (uintptr_t){kernel.pointer(start.buffer)} + ({offset});")
        pace = (second.offset - start.offset) * FLOAT32.itemsize
        kernel.line(f"uint64_t x = {kernel.index(first)};")
        places, width = sorted(terms, key=hint), window.sizes[-1]
        is_filled: Dim = 0
        if self.taps == _FEW_TAPS:
            is_filled = at_most(0, first + places[1]) * at_most(first + places[-2], width - 1)
        for case in kernel.cases(is_filled):
            for done, along in pairwise([0, *places]):
                kernel.call("RL_NEXT_PIXEL", "pixel", along - done, pace)
                if not case:
                    kernel.call("RL_NEXT_PIXEL", "x", along - done, 1)
                x = f"x + {kernel.index(along)}" if case else "x"
                test = f"if (__builtin_expect({x} < {kernel.index(width)}, 1))"
                with kernel.block("" if case and along in places[1:-1] else test):
                    kernel.line(f"const rl_vector value = {kernel.load_at('(float *)pixel')};")
                    kernel.code.lines(terms[along])

    def _finish(self, left: Dim, right: Dim, pixels: int) -> None:
        kernel, (*outer, x) = self.kernel, self.step.variables
        sample, channel, *lines = outer
        place = self.step.store.substitute({x: left}).target
        row = flatten_index(
            [*positions_of([sample, *lines]), left], [*map(extent_of, (sample, *lines, x))]
        )
        floats = kernel.address(place), TARGET_STEP.dim
        rows = row, right - left, channel.dim
        kernel.call("rl_finish_run", "&step->job", "sums", *floats, *rows, kernel.lanes_in_use)


@dataclass(eq=False)
class AnyDepthwise(Depthwise, Template):
    def write(self, kernel: Kernel) -> None:
        write_depthwise(self, kernel, _Line)
