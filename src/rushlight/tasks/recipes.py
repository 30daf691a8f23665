"""The task of a file that names none: it is from an earlier release, or of no known kind.

The host prepares its images or sentences by a recipe, and scores or pools what comes out.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.format.program import Method
from rushlight.runtime.model import Model
from rushlight.tasks.base import Task, forward_of, named_outputs
from rushlight.tasks.image import ImageRecipe, read_image
from rushlight.tasks.labels import Labels
from rushlight.tasks.options import OptionError, is_whole_number
from rushlight.tasks.pooling import Pooling
from rushlight.tasks.text import TextRecipe
from rushlight.tasks.texts.base import TextTask, run_texts
from rushlight.tasks.texts.classification import Classification
from rushlight.tasks.texts.embedding import EMBEDDING, STATES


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
            read_image(input, "L" if method.signature.inputs[0].shape[1] == 1 else "RGB")
        )
        return {str(method.arguments.keys[0]): np.stack([pixels] * _least_batch(method))}

    def arrays(
        self, model: Model, inputs: Sequence[Any], query: str | None = None
    ) -> Iterable[Mapping[str, Array]]:
        method, main = forward_of(model), STATES if self.pooling else self.MAIN_OUTPUT
        for input in inputs:
            result = named_outputs(model.run(method.name, **self.prepare(model, input)), main)
            outputs = {k: x for k, x in result.items() if x.shape[:1] == (_least_batch(method),)}
            if self.pooling:
                outputs = {EMBEDDING: self.pooling.apply(outputs[main], None, model.program.assets)}
            yield {name: rows[0] for name, rows in outputs.items()}


@dataclass(frozen=True)
class _ImageLabels(_Images):
    MAIN_OUTPUT = "logits"
    name = "image-classification"

    labels: Labels

    def answer(self, model: Model, inputs: Sequence[Any], *, top_k: int = 5) -> Iterable[Any]:
        if not (is_whole_number(top_k) and top_k >= 1):
            raise OptionError(f"top_k must be a whole number of 1 or more, not {top_k!r:.80}.")
        return (self.labels.top(row["logits"], top_k) for row in self.arrays(model, inputs))


def _least_batch(method: Method) -> int:
    size = method.signature.inputs[0].shape[0]
    lows = (symbol.low for symbol in method.signature.symbols if symbol.name == size)
    return size if isinstance(size, int) else max(next(lows, 1) or 1, 1)
