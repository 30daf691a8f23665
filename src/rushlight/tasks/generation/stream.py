"""Text as the core generates it."""

import weakref
from typing import Any, Literal, Self

from rushlight.errors import StateError
from rushlight.runtime.library import ffi, open_core, text_of
from rushlight.runtime.locks import ForkSafeLock
from rushlight.runtime.model import Model
from rushlight.tasks.binding.jobs import Job


class Generation:
    """An iterator over pieces of text, which computes each when it is asked for.

    Attributes:
        tokens: The ids generated so far, with the one that stopped it.
        prompt_tokens: The ids of the prompt, after any chat template.
        reused_tokens: How many of those were in the cache already.
        guessed_tokens: How many tokens needed no call of their own, after a right guess.
        dropped_messages: How many of a chat's oldest messages did not fit the context.
        finish_reason: "stop", "max_tokens", "max_time" or "context", or None until the end.
        prefill_seconds: The time to the logits of the first token.
        decode_seconds: All the time after that.
    """

    def __init__(self, model: Model, job: Job, pointer: Any) -> None:
        self._pointer, self._turn = pointer, ForkSafeLock()
        # The job keeps the file open, so it goes at the end, or when the model is closed.
        self._job = jobs = [job]
        self._engine = weakref.ref(model.engine, lambda _: jobs.clear())
        self._made, self._given = bytearray(), 0
        self.tokens: list[int] = []
        self.dropped_messages = -1
        self._read_report()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        with self._turn:
            if self._given == len(self._made) and not self.finish_reason:
                self._advance()
            if not (piece := self._made[self._given :].decode()):
                raise StopIteration
            self._given = len(self._made)
            return piece

    @property
    def text(self) -> str:
        """The whole continuation. Whatever is left of it is generated first."""
        for _ in self:
            pass
        return self.text_so_far

    @property
    def text_so_far(self) -> str:
        """Internal: it takes no lock, so that a signal's handler can save a chat."""
        return self._made.decode()

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<rushlight.Generation, {len(self.tokens)} tokens, {self.finish_reason or 'open'}>"

    def _advance(self) -> None:
        job = next(iter(self._job), None)
        if job is None:
            raise StateError("This generation's model is closed. Load it, and begin another.")
        try:
            job.call(open_core().rl_next_piece, self._pointer, ffi.NULL)
        finally:
            self._read_report()
        if self.finish_reason:
            self._job.clear()

    def _read_report(self) -> None:
        report = open_core().rushlight_report_of(self._pointer)
        self._made += ffi.buffer(report.text, report.text_bytes)[len(self._made) :]
        self.tokens.extend(report.tokens[len(self.tokens) : report.token_count])
        if self.dropped_messages != report.dropped_messages:
            self.prompt_tokens: list[int] = [*report.prompt_tokens[0 : report.prompt_token_count]]
            self.dropped_messages = report.dropped_messages
        self.reused_tokens: int = report.reused_tokens
        self.guessed_tokens: int = report.guessed_tokens
        self.prefill_seconds: float = report.prefill_seconds
        self.decode_seconds: float = report.decode_seconds
        reason: Any = text_of(report.finish_reason) if report.finish_reason else None
        self.finish_reason: Literal["stop", "max_tokens", "max_time", "context"] | None = reason
