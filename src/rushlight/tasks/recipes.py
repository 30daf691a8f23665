"""The task of a file that names none: it is from an earlier release, or of no known kind.

The host prepares its images or sentences by a recipe, and scores or pools what comes out.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.runtime.model import Model
from rushlight.tasks.base import Task, forward_of
from rushlight.tasks.batches import axis_range, run_rows
from rushlight.tasks.image import ImageRecipe, read_image
from rushlight.tasks.labels import Labels
from rushlight.tasks.options import OptionError, require_count
from rushlight.tasks.pooling import Pooling
from rushlight.tasks.text import TextRecipe
from rushlight.tasks.texts.classification import Classification
from rushlight.tasks.texts.embedding import EMBEDDING, STATES
from rushlight.tasks.texts.reader import TextTask, run_texts


def recipe_task(assets: Mapping[str, bytes]) -> Task | None:
    labels, pooling = Labels.find(assets), Pooling.find(assets)
    if TextRecipe.NAME in assets:
        return Classification(labels.names, labels.scoring) if labels else _Sentences(pooling)
    if recipe := ImageRecipe.find(assets):
        return _ImageLabels(recipe, None, labels) if labels else _Images(recipe, pooling)
    return None


@dataclass(frozen=True)
class _Sentences(TextTask):
    MAIN_OUTPUT = "output"
    name = "feature-extraction"

    pooling: Pooling | None

    def answer(
        self, model: Model, inputs: Sequence[Any], *, query: str | None = None
    ) -> Iterable[Any]:
        return (
            row[EMBEDDING] if self.pooling else row for row in self.arrays(model, inputs, query)
        )

    def arrays(
        self, model: Model, inputs: Sequence[Any], query: str | None = None
    ) -> Iterable[Mapping[str, Array]]:
        if self.pooling is None:
            return super().arrays(model, inputs, query)
        if query is not None:
            raise OptionError("This model embeds each text alone. Give the query as an input.")
        rows, assets = run_texts(model, inputs, None, STATES), model.program.assets
        return [
            {EMBEDDING: self.pooling.apply(outputs[STATES][None], mask[None], assets)[0]}
            for outputs, mask in rows
        ]


@dataclass(frozen=True)
class _Images(Task):
    TAKES = "image"
    name = "image-feature-extraction"

    recipe: ImageRecipe
    pooling: Pooling | None

    def answer(self, model: Model, inputs: Sequence[Any]) -> Iterable[Any]:
        return (row[EMBEDDING] if self.pooling else row for row in self.arrays(model, inputs))

    def prepare(self, model: Model, input: Any, query: str | None = None) -> dict[str, Array]:
        method = forward_of(model)
        pixels = self.recipe.apply(
            read_image(input, "L" if axis_range(method, 1) == (1, 1) else "RGB")
        )
        return {str(method.arguments.keys[0]): np.stack([pixels] * axis_range(method, 0)[0])}

    def arrays(
        self, model: Model, inputs: Sequence[Any], query: str | None = None
    ) -> Iterable[Mapping[str, Array]]:
        main = STATES if self.pooling else self.MAIN_OUTPUT
        for input in inputs:
            outputs = run_rows(model, forward_of(model), self.prepare(model, input), main)
            if self.pooling:
                outputs = {EMBEDDING: self.pooling.apply(outputs[main], None, model.program.assets)}
            yield {name: rows[0] for name, rows in outputs.items()}


@dataclass(frozen=True)
class _ImageLabels(_Images):
    MAIN_OUTPUT = "logits"
    name = "image-classification"

    labels: Labels

    def answer(self, model: Model, inputs: Sequence[Any], *, top_k: int = 5) -> Iterable[Any]:
        require_count("top_k", top_k)
        return (self.labels.top(row["logits"], top_k) for row in self.arrays(model, inputs))
