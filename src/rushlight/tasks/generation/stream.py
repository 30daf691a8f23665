"""The loop that generates: run the model, choose a token, give out its text."""

import time
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from typing import Literal, Self

from rushlight.runtime.model import Model
from rushlight.tasks.generation.cache import cache_of
from rushlight.tasks.generation.pieces import Detokenizer, StopFilter
from rushlight.tasks.generation.sampling import Sampler


@dataclass(frozen=True)
class Limits:
    max_tokens: int
    context: int
    stop_tokens: Set[int]
    stop_strings: Sequence[str]
    ends_in_stop: Callable[[list[int]], bool]
    """Finds the model's own stop strings, which may begin in the prompt or hold special tokens."""
    max_seconds: float | None


class Generation:
    """An iterator over pieces of text, which computes each when it is asked for.

    Attributes:
        tokens: The ids generated so far, with the one that stopped it.
        prompt_tokens: The ids of the prompt, after any chat template.
        reused_tokens: How many of those were in the cache already.
        finish_reason: "stop", "max_tokens", "max_time" or "context", or None until the end.
        prefill_seconds: The time to the first token.
        decode_seconds: The time for all the later ones.
    """

    def __init__(
        self,
        model: Model,
        prompt: list[int],
        sampler: Sampler,
        detokenizer: Detokenizer,
        limits: Limits,
    ) -> None:
        self.tokens: list[int] = []
        self.prompt_tokens = prompt
        self.reused_tokens = 0
        self.finish_reason: Literal["stop", "max_tokens", "max_time", "context"] | None = None
        self.prefill_seconds = self.decode_seconds = 0.0
        self._model, self._sampler, self._limits = model, sampler, limits
        self._cache, self._detokenizer = cache_of(model), detokenizer
        self._stops = StopFilter(limits.stop_strings)
        self._sequence = list(prompt)
        self._pieces: list[str] = []

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        while self.finish_reason is None:
            if piece := self._step():
                self._pieces.append(piece)
                return piece
        raise StopIteration

    @property
    def text(self) -> str:
        """The whole continuation. Whatever is left of it is generated first."""
        for _ in self:
            pass
        return "".join(self._pieces)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<rushlight.Generation, {len(self.tokens)} tokens, {self.finish_reason or 'open'}>"

    def _step(self) -> str:
        limits, piece, is_stop = self._limits, "", False
        if limits.max_tokens:
            is_stop = (token := self._next_token()) in limits.stop_tokens
            piece = "" if is_stop else self._stops.add(self._detokenizer.add(token))
            is_stop = is_stop or limits.ends_in_stop(self._sequence)
        seconds = self.prefill_seconds + self.decode_seconds
        if is_stop or self._stops.has_stopped:
            self.finish_reason = "stop"
        elif len(self.tokens) == limits.max_tokens:
            self.finish_reason = "max_tokens"
        elif len(self._sequence) > limits.context:
            self.finish_reason = "context"
        elif limits.max_seconds is not None and seconds > limits.max_seconds:
            self.finish_reason = "max_time"
        if self.finish_reason and not self._stops.has_stopped:
            piece += self._stops.add(self._detokenizer.finish()) + self._stops.finish()
        return piece

    def _next_token(self) -> int:
        started, is_first = time.perf_counter(), not self.tokens
        logits, reused = self._cache.logits_after(self._model, self._sequence, is_first)
        token = self._sampler.choose(logits, self._sequence)
        self._sequence.append(token)
        self.tokens.append(token)
        if is_first:
            self.reused_tokens, self.prefill_seconds = reused, time.perf_counter() - started
        else:
            self.decode_seconds += time.perf_counter() - started
        return token
