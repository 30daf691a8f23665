"""One vector for each text. The file's `finish` pools the states of its tokens."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.runtime.model import Model
from rushlight.tasks.base import FINISH
from rushlight.tasks.options import OptionError
from rushlight.tasks.texts.reader import Reader, TextTask, as_texts
from rushlight.tasks.tokenizer import Tokens

EMBEDDING = "embedding"
STATES = "last_hidden_state"


@dataclass(frozen=True)
class Embedding(TextTask):
    def answer(
        self, model: Model, inputs: Sequence[Any], *, query: str | None = None
    ) -> Iterable[Any]:
        refuse_query(query)
        return embed(model, Reader.of(model).encoder.encode(as_texts(inputs)))

    def arrays(
        self, model: Model, inputs: Sequence[Any], query: str | None = None
    ) -> Iterable[Mapping[str, Array]]:
        return ({EMBEDDING: row} for row in Embedding.answer(self, model, inputs, query=query))


def embed(model: Model, rows: Sequence[Tokens]) -> list[Array]:
    found: dict[int, Array] = {}
    for places, outputs, mask in Reader.of(model).batches(model, rows, STATES):
        states = as_states(outputs[STATES])
        if mask.shape != states.shape[:2]:  # a model may merge tokens as it goes
            mask = np.ones(states.shape[:2], mask.dtype)
        found.update(zip(places, model.run(FINISH, states, mask), strict=True))
    return [found[place] for place in range(len(rows))]


def as_states(output: Array) -> Array:
    """A module that pools for itself gives one vector for a text, which stands for one token."""
    return output[:, None] if output.ndim == 2 else output


def refuse_query(query: str | None) -> None:
    if query is not None:
        raise OptionError(
            "This model embeds each text alone, and scores no pair. Give the query as one of the "
            "inputs, and compare the embeddings."
        )
