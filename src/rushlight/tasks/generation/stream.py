"""Text as the core generates it."""

import json
from typing import Any, Literal, Self

from rushlight.runtime.library import ffi, open_core, text_of
from rushlight.runtime.locks import ForkSafeLock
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

    def __init__(self, job: Job, pointer: Any, is_chat: bool) -> None:
        self._job: Job | None = job
        self._pointer, self._is_chat, self._turn = pointer, is_chat, ForkSafeLock()
        self._text, self._conversation = "", "[]"
        self.tokens: list[int] = []
        self.dropped_messages = -1
        self._read_report()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        with self._turn:
            if (job := self._job) is None:
                raise StopIteration
            size = ffi.new("size_t *")
            try:
                piece = job.call(open_core().rl_next_piece, self._pointer, size)
            finally:
                report = self._read_report()
            text = ffi.unpack(piece, size[0]).decode() if piece else ""
            if self.finish_reason:  # so that it no longer keeps a closed model's file open
                self._text = ffi.unpack(report.text, report.text_bytes).decode()
                self._conversation = self._read_conversation()
                self._job = None
        return text or next(self)

    @property
    def text(self) -> str:
        """The whole continuation. Whatever is left of it is generated first."""
        for _ in self:
            pass
        return self._text

    @property
    def conversation(self) -> list[dict[str, Any]]:
        """Internal: the messages that were kept, and the reply so far."""
        with self._turn:
            return list(json.loads(self._read_conversation()))

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<rushlight.Generation, {len(self.tokens)} tokens, {self.finish_reason or 'open'}>"

    def _read_conversation(self) -> str:
        if self._job is None or not self._is_chat:
            return self._conversation
        return text_of(self._job.call(open_core().rl_conversation_of, self._pointer))

    def _read_report(self) -> Any:
        report = open_core().rushlight_report_of(self._pointer)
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
        return report
