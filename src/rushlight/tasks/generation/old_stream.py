"""The loop that generates: run the model, choose a token, give out its text."""

import time
from collections.abc import Sequence
from typing import Literal, Self

from rushlight.format.dtypes import Array
from rushlight.tasks.generation.choosers import Chooser, Limits
from rushlight.tasks.generation.pieces import Detokenizer, StopFilter
from rushlight.tasks.generation.readers import Reader


class Generation:
    """An iterator over pieces of text, which computes each when it is asked for.

    Attributes:
        tokens: The ids generated so far, with the one that stopped it.
        prompt_tokens: The ids of the prompt, after any chat template.
        reused_tokens: How many of those were in the cache already.
        finish_reason: "stop", "max_tokens", "max_time" or "context", or None until the end.
        prefill_seconds: The time to the logits of the first token.
        decode_seconds: All the time after that.
    """

    def __init__(
        self, reader: Reader, chooser: Chooser, detokenizer: Detokenizer, limits: Limits
    ) -> None:
        self.tokens: list[int] = []
        self.prompt_tokens = reader.prompt
        self.reused_tokens = 0
        self.finish_reason: Literal["stop", "max_tokens", "max_time", "context"] | None = None
        self.prefill_seconds = self.decode_seconds = 0.0
        self._reader, self._chooser, self._limits = reader, chooser, limits
        self._detokenizer = detokenizer
        self._stops = StopFilter(limits.stop_strings)
        self._sequence = list(reader.start)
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
        elif self._chooser.is_out_of_time(self._sequence, seconds):
            self.finish_reason = "max_time"
        if self.finish_reason and not self._stops.has_stopped:
            piece += self._stops.add(self._detokenizer.finish()) + self._stops.finish()
        return piece

    def _next_token(self) -> int:
        started, prefilled = time.perf_counter(), self.prefill_seconds
        token = self._chooser.next_token(self._logits_after, self._sequence)
        self._sequence.append(token)
        self.tokens.append(token)
        self.decode_seconds += time.perf_counter() - started - (self.prefill_seconds - prefilled)
        return token

    def _logits_after(self, sequences: Sequence[list[int]]) -> Array:
        started, logits = time.perf_counter(), self._reader.logits_after(sequences)
        if len(sequences[0]) == len(self._reader.start):
            self.reused_tokens = self._reader.reused
            self.prefill_seconds = time.perf_counter() - started
        return logits
