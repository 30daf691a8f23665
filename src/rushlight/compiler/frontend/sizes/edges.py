"""Decides which of the smallest sizes a traced graph may serve.

Torch traces as if every dynamic size were at least 2. Most graphs are right below that all the
same. But x[:2] has a fixed length only from 2 up, and a Python branch on `size == 1` leaves no
trace at all. So each such size is tried, alone and with others.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, combinations, islice, product

import sympy

from rushlight.compiler.frontend.exported.declared import SMALLEST_TRACED
from rushlight.compiler.frontend.sizes.grid import Grid, Point
from rushlight.compiler.frontend.sizes.guards import at_least
from rushlight.compiler.frontend.sizes.trials import Trials
from rushlight.compiler.frontend.sizes.variables import Variables

_MOST_COMBINATIONS = {True: 40, False: 6}
"""By whether trials are cheap."""


def edge_guards(
    guards: Sequence[sympy.Basic], variables: Variables, grid: Grid, trials: Trials
) -> list[sympy.Basic]:
    """What must be added to the guards to refuse the small sizes at which the graph fails."""
    sizes = [symbol for symbol, variable in variables.items() if variable.is_size]
    added: list[sympy.Basic] = []

    def verdict(edge: Point) -> bool | None:
        """None if the guards leave nothing to try."""
        moved = grid.with_fixed(edge)
        ordinary = (at_least(s, SMALLEST_TRACED) for s in sizes if s not in edge)
        allowed = moved.holds(*guards, *added, *ordinary)
        points = trials.witnesses(moved, allowed, 2 if trials.is_cheap else 1)
        return trials.works_among(points) if points else None

    ones = {symbol: verdict({symbol: 1}) for symbol in sizes}
    # Sizes that were equal in the example may be meant to be, and be right at 1 together.
    peers = {s: [t for t in sizes if trials.example[t] == trials.example[s]] for s in sizes}
    teams = dict.fromkeys(map(tuple, (*peers.values(), sizes)))
    together = {team: verdict(dict.fromkeys(team, 1)) for team in teams if len(team) > 1}
    zeros = {symbol: ones[symbol] is not False and verdict({symbol: 0}) for symbol in sizes}
    for symbol in sizes:
        if not zeros[symbol]:
            added.append(at_least(symbol, 1))
        if not ones[symbol]:
            exceptions = [
                sympy.And(*(sympy.Eq(member, 1) for member in team))
                for team, is_right in together.items()
                if is_right and symbol in team
            ]
            others = _excluding({symbol: 1}) if zeros[symbol] else at_least(symbol, SMALLEST_TRACED)
            added.append(sympy.Or(others, *exceptions, evaluate=False))
    added += [_excluding(dict.fromkeys(t, 1)) for t in together if together[t] is False]

    numbers = [symbol for symbol in variables if symbol not in sizes]
    for symbol, number in product(numbers, (0, 1, -1) if trials.is_cheap else ()):
        if verdict({symbol: number}) is False:
            added.append(_excluding({symbol: number}) if number >= 0 else at_least(symbol, 0))

    remaining = _MOST_COMBINATIONS[trials.is_cheap]
    small = [symbol for symbol in sizes if ones[symbol] or zeros[symbol]]
    for edge in islice(_combinations([*small, *numbers]), 8 * remaining):
        if (is_right := verdict(edge)) is False:
            added.append(_excluding(edge))
        if not (remaining := remaining - (is_right is not None)):
            break
    return added


def _combinations(symbols: Sequence[sympy.Symbol]) -> Iterator[Point]:
    """Of two symbols or more, each 0 or 1. All the ones come before any zero."""

    def groups() -> Iterator[tuple[sympy.Symbol, ...]]:
        return chain.from_iterable(combinations(symbols, n) for n in range(2, len(symbols) + 1))

    yield from (dict.fromkeys(group, 1) for group in groups())
    for group in groups():
        for numbers in product((0, 1), repeat=len(group)):
            if not all(numbers):
                yield dict(zip(group, numbers, strict=True))


def _excluding(edge: Point) -> sympy.Basic:
    unequal = (sympy.Ne(symbol, number, evaluate=False) for symbol, number in edge.items())
    return sympy.Or(*unequal, evaluate=False)


def allows_one_more(
    symbol: sympy.Symbol, guards: Sequence[sympy.Basic], variables: Variables, trials: Trials
) -> bool:
    """From position + length <= 8 torch infers position <= 6, as if no length could be 1."""
    related = {s for guard in guards if symbol in guard.free_symbols for s in guard.free_symbols}
    ones = {s: 1 for s in related - {symbol} if variables[s].is_size and variables[s].allows(1)}
    if not ones or (high := variables[symbol].high) is None:
        return False
    point = trials.example | ones | {symbol: high + 1}
    alone = Grid.of(point)
    return bool(alone.holds(*guards)[0] and trials.affordable(alone)[0]) and trials.works(point)
