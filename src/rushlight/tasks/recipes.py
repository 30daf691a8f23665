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
from rushlight.tasks.batches import axis_range, batches_of_one_length, join_rows, run_rows
from rushlight.tasks.image import ImageRecipe, read_image
from rushlight.tasks.labels import Labels
from rushlight.tasks.pooling import Pooling
from rushlight.tasks.refusals import NoMedia
from rushlight.tasks.text import SentenceEncoder, TextRecipe, pad
from rushlight.tasks.tokenizer import Tokens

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
    for recipe, kind in (TextRecipe, _Sentences), (ImageRecipe, _Images):
        if recipe.NAME in assets:
            return kind(Labels.find(assets), Pooling.NAME in assets)
    return None


def prepare(
    program: ProgramFile, method: Method, items: Sequence[str], query: str | None = None
) -> dict[str, Array]:
    """The method's inputs as one batch, given the paths of images or else sentences."""
    NoMedia.enforce(program.assets)
    if recipe := TextRecipe.find(program.assets):
        rows = _encode(program, method, recipe, items, query)
        return _as_inputs(method, pad(rows, recipe, axis_range(method, 1)[0]))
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
    for places, inputs, mask in _batches(model.program, method, items, query):
        outputs = run_rows(model, method, inputs, main)
        if pooling:
            outputs = {"embedding": pooling.apply(outputs[main], mask, assets)}
        parts.append((places, outputs))
    return join_rows(parts, recipe.pad_side if recipe else "right")


def _batches(
    program: ProgramFile, method: Method, items: Sequence[str], query: str | None
) -> Iterator[tuple[Sequence[int], dict[str, Array], Array | None]]:
    """The places of some items, their inputs, and their mask if they are text.

    Only sentences of one length share a batch, so none is padded for its neighbour's sake.
    """
    if (recipe := TextRecipe.find(program.assets)) is None:
        yield range(len(items)), _pixels(program, method, items, query), None
        return
    rows, shortest = _encode(program, method, recipe, items, query), axis_range(method, 1)[0]
    for places in batches_of_one_length([max(len(row.ids), shortest) for row in rows]):
        tokens = pad([rows[place] for place in places], recipe, shortest)
        if not tokens["attention_mask"].all():
            _require_harmless_padding(method, recipe)
        yield places, _as_inputs(method, tokens), tokens["attention_mask"]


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


def _encode(
    program: ProgramFile,
    method: Method,
    recipe: TextRecipe,
    sentences: Sequence[str],
    query: str | None,
) -> list[Tokens]:
    if query is not None and Pooling.NAME in program.assets:
        raise InputError(
            "This model embeds each text alone, and scores no pair. Give the query as one of the "
            "inputs, and compare the embeddings."
        )
    rows = SentenceEncoder(recipe, program.assets, axis_range(method, 1)[1]).encode(
        sentences, query
    )
    if "token_type_ids" not in method.arguments.keys and any(any(row.types) for row in rows):
        raise InputError(
            "These texts need token_type_ids, which this file does not take. Compile the model "
            "with its default inputs."
        )
    return rows


def _require_harmless_padding(method: Method, recipe: TextRecipe) -> None:
    if "attention_mask" not in method.arguments.keys:
        problem = "the model takes no attention mask"
    elif recipe.pad_id is None:
        problem = "padding changes this model's answers"
    else:
        return
    raise InputError(
        f"These sentences must be padded to {axis_range(method, 1)[0]} tokens, but {problem}. "
        "Compile it with its default inputs, which take any length."
    )


def _as_inputs(method: Method, tokens: dict[str, Array]) -> dict[str, Array]:
    specs = zip(map(str, method.arguments.keys), method.signature.inputs, strict=True)
    return {name: tokens[name].astype(spec.dtype) for name, spec in specs}
