"""`rushlight.Chat`: a conversation that can go on for ever, and be saved."""

import json
import os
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
        self._opening = [] if system is None else [{"role": "system", "content": system}]
        self._reply: Generation | None = None

    @property
    def messages(self) -> list[dict[str, Any]]:
        """A copy of those that are kept. The last reply is there as far as it has been read."""
        return self._reply.conversation if self._reply else [*map(dict, self._opening)]

    def say(self, text: str, **options: Any) -> Generation:
        """Begins the reply. The options are those of `generate`."""
        if not isinstance(text, str):
            raise InputError(f"A message must be a string, not a {type(text).__name__}.")
        messages = [*self.messages, {"role": "user", "content": text}]
        self._reply = generate(self._model, messages, **options)
        return self._reply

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
        chat._opening = saved
        return chat
