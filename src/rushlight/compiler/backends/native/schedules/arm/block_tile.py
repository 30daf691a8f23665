"""Blocks times weights as a file has them: for a few rows, or on plain `neon` for any.

It takes a block from each of its strips in turn. The rows stay in registers, while passes over a
few columns each add to their sums.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import product

from rushlight.compiler.backends.native.schedules.arithmetic import Blocks
from rushlight.compiler.backends.native.schedules.arm.shape import (
    LEAST_SQUARED_ROWS,
    SIDES,
    Shape,
    at,
    weights,
)
from rushlight.compiler.backends.native.schedules.lanes import LANES
from rushlight.compiler.backends.native.schedules.policies import STREAMS
from rushlight.format.layouts import PANEL_WIDTH
from rushlight.format.levels import Level
from rushlight.format.packing import BLOCK_WORDS
from rushlight.sdk.code import Code

_PASS_VECTORS = {1: 4, 2: 2, 3: 2, 4: 2, 5: 1, 6: 1}
"""By the rows, which take the other registers."""


class BlockTile(Shape):
    def __init__(self, code: Code, bits: int, rows: int, vectors: int, level: Level) -> None:
        super().__init__(code, rows, min(vectors, _PASS_VECTORS[rows]), level)
        self.bits, self.parts, self.width = bits, range(8 // bits), vectors * LANES
        self.is_squared = self.has_squares and rows >= LEAST_SQUARED_ROWS
        self.keeps_sums = self.has_dots and rows == 1
        """Whether the registers hold those of all its strips."""

    def write(self) -> None:
        code, bits = self.code, self.bits
        code.line("const int64_t strips = work->more_strips + 1;")
        code.line("const int32_t *const all_columns = work->columns;")
        code.line("const rl_half *const all_scales = work->scales;")
        code.lines(f"const int32_t *block{r} = work->rows[{r}];" for r in self.rows)
        with self._sums(), code.block("RL_ROLLED for (int64_t k = 0; k < depth; k++)"):
            code.lines(self._load_rows())
            with self._each_strip():
                self._write_strip()
            code.lines(f"block{r} += {BLOCK_WORDS};" for r in self.rows)
            for _ in range(bits * (len(self.rows) > 1)):
                code.line("__builtin_prefetch(prefetch, 0, 2), prefetch += ahead;")

    def _write_strip(self) -> None:
        code, pace = self.code, len(self.vectors) * LANES
        block = f"strip * stride + k * {self.bits * PANEL_WIDTH}"
        code.line(f"const int32_t *columns = all_columns + {block};")
        if self.bits == 4:
            code.line(
                f"const rl_half *scales = all_scales + strip * (stride / 4) + k * {PANEL_WIDTH};"
            )
        code.lines(Blocks(self.bits).prefetches())
        with code.block(f"RL_ROLLED for (int64_t lane = 0; lane < {self.width}; lane += {pace})"):
            code.lines(self._pass())
            code.line(f"columns += {pace};")
            code.lines([f"scales += {pace};"] * (self.bits == 4))

    @contextmanager
    def _sums(self) -> Iterator[None]:
        """Kept ones are an array that is only ever indexed by constants."""
        code, places = self.code, [at(r, v) for r in self.rows for v in range(self.width // LANES)]
        code.line("float *const all_sums = work->sums;")
        with code.block("if (!work->is_continued)"), self._each_strip(is_kept=False):
            code.lines(f"rl_store(sums + {x}, rl_splat(0));" for x in places)
        if not self.keeps_sums:
            yield
            return
        own = f"all_sums + strip * {at(self.level.block_rows, 0)}"
        code.line(f"float kept[{STREAMS * PANEL_WIDTH}] RL_ALIGNED;")
        with self._each_strip():
            code.lines(f"rl_store(sums + {x}, rl_load({own} + {x}));" for x in places)
        yield
        with self._each_strip():
            code.lines(f"rl_store({own} + {x}, rl_load(sums + {x}));" for x in places)

    @contextmanager
    def _each_strip(self, is_kept: bool = True) -> Iterator[None]:
        if is_kept and self.keeps_sums:
            loop = (
                f"RL_UNROLLED for (int strip = 0; strip < {STREAMS}; strip++) if (strip < strips)"
            )
            sums = f"kept + strip * {PANEL_WIDTH}"
        else:
            loop = "RL_ROLLED for (int64_t strip = 0; strip < strips; strip++)"
            sums = f"all_sums + strip * {at(self.level.block_rows, 0)}"
        with self.code.block(loop):
            self.code.line(f"float *sums = {sums};")
            yield

    def _load_rows(self) -> Iterator[str]:
        for r in self.rows:
            origin = f"rl_splat_word(block{r}[RL_BLOCK_OFFSET_{self.bits}])"
            yield f"const rl_vector origin{r} = (rl_vector){origin};"
            for h in (0, 1) if self.has_dots else ():
                yield f"const rl_mask a{r}{h} = rl_load_now(block{r} + {LANES * h});"
        # Low nibbles are every other word's, and the high ones those between.
        join = "rl_unzip_words" if self.bits == 4 else "rl_zip_halves"
        for r, h, n in product(self.tops if self.is_squared else (), (0, 1), (0, 1)):
            yield f"const rl_mask two{r}{2 * h + n} = {join}{n}(a{r}{h}, a{self.below(r)}{h});"

    def _pass(self) -> Iterator[str]:
        if self.is_squared:
            yield from self._add_squares()
        elif self.has_dots:
            yield from self._add_dots()
        else:
            yield from self._add_nibbles() if self.bits == 4 else self._add_bytes()
        yield from self._add_to_sums()

    def _add_dots(self) -> Iterator[str]:
        yield from self._load([0])
        yield from (f"rl_mask d{r}{v} = rl_first_dots();" for r, v in self.cells())
        for word, part in product(range(self.bits), self.parts):
            own = word * len(self.parts) + part
            yield from self._signed(own, word, part)
            yield from self._load([word + 1] * (part == self.parts[-1]))
            half, lane = divmod(own, LANES)
            for r, v in self.cells():
                yield f"RL_ADD_DOTS_US(d{r}{v}, b{own}{v}, a{r}{half}, {lane});"

    def _add_squares(self) -> Iterator[str]:
        yield from self._load([0, 1])
        yield from (f"rl_mask q{r + side}{v} = rl_first_dots();" for r, v, side in self.squares())
        for word, v, side in product(range(0, self.bits, 2), self.vectors, SIDES):
            zipped = f"z{word}{v}{side}"
            yield f"const rl_mask {zipped} = rl_zip_words{side}(w{word}{v}, w{word + 1}{v});"
            for part, r in product(self.parts, self.tops):
                rows = f"two{r}{word * len(self.parts) // 2 + part}"
                yield f"RL_ADD_SQUARE_US(q{r + side}{v}, {self._part(zipped, part)}, {rows});"
            if (v, side) == (self.vectors[-1], SIDES[-1]):
                yield from self._load([word + 2, word + 3])
        for r, v in self.cells():
            top = r - r % 2
            yield f"const rl_mask d{r}{v} = rl_unzip_words{r % 2}(q{top}{v}, q{top + 1}{v});"

    def _add_nibbles(self) -> Iterator[str]:
        """All of a block's products fit 16 bits."""
        yield from self._load([0])
        for word, part in product(range(self.bits), self.parts):
            own = word * len(self.parts) + part
            yield from self._splat_rows([own], self.rows)
            yield from self._signed(own, word, part)
            yield from self._load([word + 1] * (part == self.parts[-1]))
            for r, v in self.cells():
                p, factors = f"p{r}{v}", f"b{own}{v}, f{own}{r}"
                yield (
                    f"{p} = rl_add_multiplied({p}, {factors});"
                    if own
                    else f"rl_wide {p} = rl_multiply_bytes({factors});"
                )
        yield from (
            f"const rl_mask d{r}{v} = rl_total_of_shorts(p{r}{v});" for r, v in self.cells()
        )

    def _add_bytes(self) -> Iterator[str]:
        """No element of a block is -128, so two products fit 16 bits."""
        cells = list(self.cells())
        yield from (f"rl_wide wide{r}{v} = rl_first_wide();" for r, v in cells)
        for word in range(0, self.bits, 2):
            both = word, word + 1
            yield from self._load(both)
            for own in both:
                yield from self._signed(own, own, 0)
            for n in range(0, len(cells), 2):  # Two at a time hide each other's latency.
                few = cells[n : n + 2]
                yield from self._splat_rows(both, [r for r, v in few if v == 0])
                for r, v in few:
                    yield f"rl_wide p{word}{r}{v} = rl_multiply_bytes(b{word}{v}, f{word}{r});"
                for r, v in few:
                    p = f"p{word}{r}{v}"
                    yield f"{p} = rl_add_multiplied({p}, b{word + 1}{v}, f{word + 1}{r});"
                yield from (
                    f"wide{r}{v} = rl_add_shorts(wide{r}{v}, p{word}{r}{v});" for r, v in few
                )
        yield from (f"const rl_mask d{r}{v} = rl_joined(wide{r}{v});" for r, v in cells)

    def _add_to_sums(self) -> Iterator[str]:
        """No store comes before the last load, so that a compiler may interleave the rows."""
        places = {(r, v): f"sums + lane + {at(r, v)}" for r, v in self.cells()}
        for (r, v), place in places.items():
            total = f"((rl_vector)d{r}{v} - origin{r})"
            if self.bits == 4:
                total += f" * rl_load_half(scales + {at(0, v)})"
            unit = f"((const float *)block{r})[RL_BLOCK_SCALE]"
            yield f"const rl_vector sum{r}{v} = rl_load({place}) + {total} * {unit};"
        yield from (f"rl_store({place}, sum{r}{v});" for (r, v), place in places.items())

    def _load(self, words: Iterable[int]) -> Iterator[str]:
        """Those that the block has."""
        for word, v in product(words, self.vectors):
            if word < self.bits:
                yield f"const rl_mask w{word}{v} = {weights(word, v)};"

    def _splat_rows(self, words: Iterable[int], rows: Iterable[int]) -> Iterator[str]:
        for word, r in product(words, rows):
            yield f"const rl_mask f{word}{r} = rl_splat_word(block{r}[{word}]);"

    def _signed(self, own: int, word: int, part: int) -> Iterator[str]:
        """The weights for one of the rows' words, as the multiplies take them."""
        for v in self.vectors:
            source = f"w{word}{v}" if self.bits == 4 else f"rl_shifted(w{word}{v})"
            yield f"const rl_mask b{own}{v} = {self._part(source, part)};"

    def _part(self, words: str, part: int) -> str:
        return f"rl_nibbles{part}({words})" if self.bits == 4 else words
