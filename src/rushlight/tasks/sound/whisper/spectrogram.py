"""The features of a recording of any length, a window at a time, in flat memory."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, count
from tempfile import SpooledTemporaryFile
from typing import IO

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.runtime.model import Model
from rushlight.tasks.sound.samples import Spans, read_blocks

MEASURE, SCALE = "measure", "scale"
"""The first gives the levels of a window's frames, and the second makes features of them."""

_MOST_BYTES_HELD = 1 << 21


@dataclass(frozen=True)
class Framing:
    rate: int
    hop: int
    width: int
    """Samples in a frame."""
    bands: int
    window: int
    """The frames that the encoder hears at once."""
    positions: int
    """The states that it gives for them."""

    @property
    def stride(self) -> int:
        return self.window // self.positions

    @property
    def position_seconds(self) -> float:
        return self.stride * self.hop / self.rate

    @property
    def span(self) -> int:
        """The samples under a window's frames."""
        return (self.window - 1) * self.hop + self.width


class Spectrogram:
    """Each feature depends on the loudest of the whole recording, so the levels wait in a file."""

    def __init__(self, model: Model, framing: Framing, blocks: Iterable[Array], spool: IO[bytes]):
        self._model, self.framing, self._spool = model, framing, spool
        self.frames, self._peak = 0, np.array(-np.inf, np.float32)
        for levels in _measure(model, framing, blocks):
            spool.write(levels.tobytes())
            self.frames += len(levels)
            self._peak = np.array(levels.max(initial=float(self._peak)))

    def features(self, first_frame: int) -> Array:
        """The encoder's input for the window that starts there. Past the end it is zero."""
        levels = np.zeros((self.framing.window, self.framing.bands), np.float32)
        self._spool.seek(first_frame * levels[0].nbytes)
        held = np.frombuffer(self._spool.read(levels.nbytes), np.float32)
        levels.reshape(-1)[: len(held)] = held
        frames = np.array(self.frames - first_frame, np.int64)
        features: Array = self._model.run(SCALE, levels, self._peak, frames)
        return features


@contextmanager
def open_spectrogram(model: Model, framing: Framing, source: object) -> Iterator[Spectrogram]:
    with SpooledTemporaryFile(_MOST_BYTES_HELD) as spool:
        yield Spectrogram(model, framing, read_blocks(model, source, framing.rate), spool)


def _measure(model: Model, framing: Framing, blocks: Iterable[Array]) -> Iterator[Array]:
    """There is a frame for each whole hop, centred on the hop's first sample."""
    step, margin = framing.window * framing.hop, framing.width // 2
    spans = Spans(_mirrored(_at_least(step, blocks), margin))
    for start in count(0, step):
        span = spans.read(start, start + step + 2 * margin)
        if (frames := (len(span) - 2 * margin) // framing.hop) <= 0:
            return
        filled = np.pad(span, (0, max(framing.span - len(span), 0)))[: framing.span]
        yield model.run(MEASURE, filled)[:frames]


def _at_least(length: int, blocks: Iterable[Array]) -> Iterator[Array]:
    """Silence fills out a short recording."""
    for block in blocks:
        length -= len(block)
        yield block
    yield np.zeros(max(length, 0), np.float32)


def _mirrored(blocks: Iterator[Array], margin: int) -> Iterator[Array]:
    """With so many samples reflected about either end."""
    head = next(blocks)
    while len(head) <= margin:
        head = np.concatenate([head, next(blocks)])
    yield head[margin:0:-1]
    tail = head[:0]
    for block in chain([head], blocks):
        tail = np.concatenate([tail, block[-margin - 1 :]])[-margin - 1 :]
        yield block
    yield tail[-2::-1]
