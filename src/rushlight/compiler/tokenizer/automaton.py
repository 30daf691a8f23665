"""Turns a regular expression into a table that finds the match that backtracking would.

A state is the list of threads that are still alive, from the one that backtracking would try first.
When one reaches the end, those after it are dropped.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from rushlight.compiler.tokenizer import regex
from rushlight.compiler.tokenizer.regex import Choice, Codes, Look, Loop, Node, One, Series
from rushlight.compiler.tokenizer.tables import Automaton, InexpressibleError, Ranges
from rushlight.format.tokenizer import MOST_STATES

_EDGE_CLASS = 0


@cache
def for_regex(source: str) -> Automaton:
    return _determinize(regex.parse(source))


@cache
def for_text(text: str) -> Automaton:
    return _determinize(regex.literal(text))


@dataclass(eq=False)
class _Point:
    """A place in the expression: a test with one successor, a fork with several, or the end."""

    test: One | Look | None = None
    successors: list["_Point"] = field(default_factory=list)


def _link(node: Node, after: _Point) -> _Point:
    if isinstance(node, One | Look):
        return _Point(node, [after])
    if isinstance(node, Choice):
        return _Point(None, [_link(part, after) for part in node.parts])
    if isinstance(node, Series):
        for part in reversed(node.parts):
            after = _link(part, after)
        return after
    return _link_loop(node, after)


def _link_loop(loop: Loop, after: _Point) -> _Point:
    stop, rest = _link(loop.stop, after), after
    for _ in range(1 if loop.most is None else loop.most):
        fork = _Point()
        more = _link(loop.body, fork if loop.most is None else rest)
        fork.successors = [stop, more] if loop.is_lazy else [more, stop]
        rest = fork
    return rest


def _tests(node: Node) -> Iterator[One | Look]:
    if isinstance(node, One | Look):
        yield node
    else:
        for part in (node.body, node.stop) if isinstance(node, Loop) else node.parts:
            yield from _tests(part)


def _classify(sets: list[Codes]) -> tuple[Ranges, dict[Codes, list[bool]]]:
    """Gathers the characters that no set tells apart. Gives which classes each set holds, too."""
    starts = np.unique([regex.EDGE, 0, *(code for codes in sets for code in codes)])
    holds = np.array([np.searchsorted(codes, starts, "right") % 2 == 1 for codes in sets])
    kinds, classes = np.unique(holds[:, 1:], axis=1, return_inverse=True)
    members = np.column_stack([holds[:, _EDGE_CLASS], kinds]).tolist()
    return Ranges(starts[1:], classes.ravel() + 1), dict(zip(sets, members, strict=True))


def _determinize(node: Node) -> Automaton:
    tests = list(dict.fromkeys(_tests(node)))
    ranges, holds = _classify(list(dict.fromkeys(test.codes for test in tests)))
    classes = range(len(holds[tests[0].codes]))
    behind = [holds[test.codes] for test in tests if isinstance(test, Look) and test.is_behind]
    pasts = [[members[kind] for members in behind] for kind in classes]
    end = _Point()

    def advance(threads: tuple[_Point, ...], before: int, ahead: int) -> tuple[list[_Point], bool]:
        """The threads that pass a character, and whether a match ends before it."""
        passed, seen, pending = [], set(), list(reversed(threads))
        while pending and (point := pending.pop()) is not end:
            if point in seen:
                continue
            seen.add(point)
            if isinstance(test := point.test, One):
                passed += point.successors * holds[test.codes][ahead]
            elif test is None or holds[test.codes][before if test.is_behind else ahead]:
                pending += reversed(point.successors)
        return passed, bool(threads) and point is end

    states: list[tuple[tuple[_Point, ...], int]] = [((), _EDGE_CLASS)]
    numbers = {states[0]: 0}

    def number(threads: list[_Point], before: int) -> int:
        state = (
            tuple(dict.fromkeys(threads)),
            pasts.index(pasts[before]) if threads else _EDGE_CLASS,
        )
        if numbers.setdefault(state, len(states)) == len(states):
            states.append(state)
        if len(states) > MOST_STATES:
            raise InexpressibleError(f"a pattern of its needs more than {MOST_STATES} states")
        return numbers[state]

    start = _link(node, end)
    entries, moves = [number([start], before) for before in classes], []
    for threads, before in states:  # which grows meanwhile
        for ahead in classes:
            passed, has_match = advance(threads, before, ahead)
            moves.append(2 * number(passed, ahead) + has_match)
    return Automaton(ranges, entries, moves)
