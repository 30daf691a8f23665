"""Where timestamps may stand among a window's tokens, and how they cut it into segments."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.tasks.sound.whisper.markers import Markers


class Segment(NamedTuple):
    tokens: list[int]
    start: float
    stop: float
    """Both are in the encoder's positions."""

    def delayed(self, positions: float) -> "Segment":
        return Segment(self.tokens, self.start + positions, self.stop + positions)


def constrain(scores: Array, tokens: Sequence[int], markers: Markers) -> None:
    """Bans what may not follow the tokens: each segment is a time, words, and a later time."""
    zero = markers.first_timestamp
    others, times = scores[:zero], scores[zero:]
    others[markers.no_timestamps] = -np.inf
    if not tokens:
        others[:] = -np.inf
        if markers.latest_start is not None:
            times[markers.latest_start + 1 :] = -np.inf
        return
    latest = next((token - zero for token in reversed(tokens) if token >= zero), -1)
    if tokens[-1] < zero:  # amid a segment
        times[: latest + 1] = -np.inf
    elif len(tokens) > 1 and tokens[-2] < zero:  # after one
        others[: markers.end] = times[:latest] = -np.inf
    else:  # at the start of one
        times[:] = -np.inf
    # A boundary's probability is spread over neighbouring times, so they compete as one.
    best = times.max(initial=-np.inf)
    if best > -np.inf and best + np.log(np.exp(times - best).sum()) > others.max():
        others[:] = -np.inf


def cut(tokens: list[int], markers: Markers, length: float) -> tuple[list[Segment], float]:
    """The finished segments of a window of this length, and where the next window begins.

    A segment that was begun and not finished is heard again.
    """
    zero = markers.first_timestamp
    is_time = [token >= zero for token in tokens]
    seams = [n for n, pair in enumerate(pairwise(is_time), 1) if all(pair)]
    if not seams or markers.no_timestamps is None:
        last = next((token - zero for token in reversed(tokens) if token >= zero), 0)
        return [Segment(tokens, 0, last or length)], length
    is_finished = is_time[-2:] == [False, True]
    edges = [0, *seams, len(tokens)] if is_finished else [0, *seams]
    segments = [
        Segment(tokens[a:b], max(tokens[a] - zero, 0), tokens[b - 1] - zero)
        for a, b in pairwise(edges)
    ]
    if is_finished:
        return segments, length
    segments[-1].tokens.append(tokens[seams[-1]])  # by which `chunks` tells the two endings apart
    return segments, segments[-1].stop or length
