"""Timed words or sentences as a SubRip (.srt) file."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

SUBRIP = ".srt"

_LONGEST_LINE, _LONGEST_PAUSE, _MOST_SECONDS = 42, 0.8, 7.0


class Cue(NamedTuple):
    text: str
    start: float
    stop: float


def cues_of(chunks: Iterable[Mapping[str, Any]]) -> Iterator[Cue]:
    """A blank line would end a cue, so each text is put on one line."""
    for chunk in chunks:
        if text := " ".join(chunk["text"].split()):
            yield Cue(text, *chunk["timestamp"])


def in_lines(words: Iterable[Cue]) -> Iterator[Cue]:
    """Joins words until there is a pause, or as much as can be read at once."""
    line: Cue | None = None
    for word in words:
        if line and _can_join(line, word):
            line = Cue(f"{line.text} {word.text}", line.start, word.stop)
            continue
        if line:
            yield line
        line = word
    if line:
        yield line


def subrip(cues: Iterable[Cue]) -> bytes:
    return "".join(
        f"{number}\n{_clock(cue.start)} --> {_clock(cue.stop)}\n{cue.text}\n\n"
        for number, cue in enumerate(cues, 1)
    ).encode()


def _can_join(line: Cue, word: Cue) -> bool:
    return (
        len(line.text) + len(word.text) < _LONGEST_LINE
        and word.start - line.stop <= _LONGEST_PAUSE
        and word.stop - line.start <= _MOST_SECONDS
    )


def _clock(time: float) -> str:
    seconds, milliseconds = divmod(round(time * 1000), 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02},{milliseconds:03}"
