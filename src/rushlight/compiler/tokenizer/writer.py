"""Writes tables in the order in which core/c/tasks/text/tables.c reads them."""

import struct
from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np

from rushlight.compiler.tokenizer.tables import (
    InexpressibleError,
    Model,
    Numbers,
    Ranges,
    Step,
    Tables,
)
from rushlight.format.tokenizer import DIRECT_CODES, MOST_KEY_BYTES, MOST_STEPS, VERSION

_PLACES_IN_A_WORD = 4


def to_bytes(tables: Tables) -> bytes:
    body = _Writer([*tables.names, *[""] * (len(tables.traits) - len(tables.names))])
    body.numbers(tables.settings | tables.model.settings)
    body.column(tables.showings)
    body.column(tables.traits)
    body.dictionary(tables.named)
    body.numbers(tables.unnamed)
    body.ranges(tables.characters)
    body.model(tables.model, len(tables.traits))
    for layout in tables.layouts:
        body.column([token + 2 for token, _ in layout])
        body.column([kind for _, kind in layout])
    for steps in (tables.encoding, tables.decoding, tables.spelling):
        body.steps(steps)

    head = _Writer(())
    head.numbers(VERSION, len(pool := b"".join(body.strings)))
    head.data += pool
    head.column([0, *accumulate(map(len, body.strings))])
    return bytes(head.data + body.data)


class _Writer:
    def __init__(self, names: Sequence[str]) -> None:
        self.data = bytearray()
        self.strings = [name.encode() for name in names]
        self._indices = {text: index for index, text in enumerate(self.strings)}

    def string(self, text: bytes) -> int:
        index = self._indices.setdefault(text, len(self.strings))
        if index == len(self.strings):
            self.strings.append(text)
        return index

    def numbers(self, *numbers: int) -> None:
        self.data += struct.pack(f"<{len(numbers)}I", *numbers)

    def column(self, numbers: Numbers) -> None:
        """In as few bytes each as the greatest needs."""
        array = np.array(numbers, "<u4")
        width = max((int(array.max(initial=0)).bit_length() + 7) // 8, 1)
        self.numbers(len(array), width)
        self.data += array.view(np.uint8).reshape(-1, 4)[:, :width].tobytes()

    def ranges(self, ranges: Ranges) -> None:
        starts, values = np.array(ranges.starts, int), np.array(ranges.values, int)
        if len(starts):
            changes = starts[np.diff(values, prepend=-1) != 0]
            kept = np.union1d(changes, np.arange(DIRECT_CODES + 1))
            starts, values = kept, values[np.searchsorted(starts, kept, "right") - 1]
        self.column(starts)
        self.column(values)

    def dictionary(self, values: Mapping[str, int]) -> None:
        names = sorted(filter(None, values))  # UTF-8 has the order of its characters
        keys = [name.encode() for name in names]
        if max(map(len, keys), default=0) > MOST_KEY_BYTES:
            raise InexpressibleError(f"it has a token of more than {MOST_KEY_BYTES} bytes")
        self.column(list(map(self.string, keys)))
        self.column([values[name] for name in names])
        self.column(_distances_to_prefixes(keys))
        self.column(np.searchsorted([key[0] for key in keys], np.arange(257)) if keys else ())

    def replacements(self, texts: Mapping[str, str]) -> None:
        self.dictionary({old: self.string(new.encode()) for old, new in texts.items()})

    def steps(self, steps: Sequence[Step]) -> None:
        if len(steps) > MOST_STEPS:
            raise InexpressibleError(f"it has more than {MOST_STEPS} steps")
        self.numbers(len(steps))
        for step in steps:
            self.numbers(step.action, step.options, self.string(step.text.encode()))
            self.column(step.pattern.entries)
            self.column(step.pattern.moves)
            self.ranges(step.pattern.classes)
            self.ranges(step.classes)
            self.dictionary(step.tokens)
            self.replacements(step.replacements)
            self.replacements(step.compositions)

    def model(self, model: Model, token_count: int) -> None:
        self.numbers(model.algorithm, _optional(model.unknown), model.longest_word)
        self.dictionary(model.vocabulary)
        for place in range(_PLACES_IN_A_WORD):
            self.dictionary(model.parts[place] if place < len(model.parts) else {})
        self.column(list(map(_optional, model.byte_tokens)))
        unscored = token_count + 1 - len(model.scores) if model.scores else 0
        self.column(np.array([*model.scores, *model.scores[-1:] * unscored], "<f8").view("<u4"))

        left, right, result = np.array(model.merges, np.int64).reshape(-1, 3).T
        # Of two merges of one pair, the later counts.
        _, from_end = np.unique((left * token_count + right)[::-1], return_index=True)
        ranks = len(left) - 1 - from_end
        self.column(result)
        self.column(right[ranks])
        self.column(ranks)
        self.column(np.searchsorted(left[ranks], np.arange(token_count + 1)) if len(left) else ())


def _optional(token: int | None) -> int:
    return 0 if token is None else token + 1


def _distances_to_prefixes(keys: Sequence[bytes]) -> list[int]:
    """How far before each of the sorted keys lies the longest that begins it, or else 0."""
    distances: list[int] = []
    chain: list[int] = []
    for index, key in enumerate(keys):
        while chain and not key.startswith(keys[chain[-1]]):
            chain.pop()
        distances.append(index - chain[-1] if chain else 0)
        chain.append(index)
    return distances
