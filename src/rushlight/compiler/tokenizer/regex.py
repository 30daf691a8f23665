"""Reads Oniguruma's regular expressions, as far as they look no further than one character aside.

Only their structure is read here. What a class such as [^\\s\\p{L}] holds is asked of `tokenizers`.
"""

import re
from dataclasses import dataclass
from typing import NoReturn, TypeAlias

from rushlight.compiler.tokenizer.probes import edges_of_atom
from rushlight.compiler.tokenizer.tables import InexpressibleError

EDGE = -1
"""The code of what lies before a text, and after it."""

Codes: TypeAlias = tuple[int, ...]
"""Where a set starts and stops, by turns."""


@dataclass(frozen=True)
class One:
    codes: Codes


@dataclass(frozen=True)
class Look:
    codes: Codes
    is_behind: bool = False


@dataclass(frozen=True)
class Series:
    parts: tuple["Node", ...]


@dataclass(frozen=True)
class Choice:
    """The first that leads to a match."""

    parts: tuple["Node", ...]


@dataclass(frozen=True)
class Loop:
    body: "Node"
    most: int | None
    is_lazy: bool
    stop: "Node"
    """What must match where it stops short."""


Node: TypeAlias = One | Look | Series | Choice | Loop

_NOTHING = Series(())
_AT_EDGE, _NEWLINE = (EDGE, 0), (ord("\n"), ord("\n") + 1)
_MOST_REPEATS = 1000
_BOUNDS = {"?": (0, 1), "*": (0, None), "+": (1, None)}
_ESCAPE = r"\\(?:[pP]\{[^}]*\}|x\{\w+\}|x[0-7][\da-fA-F]|u[\da-fA-F]{4}|[sSdDwWhHrntfvae])"
_FOLDS_AS_ONE = re.compile(r"s\W*[st]|f\W*[fil]|[^\0-\x7f]|\\[a-z]|\[\^|\.", re.IGNORECASE)
"""Without case, ß matches ss, and a wide class matches two letters."""


def parse(source: str) -> Node:
    parser = _Parser(source)
    node = parser.choice(ignores_case=False)
    if parser.place < len(source):
        parser.refuse("has an unmatched bracket")
    if _may_be_empty(node):
        parser.refuse("may match an empty text")
    return node


def literal(text: str) -> Node:
    if not text:
        raise InexpressibleError("it searches for an empty text")
    return Series(tuple(One((ord(x), ord(x) + 1)) for x in text))


class _Parser:
    def __init__(self, source: str) -> None:
        self.source, self.place = source, 0

    def refuse(self, why: str) -> NoReturn:
        raise InexpressibleError(f"its pattern {self.source[:200]!r} {why}")

    def take(self, pattern: str) -> re.Match[str] | None:
        if match := re.compile(pattern, re.DOTALL).match(self.source, self.place):
            self.place = match.end()
        return match

    def choice(self, ignores_case: bool) -> Node:
        parts = [self.series(ignores_case)]
        while self.take(r"\|"):
            parts.append(self.series(ignores_case))
        return parts[0] if len(parts) == 1 else Choice(tuple(parts))

    def series(self, ignores_case: bool) -> Node:
        parts, start = [], self.place
        while not self.take(r"(?=[|)]|\Z)"):
            is_switch = self.take(r"\(\?i\)")  # which reaches to the end of its group
            parts.append(self.choice(True) if is_switch else self.repeated(self.atom(ignores_case)))
        if ignores_case and _FOLDS_AS_ONE.search(self.source[start : self.place]):
            self.refuse("ignores case where one character may stand for several")
        return parts[0] if len(parts) == 1 else Series(tuple(parts))

    def repeated(self, node: Node) -> Node:
        while True:
            if match := self.take(r"([?*+])([?+]?)"):
                (least, most), manner = _BOUNDS[match[1]], match[2]
            elif match := self.take(r"\{(?!,\})(\d*),(\d*)\}(\??)"):
                least, most = int(match[1] or 0), int(match[2]) if match[2] else None
                manner = match[3]
            elif match := self.take(r"\{(\d+)\}"):
                least, most, manner = int(match[1]), int(match[1]), ""
            else:
                return node
            node = self.repeat(node, least, most, manner)

    def repeat(self, node: Node, least: int, most: int | None, manner: str) -> Node:
        if _may_be_empty(node) and most != 1:
            self.refuse("repeats what may be empty")
        if not least <= (least if most is None else most) <= _MOST_REPEATS:
            self.refuse(f"has a count that falls, or passes {_MOST_REPEATS}")
        stop = self.look(node, is_negated=True) if manner == "+" else _NOTHING
        rest = Loop(node, None if most is None else most - least, manner == "?", stop)
        return Series((*[node] * least, rest))

    def atom(self, ignores_case: bool) -> Node:
        start = self.place
        if opening := self.take(r"\((\?(?:i?:|<?[=!])|(?!\?))"):
            node = self.choice(ignores_case or "i" in opening[1])
            if not self.take(r"\)"):
                self.refuse("has an unmatched bracket")
            is_look = opening[1].endswith(("=", "!"))
            return self.look(node, "!" in opening[1], "<" in opening[1]) if is_look else node
        if anchor := self.take(r"[$^]|\\[AzbB]"):
            return _anchor(anchor[0])
        if self.take(r"\[\^?\]?"):
            self.pass_class()
        elif not self.take(_ESCAPE + r"|\."):
            character = self.take(r"\\[^a-zA-Z0-9]|[^\\(*+?]")
            if not character:
                self.refuse(f"has {self.source[start : start + 3]!r}")
            if not ignores_case:
                return One((ord(character[0][-1]), ord(character[0][-1]) + 1))
        text = self.source[start : self.place]
        return One(tuple(edges_of_atom(f"(?i:{text})" if ignores_case else text)))

    def pass_class(self) -> None:
        while not self.take(r"\]"):
            if self.take(r"\[\^?\]?"):
                self.pass_class()
            elif not self.take(r"\\?."):
                self.refuse("has an unmatched bracket")

    def look(self, node: Node, is_negated: bool, is_behind: bool = False) -> Node:
        if isinstance(node, Choice):
            parts = tuple(self.look(part, is_negated, is_behind) for part in node.parts)
            return Series(parts) if is_negated else Choice(parts)
        if not isinstance(node, One | Look):
            self.refuse("looks ahead or behind by more than one character")
        codes = _complement(node.codes) if is_negated else node.codes
        return Look(codes, node.is_behind if isinstance(node, Look) else is_behind)


def _anchor(name: str) -> Node:
    start, end = Look(_AT_EDGE, is_behind=True), Look(_AT_EDGE)
    if name in (r"\A", r"\z"):
        return start if name == r"\A" else end
    if name == "$":
        return Look(_AT_EDGE + _NEWLINE)
    if name == "^":
        return Choice((start, Series((Look(_NEWLINE, True), Look(_complement(_AT_EDGE))))))
    word = tuple(edges_of_atom(r"\w"))
    sides = word, _complement(word)
    pairs = zip(sides, sides[::-1] if name == r"\b" else sides, strict=True)
    return Choice(tuple(Series((Look(before, True), Look(after))) for before, after in pairs))


def _complement(codes: Codes) -> Codes:
    return tuple(sorted({*codes} ^ {EDGE}))


def _may_be_empty(node: Node) -> bool:
    if isinstance(node, Series | Choice):
        return (all if isinstance(node, Series) else any)(map(_may_be_empty, node.parts))
    return not isinstance(node, One)
