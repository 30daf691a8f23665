"""Turns tokens into text as they come, and gives out only text that can no longer change."""

import re
from collections.abc import Callable, Sequence

from rushlight.tasks.tokenizer import without_loose_spaces

UNFINISHED = "\N{REPLACEMENT CHARACTER}"
# No loose space can reach across three other characters.
_SETTLED = re.compile(r".*[^ ]{3}|[^ ]*", re.DOTALL)


class Detokenizer:
    """Gives whole characters, though a token may be a part of one.

    A token's text depends on what precedes it, so each is decoded after those of the last piece.
    """

    def __init__(
        self, decode: Callable[[list[int]], str], preceding: Sequence[int], cleans_spaces: bool
    ) -> None:
        self._decode = decode
        self._cleaner = SpaceCleaner() if cleans_spaces else None
        self._tokens = list(preceding)
        self._given = len(self._tokens)
        self._given_length = len(decode(self._tokens).rstrip(UNFINISHED))

    def add(self, token: int) -> str:
        self._tokens.append(token)
        piece = self._pending()
        if not piece or piece.endswith(UNFINISHED):
            return ""
        del self._tokens[: self._given]
        self._given, self._given_length = len(self._tokens), len(self._decode(self._tokens))
        return self._cleaner.add(piece) if self._cleaner else piece

    def finish(self) -> str:
        """What is left, less a character that was never completed."""
        rest = self._pending().rstrip(UNFINISHED)
        return self._cleaner.add(rest) + self._cleaner.finish() if self._cleaner else rest

    def _pending(self) -> str:
        return self._decode(self._tokens)[self._given_length :]


class SpaceCleaner:
    """Drops the space before punctuation, holding back text until that is decided."""

    def __init__(self) -> None:
        self._held = ""

    def add(self, piece: str) -> str:
        text = self._held + piece
        settled = match[0] if (match := _SETTLED.match(text)) else ""
        self._held = text[len(settled) :]
        return without_loose_spaces(settled)

    def finish(self) -> str:
        return without_loose_spaces(self._held)


class StopFilter:
    """Cuts text at the first stop string, holding back whatever might be the start of one."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = stops
        self._held = ""
        self.has_stopped = False

    def add(self, piece: str) -> str:
        text = self._held + piece
        if found := [place for stop in self._stops if (place := text.find(stop)) >= 0]:
            self._held, self.has_stopped = "", True
            return text[: min(found)]
        starts = (i for i in range(len(text)) if any(s.startswith(text[i:]) for s in self._stops))
        safe = next(starts, len(text))
        self._held = text[safe:]
        return text[:safe]

    def finish(self) -> str:
        return self._held
