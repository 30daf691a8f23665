"""Runs the decoder of a model with an encoder, and remembers what each beam's cache holds."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.runtime.model import Model
from rushlight.tasks.batches import axis_range
from rushlight.tasks.generation.cache import shared_length
from rushlight.tasks.generation.recipe import ATTEND, DECODE, FORK


@dataclass
class _Contents:
    """What a model's caches held at one of its revisions."""

    owner: object = None
    revision: int = 0
    rows: list[list[int]] = field(default_factory=list)
    is_torn: bool = False
    """Whether a step was interrupted, after which the state must be reset."""
    lock: threading.Lock = field(default_factory=threading.Lock)


_contents: WeakKeyDictionary[Model, _Contents] = WeakKeyDictionary()


class Decoder:
    """For one input, given the encoder's states.

    Each step names its whole sequences, so decoders that share a model cannot be mixed up.
    """

    def __init__(self, model: Model, states: Array) -> None:
        self._model, self._states, self._name = model, states, object()
        self._held = _contents.setdefault(model, _Contents())
        self.beams = room_for_beams(model)

    def logits_after(self, sequences: Sequence[list[int]]) -> Array:
        """A row of logits for each sequence. They have one length, and are at most `beams`."""
        held = self._held
        with held.lock:
            while True:
                if held.is_torn:
                    self._model.reset()
                held.is_torn = True
                if (held.owner, held.revision) != (self._name, self._model.revision):
                    self._start_again()
                logits = self._advance(sequences)
                held.is_torn = False
                if held.revision == self._model.revision:
                    return logits

    def _start_again(self) -> None:
        held = self._held
        held.owner, held.revision = self._name, self._model.revision
        held.rows = [[] for _ in range(self.beams)]
        self._run(ATTEND, self._states)

    def _advance(self, sequences: Sequence[list[int]]) -> Array:
        rows, last = self._held.rows, len(sequences[0]) - 1
        order = self._seat(sequences)
        seated = [sequences[number] for number in order]
        known = min(last, *map(shared_length, rows, seated))
        for position in range(known, last + 1):
            tokens = np.array([sequence[position] for sequence in seated])
            logits: Array = self._run(DECODE, tokens, position, self._states.shape[1])
            for row, sequence in zip(rows, seated, strict=False):
                row[position:] = [sequence[position]]
        return logits if order == sorted(order) else logits[np.argsort(order)]

    def _seat(self, sequences: Sequence[list[int]]) -> list[int]:
        """Which sequence goes on in each row.

        One child of a beam stays where that lies. Each other takes the row of a beam that has
        none, and only what the two do not have in common is copied.
        """
        rows = self._held.rows
        pasts = [sequence[:-1] for sequence in sequences]
        seats: dict[int, int] = {}
        homeless = []
        for number, past in enumerate(pasts):
            homes = (row for row in range(len(pasts)) if row not in seats and rows[row] == past)
            if (home := next(homes, None)) is None:
                homeless.append(number)
            else:
                seats[home] = number
        vacant = [row for row in range(len(pasts)) if row not in seats]
        for row, number in zip(vacant, homeless, strict=True):
            seats[row], past = number, pasts[number]
            if past in rows and (start := shared_length(rows[row], past)) < len(past):
                self._run(FORK, np.array([rows.index(past)]), np.array([row]), start, len(past))
                rows[row] = past
        return [seats[row] for row in range(len(pasts))]

    def _run(self, method: str, *arguments: object) -> Any:
        result = self._model.run(method, *arguments)
        self._held.revision += 1
        return result


def room_for_beams(model: Model) -> int:
    decode = next(method for method in model.program.methods if method.name == DECODE)
    return axis_range(decode, 0)[1] or 1
