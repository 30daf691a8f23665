"""A few thousand choices of the input sizes, at all of which a condition is evaluated at once."""

from __future__ import annotations

import operator
import random
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import reduce
from typing import TypeAlias

import numpy as np
import sympy
from numpy.typing import ArrayLike, NDArray

Point: TypeAlias = dict[sympy.Symbol, int]
"""A value for each input symbol."""
Mask: TypeAlias = NDArray[np.bool_]
Column: TypeAlias = NDArray[np.float64]

_SMALL_SIZES = range(41)
_STEPS = range(-8, 34)
_RANDOM_POINTS = 1500
_LARGEST_LANDMARK = 1 << 20
_FOLDED: dict[str, Callable[..., ArrayLike]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "Min": np.minimum,
    "Max": np.maximum,
    "And": np.logical_and,
    "Or": np.logical_or,
    **dict.fromkeys(("FloorDiv", "CleanDiv"), np.floor_divide),
    **dict.fromkeys(("Mod", "PythonMod"), np.mod),
    **dict.fromkeys(("IntTrueDiv", "FloatTrueDiv"), np.true_divide),
    **dict.fromkeys(("Pow", "PowByNatural", "FloatPow"), np.power),
    "Equality": np.equal,
    "Unequality": np.not_equal,
    "StrictLessThan": np.less,
    "LessThan": np.less_equal,
    "StrictGreaterThan": np.greater,
    "GreaterThan": np.greater_equal,
}
_UNARY: dict[str, Callable[..., ArrayLike]] = {
    **dict.fromkeys(("floor", "FloorToInt"), np.floor),
    **dict.fromkeys(("ceiling", "CeilToInt"), np.ceil),
    **dict.fromkeys(("ToFloat", "Identity"), np.asarray),
    "TruncToInt": np.trunc,
    "Not": np.logical_not,
}


class Grid:
    def __init__(self, columns: Mapping[sympy.Symbol, Column]) -> None:
        self._columns = dict(columns)
        self._values: dict[sympy.Basic, ArrayLike] = dict(columns)
        self._length = len(next(iter(columns.values())))

    @staticmethod
    def of(point: Point) -> Grid:
        return Grid({symbol: np.array([size], np.float64) for symbol, size in point.items()})

    @staticmethod
    def around(
        example: Point, signed: Collection[sympy.Symbol], guards: Iterable[sympy.Basic]
    ) -> Grid:
        """The example comes first, and then the points in order of their distance from it."""
        numbers = {
            abs(int(n)) for guard in guards for n in guard.atoms(sympy.Number) if n.is_finite
        }
        landmarks = {n + step for n in numbers if n < _LARGEST_LANDMARK for step in (-1, 0, 1)}
        rows = np.unique(np.array(list(_rows(example, signed, landmarks)), np.float64), axis=0)
        rows = rows[(rows[:, [symbol not in signed for symbol in example]] >= 0).all(1)]
        moves = rows - list(example.values())
        rows = rows[np.lexsort((np.abs(moves).sum(1), (moves != 0).sum(1)))]
        return Grid(dict(zip(example, rows.T, strict=True)))

    def with_fixed(self, sizes: Point) -> Grid:
        fixed = {symbol: np.full(self._length, size, np.float64) for symbol, size in sizes.items()}
        return Grid(self._columns | fixed)

    def point(self, index: int | np.integer) -> Point:
        return {symbol: int(column[index]) for symbol, column in self._columns.items()}

    def holds(self, *conditions: sympy.Basic) -> Mask:
        return reduce(np.logical_and, map(self.values, conditions), np.ones(self._length, bool))

    def values(self, expr: sympy.Basic) -> Column:
        """Not finite where the expression divides by zero."""
        with np.errstate(all="ignore"):
            return np.broadcast_to(self._value(expr), self._length)

    def _value(self, expr: sympy.Basic) -> ArrayLike:
        if expr not in self._values:
            self._values[expr] = self._compute(expr)
        return self._values[expr]

    def _compute(self, expr: sympy.Basic) -> ArrayLike:
        if expr in (sympy.true, sympy.false):
            return bool(expr)
        if expr.is_Number:
            return np.float64(expr)
        kind, operands = type(expr).__name__, map(self._value, expr.args)
        if kind in _FOLDED:
            return reduce(_FOLDED[kind], operands)
        if kind in _UNARY:
            return _UNARY[kind](*operands)
        symbols = list(expr.free_symbols)
        rows = np.stack([self._columns[symbol] for symbol in symbols], 1)
        distinct, places = np.unique(rows, axis=0, return_inverse=True)
        points = (dict(zip(symbols, map(sympy.Integer, row), strict=True)) for row in distinct)
        return np.array([_substituted(expr, point) for point in points])[places.ravel()]


def _substituted(expr: sympy.Basic, point: Mapping[sympy.Symbol, sympy.Integer]) -> float:
    try:
        value = expr.xreplace(point)
        return float(bool(value) if value in (sympy.true, sympy.false) else value)
    except (ArithmeticError, TypeError, ValueError, AssertionError):
        return np.nan


def _rows(
    example: Point, signed: Collection[sympy.Symbol], landmarks: set[int]
) -> Iterator[list[int]]:
    """Symbols move alone, with those that equal them in the example, all at once, and at random."""

    def sizes_for(symbol: sympy.Symbol) -> list[int]:
        size = example[symbol]
        sizes = {*_SMALL_SIZES, *landmarks, *(size + step for step in _STEPS)}
        sizes |= {times * size + step for times in (2, 3, 4) for step in (0, 1)}
        return sorted(sizes | {-size for size in sizes if symbol in signed})

    choices = {symbol: sizes_for(symbol) for symbol in example}
    peers = (tuple(s for s in example if example[s] == size) for size in example.values())
    for group in dict.fromkeys((*((symbol,) for symbol in example), *peers, tuple(example))):
        for size in choices[group[0]]:
            yield [size if symbol in group else old for symbol, old in example.items()]
    for step in _STEPS:
        yield [size + step for size in example.values()]
    generator = random.Random(0)
    for _ in range(_RANDOM_POINTS if len(example) > 1 else 0):
        moved = generator.sample(list(example), generator.randint(2, min(len(example), 4)))
        yield [generator.choice(choices[s]) if s in moved else old for s, old in example.items()]
