"""Unsigned bytes times signed ones. The sums are exact for all their values."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product

from rushlight.compiler.backends.native.schedules import lanes
from rushlight.compiler.backends.native.schedules.arm.shape import SIDES, Shape, weights
from rushlight.format.layouts import PANEL_WIDTH
from rushlight.format.levels import Level
from rushlight.sdk.code import Code

_LEAST_SQUARED_WORDS = 8
"""A shorter sum does not repay turning its squares into rows."""
_MOST_WIDE_SUMS, _PASS_VECTORS = 8, 2
"""A widened sum takes two registers, so a tile with more goes across in passes."""


class ByteTile(Shape):
    def __init__(self, code: Code, rows: int, vectors: int, level: Level) -> None:
        super().__init__(rows, vectors, level)
        self.code = code

    def write(self, unroll: int, is_zipped: bool) -> None:
        code = self.code
        code.line("const int32_t *columns = work->columns;")
        code.line("float *sums = work->sums;")
        if not self.has_dots:
            self._in_passes(unroll)
        elif is_zipped:
            self._by_squares(is_zipped=True)
        elif self.suits_squares:
            with code.block(f"if (depth > 1 && work->taps * depth >= {_LEAST_SQUARED_WORDS})"):
                self._by_squares(is_zipped=False)
            with code.block("else"):
                self._by_dots(1)
        else:
            self._by_dots(unroll)

    def _loop(self, trips: Sequence[int], steps: Callable[[int], Iterator[str]]) -> None:
        """Over the taps and their words, so many at a time."""
        code = self.code
        with code.block("for (int64_t tap = 0; tap < work->taps; tap++)"):
            for r in self.rows:
                code.line(
                    f"const uint8_t *row{r} = work->rows[tap * {self.level.byte_rows} + {r}];"
                )
            code.line("int64_t k = 0;")
            for count in dict.fromkeys(trips):
                with code.block(f"RL_ROLLED while (k + {count} <= depth)"):
                    code.lines(steps(count))
                    code.line(f"k += {count}, columns += {count * PANEL_WIDTH};")
                    code.line(f"__builtin_prefetch(prefetch, 0, 2), prefetch += {count} * ahead;")

    def _by_dots(self, unroll: int) -> None:
        self.code.lines(self.load_sums())
        self._loop((unroll, 1), self._dots)
        self.code.lines(self.store_sums())

    def _dots(self, count: int) -> Iterator[str]:
        run = min(count, 2)
        for first in range(0, count, run):
            for r in self.rows:
                words = f"rl_load_shifted(row{r} + 4 * (k + {first}), {run})"
                yield f"const double a{first}{r} = rl_as_lanes({words});"
            steps = range(first, first + run)
            yield from lanes.by_lane(
                "RL_ADD_DOTS_SU", "rl_load_now", steps, self.rows, self.vectors
            )

    def _by_squares(self, is_zipped: bool) -> None:
        self.code.lines(self.load_squares("rl_zip_halves"))
        self._loop((4, 2, 1) if is_zipped else (2, 1), partial(self._squares, is_zipped))
        self.code.lines(self.store_sums(partial(self.from_square, "rl_zip_halves")))

    def _squares(self, is_zipped: bool, words: int) -> Iterator[str]:
        """A lone word is never zipped beforehand."""
        for r in self.tops:
            yield from self._pair_rows(r, words)
        for n, v in product(range(0, words, 2), self.vectors):
            sides = [f"b{n}{v}{side}" for side in SIDES]
            if is_zipped and words > 1:
                yield from (
                    f"const rl_mask {b} = {weights(n + x, v)};" for x, b in enumerate(sides)
                )
            else:
                yield from (f"const rl_mask w{x}{v} = {weights(x, v)};" for x in range(words))
                both = f"w0{v}, w{words - 1}{v}"
                yield from (
                    f"const rl_mask {b} = rl_zip_words{x}({both});" for x, b in enumerate(sides)
                )
            for side, b in enumerate(sides):
                yield " ".join(
                    f"RL_ADD_SQUARE_US(q{r + side}{v}, a{n}{r}, {b});" for r in self.tops
                )

    def _pair_rows(self, top: int, words: int) -> Iterator[str]:
        """Beside a lone word, they have zeros."""
        first, second = (f"row{r} + 4 * k" for r in (top, self.below(top)))
        if words <= 2:
            yield f"const rl_mask a0{top} = rl_load_two_rows({first}, {second}, {words});"
            return
        yield f"const rl_mask upper{top} = rl_load_now({first});"
        yield f"const rl_mask lower{top} = rl_load_now({second});"
        for half in range(2):
            yield f"const rl_mask a{2 * half}{top} = rl_zip_halves{half}(upper{top}, lower{top});"

    def _in_passes(self, unroll: int) -> None:
        """Within a panel, a last pass has weights to waste."""
        if len(self.rows) * len(self.vectors) <= _MOST_WIDE_SUMS:
            self._widening(unroll)
            return
        part = ByteTile(
            self.code, len(self.rows), min(_PASS_VECTORS, len(self.vectors)), self.level
        )
        stop, pace = (len(x.vectors) * lanes.LANES for x in (self, part))
        with self.code.block(f"RL_ROLLED for (int lane = 0; lane < {stop}; lane += {pace})"):
            self.code.line(
                "columns = (const int32_t *)work->columns + lane, sums = work->sums + lane;"
            )
            part._widening(unroll)

    def _widening(self, unroll: int) -> None:
        self.code.lines(self.load_sums("rl_wide", "rl_widened"))
        self._loop((min(unroll, 2), 1), self._products)
        self.code.lines(self.store_sums("rl_joined(s{}{})".format))

    def _products(self, count: int) -> Iterator[str]:
        """Two products of -128 overflow 16 bits, so each is widened alone."""
        for n in range(count):
            for r in self.rows:
                yield f"const uint64_t word{n}{r} = rl_load_shifted(row{r} + 4 * (k + {n}), 1);"
            yield f"a = rl_splat_now(word{n}0);" if n else "rl_mask a = rl_splat_now(word00);"
            yield from (f"const rl_mask b{n}{v} = {weights(n, v)};" for v in self.vectors)
            for r in self.rows:
                for v in self.vectors:
                    yield f"const rl_wide p{n}{r}{v} = rl_multiply_bytes(a, b{n}{v});"
                yield from (f"a = rl_splat_now(word{n}{x});" for x in self.rows[r + 1 : r + 2])
                yield " ".join(
                    f"s{r}{v} = rl_add_shorts(s{r}{v}, p{n}{r}{v});" for v in self.vectors
                )
