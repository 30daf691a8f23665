"""Translations, summaries and other texts that a model with an encoder makes from a text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from rushlight.errors import InputError
from rushlight.format.dtypes import Array
from rushlight.runtime.model import Model
from rushlight.tasks.base import Task
from rushlight.tasks.recipes import recipe_task


@dataclass(frozen=True)
class Rewriting(Task):
    TAKES = "text"
    KEY: ClassVar[str] = "generated_text"

    routes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By a name such as "en_to_de", the generation settings that translate so."""
    languages: Mapping[str, int] = field(default_factory=dict)
    """The token of each, for a model that is told its languages by tokens."""
    language_place: int = 0
    """Where that of the source stands among its tokens."""

    def in_list(self, result: Any, options: Mapping[str, object]) -> Any:
        return result[0]

    def describe(self, result: Any) -> Iterable[str]:
        return [result[0][self.KEY].strip()]

    def prepare(self, model: Model, input: Any, query: str | None = None) -> dict[str, Array]:
        return _encoder_alone(model).prepare(model, input, query)

    def arrays(
        self, model: Model, inputs: Sequence[Any], query: str | None = None
    ) -> Iterable[Mapping[str, Array]]:
        return _encoder_alone(model).arrays(model, inputs, query)


class Summarization(Rewriting):
    KEY = "summary_text"


class Translation(Rewriting):
    KEY = "translation_text"


def _encoder_alone(model: Model) -> Task:
    if (task := recipe_task(model.program.assets)) is None:
        raise InputError("This file has no tokenizer, so it takes token ids and no text.")
    return task
