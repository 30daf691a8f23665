"""One vector for each text. The file's `finish` pools the states of its tokens."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rushlight.format.dtypes import Array
from rushlight.runtime.model import Model
from rushlight.tasks.texts.base import TextTask

EMBEDDING = "embedding"
STATES = "last_hidden_state"


@dataclass(frozen=True)
class Embedding(TextTask):
    def arrays(
        self, model: Model, inputs: Sequence[Any], query: str | None = None
    ) -> Iterable[Mapping[str, Array]]:
        rows = self.ask(model, "feature-extraction", inputs, {"query": query})
        return ({EMBEDDING: row} for row in rows)
