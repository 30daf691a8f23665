"""Many rows' blocks, times weights that arm.h has unpacked.

The float sums and the rows' blocks stay in registers, while the columns pass a vector at a time.
Scaling a block then takes two operations, and gives the bits that a BlockTile does.
"""

from collections.abc import Iterator
from functools import partial

from rushlight.compiler.backends.native.schedules.arithmetic import Unpacked
from rushlight.compiler.backends.native.schedules.arm.shape import SIDES, Shape, weights
from rushlight.compiler.backends.native.schedules.lanes import LANES
from rushlight.format.dtypes import INT32
from rushlight.format.layouts import PANEL_WIDTH
from rushlight.format.levels import Level
from rushlight.format.packing import BLOCK, BLOCK_WORDS
from rushlight.sdk.code import Code

_WORDS = BLOCK // INT32.itemsize
_SCALES, _STARTS = _WORDS, _WORDS + 2
"""The rows of a panel's block that rl_unpack_int4 adds."""


class UnpackedTile(Shape):
    def __init__(self, code: Code, bits: int, rows: int, vectors: int, level: Level) -> None:
        super().__init__(rows, vectors, level)
        self.code, self.bits = code, bits

    def write(self) -> None:
        code, block_rows = self.code, Unpacked(self.bits).copy_rows(self.level)
        code.line("const int32_t *columns = work->columns;")
        code.line("float *const sums = work->sums;")
        code.lines(f"const int32_t *block{r} = work->rows[{r}];" for r in self.rows)
        code.lines(Unpacked(self.bits).fetch_upcoming())
        code.lines(self.load_squares("rl_zip_words") if self.has_squares else self.load_sums())
        with code.block("RL_ROLLED for (int64_t k = 0; k < depth; k++)"):
            for r in self.rows:
                code.lines(
                    f"const rl_mask a{r}{h} = rl_load_now(block{r} + {LANES * h});" for h in (0, 1)
                )
            if self.has_squares:
                code.lines(self._pair_rows())
            for v in self.vectors:
                with code.block():
                    code.lines(self._squares(v) if self.has_squares else self._dots(v))
            code.lines(f"block{r} += {BLOCK_WORDS};" for r in self.rows)
            code.line(f"columns += {block_rows * PANEL_WIDTH};")
        if self.has_squares:
            code.lines(self.store_sums(partial(self.from_square, "rl_unzip_words")))
        else:
            code.lines(self.store_sums())

    def _dots(self, v: int) -> Iterator[str]:
        yield f"const rl_mask b0 = {weights(0, v)};"
        yield from (f"rl_mask d{r} = rl_first_dots();" for r in self.rows)
        for word in range(_WORDS):
            following = weights(word + 1, v) if word + 1 < _WORDS else self._factor(0, v)
            yield f"const rl_mask b{word + 1} = {following};"
            half, lane = divmod(word, LANES)
            yield " ".join(f"RL_ADD_DOTS_SS(d{r}, b{word}, a{r}{half}, {lane});" for r in self.rows)
        for r in self.rows:
            yield from self._total(r, f"b{_WORDS}", weights(_STARTS, v))
        yield from (f"const float unit{r} = rl_scale_of(block{r});" for r in self.rows)
        yield from (f"RL_ADD_PRODUCT(s{r}{v}, t{r}, unit{r}, 0);" for r in self.rows)

    def _pair_rows(self) -> Iterator[str]:
        for top in self.tops:
            other = self.below(top)
            yield f"const rl_mask units{top} = rl_load_two_scales(block{top}, block{other});"
            for pair in range(_WORDS // 2):
                h, n = divmod(pair, 2)
                yield f"const rl_mask two{top}{pair} = rl_zip_halves{n}(a{top}{h}, a{other}{h});"

    def _squares(self, v: int) -> Iterator[str]:
        for side in SIDES:
            yield from (f"rl_mask d{top + side} = rl_first_dots();" for top in self.tops)
            for pair in range(_WORDS // 2):
                b = f"b{side}{pair}"
                yield f"const rl_mask {b} = {weights(2 * pair + side, v)};"
                yield " ".join(
                    f"RL_ADD_SQUARE_SS(d{top + side}, {b}, two{top}{pair});" for top in self.tops
                )
            yield f"const rl_mask factor{side} = {self._factor(side, v)};"
            for top in self.tops:
                yield from self._total(top + side, f"factor{side}", weights(_STARTS + side, v))
                yield f"RL_ADD_PRODUCTS(q{top + side}{v}, t{top + side}, units{top});"

    def _factor(self, side: int, v: int) -> str:
        """What `_total` needs for all the rows."""
        return weights(_SCALES + side, v) if self.bits == 4 else "rl_first_dots()"

    def _total(self, n: int, factor: str, start: str) -> Iterator[str]:
        if self.bits == 4:
            yield f"rl_mask t{n} = {start}; RL_ADD_PRODUCTS(t{n}, d{n}, {factor});"
        else:
            yield f"rl_mask t{n} = d{n}; RL_SUBTRACT(t{n}, {factor});"
