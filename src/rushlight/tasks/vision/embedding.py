"""A photograph as a vector."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rushlight.format.dtypes import Array
from rushlight.runtime.model import Model
from rushlight.tasks.base import FINISH
from rushlight.tasks.vision.base import ImageTask


@dataclass(frozen=True)
class ImageEmbedding(ImageTask):
    states: str
    """The model's first output."""
    pooled: str | None = None
    """The output in which the model pools its states, if it does."""
    has_pooling: bool = False
    """Whether `finish` pools them instead, as the modules of sentence-transformers say."""

    def answer(self, model: Model, inputs: Sequence[Any], *, pool: bool = True) -> Iterable[Any]:
        for input in inputs:
            sight = self.look(model, input)
            if pool and self.has_pooling:
                yield model.run(FINISH, *sight.pick(self.states))[0]
            elif pool and self.pooled:
                yield sight.pick(self.states, self.pooled)[1].ravel()
            else:
                yield sight.pick(self.states)[0][0]

    def arrays(
        self, model: Model, inputs: Sequence[Any], query: str | None = None
    ) -> Iterable[Mapping[str, Array]]:
        if self.has_pooling:
            return ({"embedding": row} for row in self.answer(model, inputs))
        return super().arrays(model, inputs, query)
