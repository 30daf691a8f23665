"""What a register tile does in one step of depth, for each kind of weight.

A row's elements are read through `row0`, `row1` and so on, at step `k`. The weights are read from
`columns`, and the sums are `s00`, `s01` and so on.
"""

from collections.abc import Iterator, Mapping
from copy import copy
from math import ceil

from rushlight.compiler.ir.symbolic import Dim
from rushlight.format.dtypes import FLOAT16, FLOAT32, INT32, UINT8
from rushlight.format.layouts import PANEL_WIDTH
from rushlight.format.levels import DOT_PRODUCTS, MATRIX_PRODUCTS, Level
from rushlight.format.packing import BLOCK, BLOCK_WORDS

_LOOKAHEAD = 64
"""In elements. Fetching further ahead only hinders the hardware's own fetching."""
_MOST_UNROLLED_SUMS = 10
"""With more, an unrolled block gains nothing, and compilers spill its registers."""


class Arithmetic:
    """Floats, times floats in panels."""

    name = "panel"
    left, right, sum_type = FLOAT32, FLOAT32, "rl_vector"
    left_step, right_step = 1, 1
    """The elements of a row, and the rows of a panel, that one step takes."""
    terms = 1
    """How many steps of floats one step costs as much as."""
    unroll = 4
    unpack = "rl_widen_panel"
    """The C function that copies a chunk of weights, for the tiles of `unpacked`. One for integers
    also takes their scales."""

    def may_unpack(self, level: Level) -> Dim:
        """Whether its integers have a form that the level multiplies faster."""
        return 0

    def copy_rows(self, level: Level) -> int:
        """The rows of a panel that one step takes in such a copy."""
        return self.right_step

    def unpacked(self) -> "Arithmetic":
        return Arithmetic()

    @property
    def panel_rows(self) -> Dim:
        """`right_step`, for a schedule. In a built-in kernel it may be open, as may the next."""
        return self.right_step

    @property
    def weight_bytes(self) -> Dim:
        return self.right.itemsize

    @property
    def has_halves(self) -> Dim:
        return 2 - self.weight_bytes // FLOAT16.itemsize

    def tile_rows(self, level: Level) -> int:
        return level.tile_rows

    def step(self, rows: int, vectors: int, level: Level) -> Iterator[str]:
        for v in range(vectors):
            yield f"const rl_vector b{v} = {self._load(v, level)};"
        for r in range(rows):
            yield f"const rl_vector a{r} = rl_splat({self._element(r)});"
            yield from _in_turn(level, {f"s{r}{v}": f"+= a{r} * b{v}" for v in range(vectors)})

    def _load(self, vector: int, level: Level) -> str:
        return f"rl_load({in_panels(vector, level)})"

    def _element(self, row: int) -> str:
        return f"row{row}[k]"


class Halves(Arithmetic):
    name, right = "half", FLOAT16

    def _load(self, vector: int, level: Level) -> str:
        return f"rl_load_half({in_panels(vector, level)})"


class Strided(Arithmetic):
    """The columns lie as the sums do, and a row's elements may lie apart."""

    def __init__(self, row_step: int) -> None:
        self.left_step, self.name = row_step, f"strided_{row_step}"

    def _load(self, vector: int, level: Level) -> str:
        return f"rl_load(columns + {vector * level.lanes})"

    def _element(self, row: int) -> str:
        return f"row{row}[k * {self.left_step}]"


class Bytes(Arithmetic):
    """Unsigned bytes, times signed ones, four to a word."""

    name, left, right, sum_type = "bytes", UINT8, INT32, "rl_mask"
    left_step, terms = 4, 2
    unpack = "rl_unpack_bytes"

    def may_unpack(self, level: Level) -> Dim:
        return int(MATRIX_PRODUCTS in level.features)

    def unpacked(self) -> Arithmetic:
        return Zipped()

    def tile_rows(self, level: Level) -> int:
        return level.byte_rows

    def step(self, rows: int, vectors: int, level: Level) -> Iterator[str]:
        for v in range(vectors):
            yield f"const rl_mask b{v} = rl_load_words({in_panels(v, level)});"
        for r in range(rows):
            yield f"const rl_mask a{r} = rl_shifted(rl_splat_word(rl_load_word(row{r} + 4 * k)));"
            sums = {f"s{r}{v}": f"= rl_dot(s{r}{v}, a{r}, b{v})" for v in range(vectors)}
            yield from _in_turn(level, sums)


class Zipped(Bytes):
    """In a copy of one panel, where each column's words lie in twos."""

    name = "zipped"


class Quads(Bytes):
    """Two words at a step, whose products are widened together. It spares a sixth of the work."""

    name, left_step, right_step, terms, unroll = "quads", 8, 2, 4, 2

    def step(self, rows: int, vectors: int, level: Level) -> Iterator[str]:
        for r in range(rows):
            for name, byte in ((f"a{r}", 0), (f"next{r}", 4)):
                word = f"rl_load_word(row{r} + 8 * k + {byte})"
                yield f"const rl_mask {name} = rl_splat_word({word});"
            for v in range(vectors):
                yield f"s{r}{v} = rl_dot_twice(s{r}{v}, a{r}, next{r}, {in_panels(v, level)});"


class Blocks(Arithmetic):
    """A block of signed bytes, times unsigned weights.

    Its integer sums fill the registers, so they are scaled and added to floats at `sums`.
    """

    left, right = INT32, INT32
    left_step, terms, unroll = BLOCK_WORDS, BLOCK // 2, 1

    has_strips = True
    """Whether its tiles can take several strips in turn, as streams need."""
    _is_rolled = False

    def __init__(self, bits: int) -> None:
        self.bits, self.name, self.right_step = bits, f"int{bits}", bits
        self.unpack = f"rl_unpack_int{bits}"

    @property
    def _sums_in_shorts(self) -> bool:
        """Whether the products of half a block fit 16 bits, as those with nibbles do."""
        return self.bits == 4

    def may_unpack(self, level: Level) -> Dim:
        return int(DOT_PRODUCTS in level.features if level.indexes_lanes else self.bits == 4)

    def tile_rows(self, level: Level) -> int:
        return level.block_rows

    def unpacked(self) -> Arithmetic:
        return Unpacked(self.bits)

    def rolled(self, is_rolled: bool) -> "Blocks":
        """A rolled one loops over the block, in a third of the code."""
        other = copy(self)
        other._is_rolled = is_rolled
        return other

    def step(self, rows: int, vectors: int, level: Level) -> Iterator[str]:
        for r in range(rows):
            yield f"const int32_t *const block{r} = row{r} + k * {BLOCK_WORDS};"
            first = f"rl_splat_word(block{r}[RL_BLOCK_OFFSET_{4 if self._sums_in_shorts else 8}])"
            yield f"rl_mask {', '.join(f'd{r}{v} = {first}' for v in range(vectors))};"
        pairs = BLOCK // 8
        is_rolled = self._is_rolled or rows * vectors > _MOST_UNROLLED_SUMS
        yield f"#pragma GCC unroll {1 if is_rolled else pairs}"
        yield f"for (int64_t pair = 0; pair < {pairs}; pair++) {{"
        for part in range(2):
            yield from (f"  {line}" for line in self._multiply(part, rows, vectors, level))
        yield from (f"  {line}" for line in self._look_ahead(vectors, level))
        yield "}"
        for v in range(vectors if self.bits == 4 else 0):
            place = in_panels(v, level, "scales", "stride / 4")
            yield f"const rl_vector scale{v} = rl_load_half({place});"
            if v * level.lanes % PANEL_WIDTH == 0:
                yield f"__builtin_prefetch({place} + {_LOOKAHEAD});"
        for r in range(rows):
            yield f"const rl_vector unit{r} = rl_splat(((const float *)block{r})[RL_BLOCK_SCALE]);"
            for v in range(vectors):
                total = f"rl_total_of_nibbles(d{r}{v})" if self._sums_in_shorts else f"d{r}{v}"
                total = f"rl_to_float({total}){f' * scale{v}' * (self.bits == 4)}"
                place = f"sums + {r * level.tile_columns + v * level.lanes}"
                yield f"rl_store({place}, rl_load({place}) + {total} * unit{r});"

    def prefetches(self) -> Iterator[str]:
        """All of a step's at once, for a tile that is one panel wide."""
        for line in range(self.bits):
            yield f"__builtin_prefetch(columns + {line * PANEL_WIDTH + _LOOKAHEAD});"
        if self.bits == 4:
            yield f"__builtin_prefetch(scales + {_LOOKAHEAD});"

    def _look_ahead(self, vectors: int, level: Level) -> Iterator[str]:
        """A row of a panel is one line of the cache."""
        lines = self.bits // 4
        for v in range(0, vectors, ceil(PANEL_WIDTH / level.lanes)):
            for line in range(lines):
                ahead = f"({lines} * pair + {line}) * {PANEL_WIDTH} + {_LOOKAHEAD}"
                yield f"__builtin_prefetch({in_panels(v, level)} + {ahead});"

    def _multiply(self, part: int, rows: int, vectors: int, level: Level) -> Iterator[str]:
        """Four of the block's elements: the first or the second of a pair of words."""
        own, dot = (
            f"2 * pair + {part}",
            "rl_dot_nibbles" if self._sums_in_shorts else "rl_dot_block",
        )
        for v in range(vectors):
            yield f"const rl_mask b{part}_{v} = {self._weights(in_panels(v, level), part)};"
        for r in range(rows):
            a, b = f"a{part}_{r}", f"b{part}_"
            yield f"const rl_mask {a} = rl_splat_word(block{r}[{own}]);"
            if self._sums_in_shorts and level.widens_pairs and vectors == 2:
                yield f"rl_dot_nibbles_abreast(&d{r}0, &d{r}1, {b}0, {b}1, {a});"
                continue
            sums = {f"d{r}{v}": f"= {dot}(d{r}{v}, {b}{v}, {a})" for v in range(vectors)}
            yield from _in_turn(level, sums)
        if rows > 1:
            yield "RL_IN_ORDER;"

    def _weights(self, first: str, part: int) -> str:
        if self.bits == 8:
            return f"rl_shifted(rl_load_words({first} + (2 * pair + {part}) * {PANEL_WIDTH}))"
        return f"rl_nibbles({first} + pair * {PANEL_WIDTH}, {part})"


class Bounded(Blocks):
    """Its sums may wrap on the way, but end within 16 bits. It spares half the multiplications."""

    def __init__(self, has_strips: bool) -> None:
        super().__init__(8)
        self.name, self.has_strips = "bounded" + "_strips" * has_strips, has_strips

    @property
    def _sums_in_shorts(self) -> bool:
        return True


def bounded_blocks(level: Level, has_strips: bool = True) -> Blocks:
    return Bounded(has_strips) if level.widens_pairs else Blocks(8)


class Unpacked(Blocks):
    """Weights that have a byte each, in a copy of one panel that is in the cache."""

    has_strips = False

    def __init__(self, bits: int) -> None:
        self.bits, self.name, self.right_step = bits, f"unpacked_int{bits}", 8

    def tile_rows(self, level: Level) -> int:
        """On Arm, its floats stay in registers too."""
        return 4 if level.indexes_lanes else level.block_rows

    def copy_rows(self, level: Level) -> int:
        """On Arm, the copy also has the scales."""
        return self.right_step + 4 * (level.indexes_lanes and self.bits == 4)

    def fetch_upcoming(self) -> Iterator[str]:
        """So many tiles share the fetching that each does its few lines at once."""
        lines = f"at < {self.bits} * depth * ahead; at += {PANEL_WIDTH * INT32.itemsize}"
        yield f"RL_ROLLED for (int64_t at = 0; {lines}) __builtin_prefetch(prefetch + at, 0, 2);"

    def _weights(self, first: str, part: int) -> str:
        return f"rl_load_words({first} + (2 * pair + {part}) * {PANEL_WIDTH})"

    def _look_ahead(self, vectors: int, level: Level) -> Iterator[str]:
        yield from ()


def _in_turn(level: Level, updates: Mapping[str, str]) -> Iterator[str]:
    """Statements that update each sum."""
    if level.is_virtual:
        yield from (f"{name} {update}; RL_NOW({name});" for name, update in updates.items())
    else:
        yield " ".join(f"{name} {update};" for name, update in updates.items())


def in_panels(vector: int, level: Level, first: str = "columns", stride: str = "stride") -> str:
    panel, lane = divmod(vector * level.lanes, PANEL_WIDTH)
    return f"{first} + {panel} * ({stride}) + {lane}"
