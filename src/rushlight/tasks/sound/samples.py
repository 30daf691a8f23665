"""A recording at a model's own rate, read from start to end in flat memory."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, count

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.runtime.model import Model
from rushlight.tasks.sound.files import Progress
from rushlight.tasks.sound.recording import Recording, open_recording

RESAMPLE = "resample"
LEAST_PERIOD = 128
"""In samples, at either rate. The filter reaches no further than one period to each side."""

_SECONDS_A_CALL = 8


def read_blocks(
    model: Model, source: object, rate: int, progress: Progress | None = None
) -> Iterator[Array]:
    """Float32 samples of one channel, in blocks of any size."""
    with open_recording(source, rate, progress) as recording:
        yield from recording.blocks if recording.rate == rate else _resample(model, recording, rate)


class Spans:
    """Cuts a stream of blocks into spans, which may overlap."""

    def __init__(self, blocks: Iterable[Array]) -> None:
        self._blocks = iter(blocks)
        self._held: Array = np.empty(0, np.float32)
        self._start = 0

    def read(self, start: int, stop: int) -> Array:
        """Fewer only at the end. What lies before `start` is dropped, so it may never go back."""
        assert start >= self._start
        parts, end = [self._held], self._start + len(self._held)
        while end < stop and (block := next(self._blocks, None)) is not None:
            parts.append(block)
            end += len(block)
        held = np.concatenate(parts) if len(parts) > 1 else self._held
        self._held, self._start = held[start - self._start :], min(start, end)
        return self._held[: stop - start]


def _resample(model: Model, recording: Recording, rate: int) -> Iterator[Array]:
    """A period is `down` samples in and `up` out. Each call sees one more at either end."""
    common = math.gcd(recording.rate, rate)
    down, up = recording.rate // common, rate // common
    repeats = math.ceil(LEAST_PERIOD / min(down, up))
    down, up = down * repeats, up * repeats
    step = math.ceil(_SECONDS_A_CALL * rate / up) * down
    spans = Spans(chain([np.zeros(down, np.float32)], recording.blocks))
    for start in count(0, step):
        span = spans.read(start, start + step + 2 * down)
        if (fresh := min(len(span) - down, step)) <= 0:
            return
        silence = (math.ceil(fresh / down) + 2) * down - len(span)
        periods = np.pad(span, (0, silence)).reshape(-1, down)
        yield model.run(RESAMPLE, periods, up).reshape(-1)[: math.ceil(fresh * up / down)]
