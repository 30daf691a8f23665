"""A file's tokenizer, as the core runs it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.runtime.library import ffi, open_core
from rushlight.tasks.binding.jobs import Job, Session
from rushlight.tasks.binding.values import utf8
from rushlight.tasks.tokenizer import ROW_FIELDS

_HIDES_SPECIAL = -1


class CoreTokenizer:
    """Its methods answer as those of `HostedText` do."""

    def __init__(self, session: Session) -> None:
        self._session, self._core = session, open_core()

    def encode(self, text: str | bytes, plain_edges: Sequence[int] = ()) -> Array:
        """A row of ROW_FIELDS for each token. The edges are where a user's bytes start and stop."""
        data = utf8(text) if isinstance(text, str) else text
        arguments = (ffi.from_buffer(data), len(data)), list(plain_edges), len(plain_edges)
        job = Job(self._session)
        span = job.call(self._core.rl_encode_text, *arguments)
        # The rows may be many, so they stay in the job's memory, and keep the job.
        rows = ffi.buffer(ffi.gc(span.data, lambda _, _kept=job: None), span.bytes)
        return np.frombuffer(rows, np.int32).reshape(-1, len(ROW_FIELDS))

    def layout(self, count: int) -> list[tuple[int, int]]:
        parts = np.frombuffer(self._bytes(self._core.rl_text_layout, count > 1), np.int32)
        return [(token, kind) for token, kind in parts.reshape(-1, 2).tolist()]

    def decode(self, tokens: Sequence[int], shows_special_tokens: bool) -> str:
        shows = 1 if shows_special_tokens else _HIDES_SPECIAL
        return self._bytes(self._core.rl_decode_tokens, list(tokens), len(tokens), shows).decode()

    def join(self, *names: str) -> str:
        buffers = [ffi.from_buffer(utf8(name)) for name in names]
        spans = [(buffer, len(buffer)) for buffer in buffers]
        return self._bytes(self._core.rl_join_names, spans, len(spans)).decode()

    def token_bytes(self, token: int) -> bytes:
        return self._bytes(self._core.rl_token_bytes, token)

    def token_name(self, token: int) -> str:
        return self._bytes(self._core.rl_token_name, token).decode()

    def token_named(self, name: str) -> int | None:
        buffer = ffi.from_buffer(utf8(name))
        token: int = Job(self._session).call(self._core.rl_token_named, (buffer, len(buffer)))
        return None if token < 0 else token

    def _bytes(self, function: Callable[..., Any], *arguments: object) -> bytes:
        job = Job(self._session)  # whose memory holds the result
        span = job.call(function, *arguments)
        return bytes(ffi.buffer(span.data, span.bytes)) if span.bytes else b""
