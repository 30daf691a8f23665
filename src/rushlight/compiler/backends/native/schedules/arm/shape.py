"""What Arm's tiles of integers have in common."""

from collections.abc import Callable, Iterator
from itertools import product

from rushlight.compiler.backends.native.schedules.lanes import LANES
from rushlight.format.layouts import PANEL_WIDTH
from rushlight.format.levels import DOT_PRODUCTS, MATRIX_PRODUCTS, Level

SIDES = 0, 1
"""Of a vector: its first two columns, and its last two."""
_LEAST_SQUARED_ROWS = 4
"""Fewer do not repay a tile for zipping its own weights."""


class Shape:
    """In squares, two rows' registers hold the two sides. An odd last row pairs with itself."""

    def __init__(self, rows: int, vectors: int, level: Level) -> None:
        self.rows, self.vectors, self.level = range(rows), range(vectors), level
        self.has_dots = DOT_PRODUCTS in level.features
        self.has_squares = MATRIX_PRODUCTS in level.features
        self.suits_squares = self.has_squares and rows >= _LEAST_SQUARED_ROWS
        self.tops = self.rows[::2]

    def below(self, top: int) -> int:
        return min(top + 1, self.rows[-1])

    def cells(self) -> Iterator[tuple[int, int]]:
        return product(self.rows, self.vectors)

    def squares(self) -> Iterator[tuple[int, int, int]]:
        return product(self.tops, self.vectors, SIDES)

    def load_sums(self, kind: str = "rl_mask", convert: str = "") -> Iterator[str]:
        """They are loaded as words, whatever they hold."""
        loads = {f"s{r}{v}": f"{convert}({_sum(r, v)})" for r, v in self.cells()}
        yield from _continued(kind, loads)

    def load_squares(self, shuffle: str) -> Iterator[str]:
        loads = {
            f"q{r + side}{v}": f"{shuffle}{side}({_sum(r, v)}, {_sum(self.below(r), v)})"
            for r, v, side in self.squares()
        }
        yield from _continued("rl_mask", loads)

    def from_square(self, shuffle: str, row: int, vector: int) -> str:
        top = row - row % 2
        return f"{shuffle}{row % 2}(q{top}{vector}, q{top + 1}{vector})"

    def store_sums(self, value: Callable[[int, int], str] = "s{}{}".format) -> Iterator[str]:
        return (f"rl_store_words(sums + {at(r, v)}, {value(r, v)});" for r, v in self.cells())


def at(row: int, vector: int) -> int:
    """In a panel, or among a tile's sums."""
    return row * PANEL_WIDTH + vector * LANES


def weights(row: int, vector: int) -> str:
    return f"rl_load_now(columns + {at(row, vector)})"


def _sum(row: int, vector: int) -> str:
    return f"rl_load_words(sums + {at(row, vector)})"


def _continued(kind: str, loads: dict[str, str]) -> Iterator[str]:
    yield from (f"{kind} {name} = {{0}};" for name in loads)
    yield "if (work->is_continued) {"
    yield from (f"  {name} = {load};" for name, load in loads.items())
    yield "}"
