"""What a register tile does in one step of depth, for each kind of weight.

A row's elements are read through `row0`, `row1` and so on, at step `k`. The weights are read from
`columns`, and the sums are `s00`, `s01` and so on.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from rushlight.format.layouts import PANEL_WIDTH
from rushlight.format.levels import Level
from rushlight.format.packing import BLOCK, BLOCK_WORDS


class Arithmetic:
    """Floats, times floats in panels."""

    name = "panel"
    left_type, right_type, sum_type = "float", "float", "rl_vector"
    left_step, right_step = 1, 1
    """The elements of a row, and the rows of a panel, that one step takes."""
    terms = 1
    """How many steps of floats one step costs as much as."""
    unroll = 4

    def tiled(self, level: Level) -> Level:
        """The level, with the tile that suits this arithmetic."""
        return level

    def step(self, rows: int, vectors: int, level: Level) -> Iterator[str]:
        for v in range(vectors):
            yield f"const rl_vector b{v} = {self._load(v, level)};"
        for r in range(rows):
            yield f"const rl_vector a{r} = rl_splat({self._element(r)});"
            yield " ".join(f"s{r}{v} += a{r} * b{v};" for v in range(vectors))

    def _load(self, vector: int, level: Level) -> str:
        return f"rl_load({_in_panels(vector, level)})"

    def _element(self, row: int) -> str:
        return f"row{row}[k]"


class Halves(Arithmetic):
    name, right_type = "half", "rl_half"

    def _load(self, vector: int, level: Level) -> str:
        return f"rl_load_half({_in_panels(vector, level)})"


class Strided(Arithmetic):
    """The columns lie as the sums do, and a row's elements may lie apart."""

    def __init__(self, row_step: int) -> None:
        self._row_step, self.name = row_step, f"strided_{row_step}"

    def _load(self, vector: int, level: Level) -> str:
        return f"rl_load(columns + {vector * level.lanes})"

    def _element(self, row: int) -> str:
        return f"row{row}[k * {self._row_step}]"


class Bytes(Arithmetic):
    """Unsigned bytes, times signed ones, four to a word."""

    name, left_type, right_type, sum_type = "bytes", "uint8_t", "int32_t", "rl_mask"
    left_step, terms = 4, 2

    def tiled(self, level: Level) -> Level:
        return replace(level, tile_rows=level.byte_rows)

    def step(self, rows: int, vectors: int, level: Level) -> Iterator[str]:
        for v in range(vectors):
            yield f"const rl_mask b{v} = rl_load_words({_in_panels(v, level)});"
        for r in range(rows):
            yield f"const rl_mask a{r} = rl_shifted(rl_splat_word(rl_load_word(row{r} + 4 * k)));"
            yield " ".join(f"s{r}{v} = rl_dot(s{r}{v}, a{r}, b{v});" for v in range(vectors))


@dataclass
class Blocks(Arithmetic):
    """A block of signed bytes, times unsigned weights. Each block's sums are scaled to floats."""

    bits: int

    left_type, right_type = "int32_t", "int32_t"
    left_step, terms, unroll = BLOCK_WORDS, BLOCK // 2, 1

    def __post_init__(self) -> None:
        self.name, self.right_step = f"int{self.bits}", self.bits

    def tiled(self, level: Level) -> Level:
        return replace(level, tile_rows=level.block_rows)

    def step(self, rows: int, vectors: int, level: Level) -> Iterator[str]:
        for r in range(rows):
            yield f"const int32_t *const block{r} = row{r} + k * {BLOCK_WORDS};"
            first = f"rl_splat_word(block{r}[RL_BLOCK_OFFSET])" if self.bits == 8 else "{0}"
            yield f"rl_mask {', '.join(f'd{r}{v} = {first}' for v in range(vectors))};"
        for part in range(BLOCK // 4):
            yield from self._multiply(part, rows, vectors, level)
        for v in range(vectors if self.bits == 4 else 0):
            place = _in_panels(v, level, "scales", "stride / 4")
            yield f"const rl_vector scale{v} = rl_load_half({place});"
        for r in range(rows):
            yield f"const rl_vector unit{r} = rl_splat(((const float *)block{r})[RL_BLOCK_SCALE]);"
            for v in range(vectors):
                nibbles = f"rl_total_of_nibbles(d{r}{v}) + block{r}[RL_BLOCK_OFFSET]"
                total = (
                    f"rl_to_float({nibbles}) * scale{v}"
                    if self.bits == 4
                    else f"rl_to_float(d{r}{v})"
                )
                yield f"s{r}{v} += {total} * unit{r};"
        if self.bits == 4:
            yield f"scales += {PANEL_WIDTH};"

    def _multiply(self, part: int, rows: int, vectors: int, level: Level) -> Iterator[str]:
        """Four of the block's elements."""
        dot, word = ("rl_dot", part) if self.bits == 8 else ("rl_dot_nibbles", part // 2)
        for v in range(vectors):
            words = f"rl_load_words({_in_panels(v, level)} + {word * PANEL_WIDTH})"
            nibbles = f"{words}{' >> 4' * (part % 2)} & 0x0f0f0f0f"
            weights = f"rl_shifted({words})" if self.bits == 8 else nibbles
            yield f"const rl_mask b{part}_{v} = {weights};"
        for r in range(rows):
            yield f"const rl_mask a{part}_{r} = rl_splat_word(block{r}[{part}]);"
            yield " ".join(
                f"d{r}{v} = {dot}(d{r}{v}, b{part}_{v}, a{part}_{r});" for v in range(vectors)
            )


def _in_panels(vector: int, level: Level, first: str = "columns", stride: str = "stride") -> str:
    panel, lane = divmod(vector * level.lanes, PANEL_WIDTH)
    return f"{first} + {panel} * ({stride}) + {lane}"
