"""The calls that a file refuses, since they depend on a setting that Rushlight does not follow."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from rushlight.errors import InputError
from rushlight.tasks.assets import Asset


@dataclass(frozen=True)
class Refusal(Asset):
    """Each kind of call has its own. None of them stops a call with arrays."""

    CONSEQUENCE: ClassVar[str]

    reason: str

    def __str__(self) -> str:
        return f"{self.reason} {self.CONSEQUENCE}"

    @classmethod
    def enforce(cls, assets: Mapping[str, bytes]) -> None:
        if refusal := cls.find(assets):
            raise InputError(str(refusal))


class NoMedia(Refusal):
    NAME = "no-media.json"
    CONSEQUENCE = "The file takes arrays, and no images or sentences."


class NoTask(Refusal):
    NAME = "no-task.json"
    CONSEQUENCE = "The file runs on arrays, but `predict` is refused."


class NoText(Refusal):
    NAME = "no-text.json"
    CONSEQUENCE = "The file takes token ids, and no text."


class NoTables(Refusal):
    NAME = "no-tokenizer-tables.json"
    CONSEQUENCE = "The file takes text only from Python, and token ids elsewhere."


class NoChat(Refusal):
    NAME = "no-chat.json"
    CONSEQUENCE = "The file takes no messages. Write out the prompt, and give --raw or raw=True."


class NoGeneration(Refusal):
    NAME = "no-generation.json"
    CONSEQUENCE = (
        "The file runs `prefill` and `decode`, but does not generate. To go without that setting, "
        "remove it from a copy of the model's folder, and compile the copy."
    )
