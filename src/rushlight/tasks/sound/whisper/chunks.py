"""Groups a transcript's tokens as transformers' pipeline does, by their timestamps alone."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rushlight.tasks.sound.whisper.markers import Markers


class Chunk(NamedTuple):
    words: list[int]
    start: int | None
    stop: int | None
    """Both are in the encoder's positions."""


def chunks_of(tokens: Sequence[int], markers: Markers, window: int) -> Iterator[Chunk]:
    """`window` is in positions. The last chunk has no stop if the sound ends amid it."""
    words: list[int] = []
    start, times = None, _times(tokens, markers.first_timestamp, window)
    for token in tokens:
        if markers.is_word(token):
            words.append(token)
        elif token >= markers.first_timestamp:
            time = next(times)
            if start in (None, time):
                start = time
            else:
                yield Chunk(words, start, time)
                words, start = [], None
    if words:
        yield Chunk(words, start, None)


def _times(tokens: Sequence[int], zero: int, window: int) -> Iterator[int]:
    """Each timestamp counted from the recording's start. One that goes back begins a window."""
    origin = last = before_last = 0
    for place, token in enumerate(tokens):
        if (time := token - zero) < 0:
            continue
        if time < last:
            if place >= 2 and min(tokens[place - 2 : place]) < zero:
                origin += window
            else:
                origin, last = origin + before_last, before_last
        before_last, last = last, time
        yield origin + time
