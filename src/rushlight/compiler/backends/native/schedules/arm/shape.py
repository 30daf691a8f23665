"""What Arm's tiles of integers have in common."""

from collections.abc import Iterator
from itertools import product

from rushlight.compiler.backends.native.schedules.lanes import LANES
from rushlight.format.layouts import PANEL_WIDTH
from rushlight.format.levels import DOT_PRODUCTS, MATRIX_PRODUCTS, Level
from rushlight.sdk.code import Code

SIDES = 0, 1
"""Of a vector: its first two columns, and its last two."""
LEAST_SQUARED_ROWS = 4
"""Fewer do not repay a tile for zipping its own weights."""


class Shape:
    """In squares, two rows' registers hold the two sides. An odd last row pairs with itself."""

    def __init__(self, code: Code, rows: int, vectors: int, level: Level) -> None:
        self.code, self.rows, self.vectors, self.level = code, range(rows), range(vectors), level
        self.has_dots = DOT_PRODUCTS in level.features
        self.has_squares = MATRIX_PRODUCTS in level.features
        self.tops = self.rows[::2]

    def below(self, top: int) -> int:
        return min(top + 1, self.rows[-1])

    def cells(self) -> Iterator[tuple[int, int]]:
        return product(self.rows, self.vectors)

    def squares(self) -> Iterator[tuple[int, int, int]]:
        return product(self.tops, self.vectors, SIDES)

    def load_sums(self) -> None:
        """As words, whatever they hold."""
        self.code.lines(f"rl_mask s{r}{v} = {{0}};" for r, v in self.cells())
        with self.code.block("if (work->is_continued)"):
            self.code.lines(f"s{r}{v} = rl_load_now(sums + {at(r, v)});" for r, v in self.cells())

    def store_sums(self) -> None:
        self.code.lines(f"rl_store_words(sums + {at(r, v)}, s{r}{v});" for r, v in self.cells())

    def to_squares(self, shuffle: str) -> None:
        for r, v, side in self.squares():
            self.code.line(
                f"rl_mask q{r + side}{v} = {shuffle}{side}(s{r}{v}, s{self.below(r)}{v});"
            )

    def from_squares(self, shuffle: str) -> None:
        for r, v in self.cells():
            top = r - r % 2
            self.code.line(f"s{r}{v} = {shuffle}{r % 2}(q{top}{v}, q{top + 1}{v});")


def at(row: int, vector: int) -> int:
    """In a panel, or among a tile's sums."""
    return row * PANEL_WIDTH + vector * LANES


def weights(row: int, vector: int) -> str:
    return f"rl_load_now(columns + {at(row, vector)})"
