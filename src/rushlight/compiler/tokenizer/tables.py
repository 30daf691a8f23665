"""A tokenizer as the core runs it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rushlight.format.tokenizer import Action, Algorithm, Option, Setting

Numbers: TypeAlias = Sequence[int] | NDArray[np.integer]


class InexpressibleError(Exception):
    """Its message is a clause, such as "it drops merges at random"."""


class Ranges(NamedTuple):
    """A number for each character: that of the last range to start at or before it."""

    starts: Numbers = ()
    values: Numbers = ()

    @classmethod
    def of(cls, values: Mapping[int, int]) -> "Ranges":
        """Any other character has 0."""
        starts = sorted({0, *values, *(code + 1 for code in values)})
        return cls(starts, [values.get(start, 0) for start in starts])

    def adding(self, amount: int, edges: Sequence[int]) -> "Ranges":
        """To those of the set that starts and stops at these edges, by turns."""
        starts = np.union1d(self.starts, edges)
        values = np.array(self.values)[np.searchsorted(self.starts, starts, "right") - 1]
        return Ranges(starts, values + np.searchsorted(edges, starts, "right") % 2 * amount)


class Automaton(NamedTuple):
    """Finds where a match that starts at a given place ends. Class 0 is the edge of the text."""

    classes: Ranges = Ranges()
    entries: Numbers = ()
    """The first state, by the class of the character before. State 0 is the end of the search."""
    moves: Numbers = ()
    """By state and class: twice the next state, plus 1 if a match ends before that character."""


@dataclass(frozen=True)
class Step:
    action: Action
    options: Option = Option(0)  # noqa: RUF009
    text: str = ""
    pattern: Automaton = Automaton()  # noqa: RUF009
    classes: Ranges = Ranges()  # noqa: RUF009
    tokens: Mapping[str, int] = field(default_factory=dict)
    replacements: Mapping[str, str] = field(default_factory=dict)
    compositions: Mapping[str, str] = field(default_factory=dict)
    """By the second character and then the first, since few characters are ever second."""


@dataclass(frozen=True)
class Model:
    algorithm: Algorithm
    vocabulary: Mapping[str, int]
    unknown: int | None
    settings: Setting = Setting(0)  # noqa: RUF009
    longest_word: int = 0
    parts: Sequence[Mapping[str, int]] = ()
    """The tokens without their affixes, by those that a place in a word needs."""
    byte_tokens: Sequence[int | None] = ()
    merges: Sequence[tuple[int, int, int]] = ()
    """The left token, the right and their result, from the first to be made."""
    scores: list[float] = field(default_factory=list)
    """Of each token that is not added, and then of an unknown character."""


@dataclass(frozen=True)
class Tables:
    settings: Setting
    names: Sequence[str]
    showings: Numbers
    traits: Numbers
    named: Mapping[str, int]
    """Names that take precedence over the vocabulary's, or with RENUMBERS, that replace them."""
    unnamed: int
    """With RENUMBERS, the id of a piece that is not among those."""
    characters: Ranges
    model: Model
    layouts: Sequence[Sequence[tuple[int, int]]]
    """For a text and for a pair."""
    encoding: Sequence[Step]
    decoding: Sequence[Step]
    spelling: Sequence[Step]
    """Decodes one token in the middle of a text."""
