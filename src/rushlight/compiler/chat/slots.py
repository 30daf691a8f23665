"""Text that is not known yet, and what may be done with it.

A slot stands for a message's text, or part of today's date, and is spelled as one private
character. Each operation on it gives the right result for every text that keeps to the slot's
`Rules`, or else raises `InexpressibleError`.
"""

import re
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Literal

# What `str.strip` removes.
BLANKS = "".join(filter(str.isspace, map(chr, range(0x3001))))

_FIRST_SPELLING = 0xF0000
_SLOT = re.compile("([\U000f0000-\U000ffffd])")


class InexpressibleError(Exception):
    """Its message follows "The template"."""


@dataclass(frozen=True)
class Slot:
    kind: Literal["text", "thought", "date"]
    """A thought is what comes before the divider in a reply, and can only be thrown away."""
    name: Hashable
    left: frozenset[str] = frozenset()
    right: frozenset[str] = frozenset()
    """The characters that are stripped from each end."""


@dataclass
class Rules:
    reserved: set[str] = field(default_factory=set)
    """The template looks for these, so the text must hold none."""
    needs_text: bool = False
    """Whether something must be left when it has been stripped."""

    def add(self, other: "Rules") -> None:
        self.reserved |= other.reserved
        self.needs_text |= other.needs_text


class Slots:
    def __init__(self, divider: str = "") -> None:
        self.divider = divider
        self.rules = defaultdict[Hashable, Rules](Rules)
        self._spelled: list[Slot] = []

    def spell(self, slot: Slot) -> str:
        self._spelled.append(slot)
        return chr(_FIRST_SPELLING + len(self._spelled) - 1)

    def parts(self, text: str) -> list[str | Slot]:
        return [
            self._spelled[ord(piece) - _FIRST_SPELLING] if place % 2 else piece
            for place, piece in enumerate(_SLOT.split(text))
            if piece
        ]

    def test_presence(self, text: str) -> None:
        """For a test of whether it is empty."""
        parts = self.parts(text)
        slots = [part for part in parts if isinstance(part, Slot) and part.kind != "date"]
        if len(slots) == len(parts):
            for slot in slots:
                self._rules_of(slot).needs_text = True

    def search(self, text: str, needle: object, only_cuts: bool = False) -> None:
        """`only_cuts` is for a search whose outcome is nothing but pieces of the text."""
        if not isinstance(needle, str) or has_slot(needle):
            raise InexpressibleError("looks in a message for what is not a fixed text")
        match self.parts(text):
            case [Slot("thought")] if only_cuts:
                pass
            case [Slot() as slot] if needle:
                self._rules_of(slot).reserved.add(needle)
            case [Slot("thought"), divider, Slot() as slot] if divider == needle == self.divider:
                self._rules_of(slot).reserved.add(needle)
            case _:
                raise InexpressibleError(f"looks for {needle!r} in more than a message's text")

    def compare(self, text: str, other: object) -> None:
        if other == "":
            self.test_presence(text)
        elif isinstance(other, str):
            self.search(text, other)

    def strip(self, text: str, characters: str | None, sides: tuple[str, ...]) -> str:
        characters = BLANKS if characters is None else characters
        if has_slot(characters):
            raise InexpressibleError("strips one message's characters from a text")
        for side in sides:
            text = text.lstrip(characters) if side == "left" else text.rstrip(characters)
            before, edge, after = (
                ("", text[0], text[1:]) if side == "left" else (text[:-1], text[-1], "")
            )
            if isinstance(slot := self.parts(edge)[0], Slot) and slot.kind != "thought":
                # Were nothing left of it, its neighbour would be stripped too.
                self._rules_of(slot).needs_text |= len(text) > 1
                text = before + self.spell(_stripped(slot, side, frozenset(characters))) + after
        return text

    def _rules_of(self, slot: Slot) -> Rules:
        if slot.kind != "text":
            raise InexpressibleError(f"depends on the {slot.kind}")
        return self.rules[slot.name]


def has_slot(text: str) -> bool:
    return _SLOT.search(text) is not None


def _stripped(slot: Slot, side: str, characters: frozenset[str]) -> Slot:
    earlier = slot.left if side == "left" else slot.right
    if not (earlier <= characters or characters <= earlier) or not characters <= set(BLANKS):
        raise InexpressibleError("strips a message of more than one kind of white space")
    both = earlier | characters
    return replace(slot, left=both) if side == "left" else replace(slot, right=both)
