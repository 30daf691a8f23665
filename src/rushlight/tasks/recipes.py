"""The task of a file that names none: it is from an earlier release, or of no known kind.

The host prepares its images or sentences by a recipe, and scores or pools what comes out.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rushlight.errors import InputError
from rushlight.format.dtypes import Array
from rushlight.format.program import Method, ProgramFile
from rushlight.runtime.model import Model
from rushlight.tasks.base import OptionError, Task, forward_of
from rushlight.tasks.batches import axis_range, join_rows, run_rows
from rushlight.tasks.image import ImageRecipe, read_image
from rushlight.tasks.labels import Labels
from rushlight.tasks.pooling import Pooling
from rushlight.tasks.refusals import NoMedia
from rushlight.tasks.text import TextRecipe
from rushlight.tasks.texts.classification import Classification
from rushlight.tasks.texts.embedding import refuse_query
from rushlight.tasks.texts.reader import Reader, as_texts

_USUAL_TOP_K = 5


@dataclass(frozen=True)
class _ByRecipe(Task):
    labels: Labels | None
    is_pooled: bool

    @property
    def name(self) -> str:
        if self.labels:
            return f"{self.TAKES}-classification"
        return "feature-extraction" if self.TAKES == "text" else "image-feature-extraction"

    def answer(
        self,
        model: Model,
        inputs: Sequence[Any],
        *,
        query: str | None = None,
        top_k: int | None = None,
    ) -> Iterable[Any]:
        if top_k is not None and not (self.labels and top_k > 0):
            raise OptionError("`top_k` is a number of a classifier's labels, from 1 up.")
        for row in self.arrays(model, inputs, query):
            if self.labels:
                best = self.labels.top(row["logits"], top_k or _USUAL_TOP_K)
                yield [{"label": label, "score": score} for label, score in best]
            else:
                yield row["embedding"] if self.is_pooled else row

    def describe(self, result: Any) -> Iterable[str]:
        if self.labels and self.labels.scoring in ("raw", "tanh"):
            return (f"{each['score']:9.4g}  {each['label']}" for each in result)
        return super().describe(result)

    def prepare(self, model: Model, input: Any, query: str | None = None) -> dict[str, Array]:
        method = forward_of(model)
        return prepare(model.program, method, [input] * axis_range(method, 0)[0], query)

    def arrays(
        self, model: Model, inputs: Sequence[Any], query: str | None = None
    ) -> Iterable[Mapping[str, Array]]:
        outputs = predict(model, forward_of(model), inputs, query)
        return ({name: rows[n] for name, rows in outputs.items()} for n in range(len(inputs)))


class _Images(_ByRecipe):
    TAKES, TOGETHER = "image", 8


class _Sentences(_ByRecipe):
    TAKES, TOGETHER = "text", 256


def recipe_task(assets: Mapping[str, bytes]) -> Task | None:
    if TextRecipe.NAME in assets and (labels := Labels.find(assets)):
        return Classification(labels.names, labels.scoring)
    for recipe, kind in (TextRecipe, _Sentences), (ImageRecipe, _Images):
        if recipe.NAME in assets:
            return kind(Labels.find(assets), Pooling.NAME in assets)
    return None


def prepare(
    program: ProgramFile, method: Method, items: Sequence[str], query: str | None = None
) -> dict[str, Array]:
    """The method's inputs as one batch, given the paths of images or else sentences."""
    NoMedia.enforce(program.assets)
    if TextRecipe.NAME in program.assets:
        reader = Reader(program.assets, method)
        return reader.arguments(reader.encoder.encode(items, query))
    return _pixels(program, method, items, query)


def predict(
    model: Model, method: Method, items: Sequence[str], query: str | None = None
) -> dict[str, Array]:
    """An encoder's "embedding", or any other model's own outputs. A query joins each item."""
    assets = model.program.assets
    NoMedia.enforce(assets)
    pooling, recipe = Pooling.find(assets), TextRecipe.find(assets)
    main = "last_hidden_state" if pooling else "logits" if Labels.NAME in assets else "output"
    parts = []
    for places, outputs, mask in _batches(model, method, items, query, main):
        if pooling:
            outputs = {"embedding": pooling.apply(outputs[main], mask, assets)}
        parts.append((places, outputs))
    return join_rows(parts, recipe.pad_side if recipe else "right")


def _batches(
    model: Model, method: Method, items: Sequence[str], query: str | None, main: str
) -> Iterator[tuple[Sequence[int], dict[str, Array], Array | None]]:
    """The places of some items, their outputs, and their mask if they are text."""
    assets = model.program.assets
    if TextRecipe.NAME not in assets:
        pixels = _pixels(model.program, method, items, query)
        yield range(len(items)), run_rows(model, method, pixels, main), None
        return
    if Pooling.NAME in assets:
        refuse_query(query)
    reader = Reader.of(model)
    yield from reader.batches(model, reader.encoder.encode(as_texts(items), query), main)


def _pixels(
    program: ProgramFile, method: Method, paths: Sequence[str], query: str | None
) -> dict[str, Array]:
    if (recipe := ImageRecipe.find(program.assets)) is None:
        raise InputError("This file stores no preprocessing. Give it arrays.")
    if query is not None:
        raise InputError("This model takes images, and no query. Leave out --query.")
    mode = "L" if axis_range(method, 1) == (1, 1) else "RGB"
    pixels = np.stack([recipe.apply(read_image(Path(path), mode)) for path in paths])
    return {str(method.arguments.keys[0]): pixels}
