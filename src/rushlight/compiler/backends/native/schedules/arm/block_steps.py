"""A few rows' blocks, times a few vectors of weights as a file has them.

The blocks are at `block0`, `block1` and so on. The results are added to the floats at `sums`.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product, zip_longest

from rushlight.compiler.backends.native.schedules.arm.shape import SIDES, Shape, at, weights
from rushlight.compiler.backends.native.schedules.lanes import LANES
from rushlight.compiler.backends.native.schedules.policies import even_part
from rushlight.compiler.ir.symbolic import hint
from rushlight.format.levels import Level

Cells = Sequence[tuple[int, int]]
"""Each is a row and a vector."""
_SCALED_TOGETHER = 4
"""So many hide each other's latency, and more would not fit the registers."""


class DotStep(Shape):
    """The rows stay in registers, for all the columns."""

    def __init__(self, bits: int, rows: int, vectors: int, level: Level) -> None:
        super().__init__(rows, vectors, level)
        self.bits, self.parts = bits, range(8 // bits)
        self.words = range(bits * len(self.parts))
        """Of a row's block. Each part of a word of weights goes with one."""

    def load_rows(self) -> Iterator[str]:
        yield from self._load_origins(self.rows)
        for r, h in product(self.rows, (0, 1)):
            yield f"const rl_mask a{r}{h} = rl_load_now(block{r} + {LANES * h});"

    def lines(self) -> Iterator[str]:
        yield from self._multiply()
        for few in self._in_groups(_SCALED_TOGETHER):
            for stage in self._scale(few):
                yield from stage

    def _in_groups(self, most: int) -> list[Cells]:
        cells = [*self.cells()]
        size = hint(even_part(len(cells), most))
        return [cells[first : first + size] for first in range(0, len(cells), size)]

    def _multiply(self) -> Iterator[str]:
        # One row of bytes with i8mm is short of loads, and not of operations.
        is_copied = self.has_squares and self.bits == 8 and len(self.rows) == 1
        first = "rl_splat_word(RL_ROUNDER_BITS)" if is_copied else "rl_first_dots()"
        yield from self._load([0], self.vectors)
        yield from (f"rl_mask d{r}{v} = {first};" for r, v in self.cells())
        for own in self.words:
            yield from self._unpack(own, self.vectors)
            half, lane = divmod(own, LANES)
            for r, v in self.cells():
                yield f"RL_ADD_DOTS_US(d{r}{v}, b{own}{v}, a{r}{half}, {lane});"

    def _scale(self, cells: Cells) -> Iterator[list[str]]:
        """Adds each integer sum to its float, in stages that each wait for the one before."""
        places = {f"{r}{v}": f"sums + lane + {at(r, v)}" for r, v in cells}
        scales = {v: f"rl_load_half(scales + {at(0, v)})" for r, v in cells if r == 0}
        if self.bits == 4:
            yield [f"const rl_vector scale{v} = {load};" for v, load in scales.items()]
        yield [f"RL_SUBTRACT(d{r}{v}, origin{r});" for r, v in cells]
        yield [
            *(f"const float unit{r} = rl_scale_of(block{r});" for r, v in cells if v == 0),
            *(f"RL_MULTIPLY(d{r}{v}, scale{v});" for r, v in cells if self.bits == 4),
            *(f"rl_mask sum{x} = rl_load_words({place});" for x, place in places.items()),
        ]
        yield [f"RL_ADD_PRODUCT(sum{r}{v}, d{r}{v}, unit{r}, 0);" for r, v in cells]
        yield [f"rl_store_words({place}, sum{x});" for x, place in places.items()]

    def _load_origins(self, rows: Iterable[int]) -> Iterator[str]:
        for r in rows:
            yield f"const rl_mask origin{r} = rl_splat_word(block{r}[RL_BLOCK_OFFSET_{self.bits}]);"

    def _load(self, words: Iterable[int], vectors: Iterable[int]) -> Iterator[str]:
        """Those that the block has."""
        for word, v in product(words, vectors):
            if word < self.bits:
                yield f"const rl_mask w{word}{v} = {weights(word, v)};"

    def _unpack(self, own: int, vectors: Sequence[int]) -> Iterator[str]:
        """The weights for one word of the rows. It loads the next, for cores that run in order."""
        word, part = divmod(own, len(self.parts))
        for v in vectors:
            source = f"w{word}{v}" if self.bits == 4 else f"rl_shifted(w{word}{v})"
            yield f"const rl_mask b{own}{v} = {self._part(source, part)};"
        if part == self.parts[-1]:
            yield from self._load([word + 1], vectors)

    def _part(self, words: str, part: int) -> str:
        return f"rl_nibbles{part}({words})" if self.bits == 4 else words


class SquareStep(DotStep):
    def load_rows(self) -> Iterator[str]:
        yield from super().load_rows()
        # Low nibbles are every other word's, and the high ones those between.
        join = "rl_unzip_words" if self.bits == 4 else "rl_zip_halves"
        for r, h, n in product(self.tops, (0, 1), (0, 1)):
            yield f"const rl_mask two{r}{2 * h + n} = {join}{n}(a{r}{h}, a{self.below(r)}{h});"

    def _multiply(self) -> Iterator[str]:
        yield from (f"rl_mask q{r + side}{v} = rl_first_dots();" for r, v, side in self.squares())
        for word in range(0, self.bits, 2):
            yield from self._load([word, word + 1], self.vectors)
            for v, side in product(self.vectors, SIDES):
                zipped = f"rl_zip_words{side}(w{word}{v}, w{word + 1}{v})"
                yield f"const rl_mask z{word}{v}{side} = {zipped};"
                for part in self.parts:
                    pair = word * len(self.parts) // 2 + part
                    b = f"b{pair}{v}{side}"
                    yield f"const rl_mask {b} = {self._part(f'z{word}{v}{side}', part)};"
                    for r in self.tops:
                        yield f"RL_ADD_SQUARE_US(q{r + side}{v}, {b}, two{r}{pair});"
        for r, v in self.cells():
            yield f"rl_mask d{r}{v} = {self.from_square('rl_unzip_words', r, v)};"


class WideningStep(DotStep):
    """Only some pipes can widen, so two sums are scaled on the others while the next two multiply.

    The weights stay in registers, for all the rows.
    """

    def load_rows(self) -> Iterator[str]:
        yield from ()

    def lines(self) -> Iterator[str]:
        twos = self._in_groups(2)
        factors = (self._factors(own, two) for two in twos for own in self.words)
        yield from next(factors)
        scaling: list[list[str]] = []
        for two in twos:
            words = self._nibbles(two) if self.bits == 4 else self._bytes(two)
            for multiplies, stage in zip_longest(words, scaling, fillvalue=()):
                yield from (*next(factors, ()), *multiplies, *stage)
            scaling = [*self._totals(two), *self._scale(two)]
            scaling[0] += self._load_origins(r for r, v in two if v == 0)
        for stage in scaling:
            yield from stage

    def _factors(self, own: int, cells: Cells) -> Iterator[str]:
        """Those for one word that no earlier cell has needed."""
        rows, vectors = [r for r, v in cells if v == 0], [v for r, v in cells if r == 0]
        if own == 0:
            for r, word in product(rows, self.words):
                yield f"const int32_t word{word}{r} = block{r}[{word}];"
            yield from self._load([0], vectors)
        yield from (f"const rl_mask f{own}{r} = rl_splat_now(word{own}{r});" for r in rows)
        yield from self._unpack(own, vectors)

    def _products(self, own: int, cells: Cells, is_first: bool) -> Iterator[str]:
        for r, v in cells:
            shorts, factors = f"p{r}{v}", f"b{own}{v}, f{own}{r}"
            if is_first:
                yield f"{'rl_wide ' * (own == 0)}{shorts} = rl_multiply_bytes({factors});"
            else:
                yield f"{shorts} = rl_add_multiplied({shorts}, {factors});"

    def _nibbles(self, cells: Cells) -> Iterator[list[str]]:
        """All of a block's products fit 16 bits."""
        for own in self.words:
            yield [*self._products(own, cells, own == 0)]

    def _bytes(self, cells: Cells) -> Iterator[list[str]]:
        """No element of a block is -128, so two products fit 16 bits."""
        starts = [f"rl_wide wide{r}{v} = rl_first_wide();" for r, v in cells]
        widened = [f"wide{r}{v} = rl_add_shorts(wide{r}{v}, p{r}{v});" for r, v in cells]
        for own in self.words:
            products = self._products(own, cells, own % 2 == 0)
            yield [*products, *starts * (own == 0), *widened * (own % 2)]

    def _totals(self, cells: Cells) -> Iterator[list[str]]:
        if self.bits == 8:
            yield [f"rl_mask d{r}{v} = rl_joined(wide{r}{v});" for r, v in cells]
            return
        names = [f"{r}{v}" for r, v in cells]
        yield [
            f"const rl_mask pairs{x} = rl_add_pairs_of_shorts(p{x}.low, p{x}.high);" for x in names
        ]
        yield [f"rl_mask d{x} = rl_add_wide_pairs(rl_first_dots(), pairs{x});" for x in names]
