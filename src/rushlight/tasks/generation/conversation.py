"""`rushlight.Chat`: a conversation that can go on for ever, and be saved."""

import json
import os
from copy import deepcopy
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

from rushlight.errors import FileError, InputError
from rushlight.format.atomic import atomic_write
from rushlight.runtime.model import Model
from rushlight.tasks.generation.request import generate
from rushlight.tasks.generation.stream import Generation


class Chat:
    """It forgets the turns that no longer fit the model's context, and keeps the system message."""

    def __init__(self, model: Model, system: str | None = None) -> None:
        self._model = model
        opening = [] if system is None else [{"role": "system", "content": system}]
        self._last: tuple[list[dict[str, Any]], Generation | None] = opening, None
        """The messages that were last asked about, and their reply."""

    @property
    def messages(self) -> list[dict[str, Any]]:
        """A copy of those that are kept. The last reply is there as far as it has been read."""
        messages, reply = self._last
        if reply is None:
            return deepcopy(messages)
        opening = [*takewhile(lambda x: x["role"] in ("system", "developer"), messages)]
        kept = opening + messages[len(opening) + reply.dropped_messages :]
        return [*deepcopy(kept), {"role": "assistant", "content": reply.text_so_far}]

    def say(self, text: str, **options: Any) -> Generation:
        """Begins the reply. The options are those of `generate`."""
        if not isinstance(text, str):
            raise InputError(f"A message must be a string, not a {type(text).__name__}.")
        messages = [*self.messages, {"role": "user", "content": text}]
        reply = generate(self._model, messages, **options)
        self._last = messages, reply
        return reply

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the messages as a JSON list, whole or not at all."""
        with atomic_write(path) as file:
            file.write(json.dumps(self.messages, ensure_ascii=False, indent=1).encode() + b"\n")

    @classmethod
    def restore(cls, model: Model, path: str | os.PathLike[str]) -> Self:
        """Goes on with a saved chat, on this or any other model."""
        chat, remedy = cls(model), "Give a file that `save` wrote."
        try:
            saved = json.loads(Path(path).read_bytes())
        except (OSError, ValueError, RecursionError) as error:
            raise FileError(f"Cannot read a chat from {path} ({error}). {remedy}") from error
        if not (
            isinstance(saved, list) and all(isinstance(x, dict) and "role" in x for x in saved)
        ):
            raise FileError(f"{path} is not a list of messages. {remedy}")
        chat._last = saved, None
        return chat
