"""Remembers which tokens are in a model's cache, so that only new ones are computed."""

import threading
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.runtime.model import Model
from rushlight.tasks.generation.recipe import DECODE, PREFILL

# Longer runs are no faster, need more working memory, and attend to more keys that are masked.
_LONGEST_RUN = 256


class TokenCache:
    """Each step names its whole sequence, so generations that share a model cannot be mixed up."""

    def __init__(self) -> None:
        self._tokens: list[int] = []
        self._revision = 0
        self._after_prompt: tuple[list[int], Array] | None = None
        self._lock = threading.Lock()

    def logits_after(self, model: Model, tokens: list[int], is_prompt: bool) -> tuple[Array, int]:
        """The logits of the next token, and how many of the tokens did not have to be computed."""
        with self._lock:
            while True:
                if model.revision != self._revision:
                    self._start_again(model)
                logits, reused = self._advance(model, tokens)
                if model.revision == self._revision:
                    break
            if is_prompt:
                self._after_prompt = list(tokens), logits
            return logits, reused

    def _start_again(self, model: Model) -> None:
        """Something else has used the model, or a call was interrupted."""
        self._tokens, self._after_prompt = [], None
        model.reset()
        self._revision = model.revision

    def _advance(self, model: Model, tokens: list[int]) -> tuple[Array, int]:
        # `decode` rounds differently from `prefill`, and a repeated prompt should repeat its text.
        if self._after_prompt and self._after_prompt[0] == tokens:
            del self._tokens[len(tokens) :]
            return self._after_prompt[1], len(tokens)
        reused = min(shared_length(self._tokens, tokens), len(tokens) - 1)
        if self._after_prompt and reused < len(self._after_prompt[0]):
            self._after_prompt = None
        del self._tokens[reused:]
        for position in range(reused, len(tokens), _LONGEST_RUN):
            run = tokens[position : position + _LONGEST_RUN]
            logits = model.run(PREFILL if len(run) > 1 else DECODE, np.array(run), position)
            self._tokens += run
            self._revision += 1
        return logits, reused


_caches: WeakKeyDictionary[Model, TokenCache] = WeakKeyDictionary()


def cache_of(model: Model) -> TokenCache:
    return _caches.setdefault(model, TokenCache())


def shared_length(old: list[int], new: Sequence[int]) -> int:
    if old == new[: len(old)]:
        return len(old)
    pairs = enumerate(zip(old, new, strict=False))
    return next((place for place, (a, b) in pairs if a != b), len(new))
