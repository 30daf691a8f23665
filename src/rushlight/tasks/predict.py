"""Runs a model on photographs or sentences. Every result has one row for each of them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rushlight.errors import InputError
from rushlight.format.dtypes import Array
from rushlight.format.program import Method, ProgramFile
from rushlight.runtime.model import Model
from rushlight.tasks.batches import axis_range, run_rows
from rushlight.tasks.image import ImageRecipe, read_image
from rushlight.tasks.text import Pooling, TextRecipe, tokenize


def takes_media(program: ProgramFile) -> bool:
    return ImageRecipe.NAME in program.assets or TextRecipe.NAME in program.assets


def prepare(program: ProgramFile, method: Method, items: Sequence[str]) -> dict[str, Array]:
    """The method's inputs, given the paths of images or else sentences."""
    specs = method.signature.inputs
    names = [str(key) for key in method.arguments.keys]
    if image_recipe := ImageRecipe.find(program.assets):
        pixels = np.stack([image_recipe.apply(read_image(Path(item))) for item in items])
        return {names[0]: pixels}
    text_recipe = TextRecipe.find(program.assets)
    if text_recipe is None:
        raise InputError("This file stores no preprocessing. Give it arrays.")
    tokens = tokenize(items, text_recipe, program.assets, axis_range(method, 1))
    if "attention_mask" not in names and not tokens["attention_mask"].all():
        raise InputError(
            "These sentences need padding, but the model takes no attention mask. "
            "Compile it with one."
        )
    return {name: tokens[name].astype(spec.dtype) for name, spec in zip(names, specs, strict=True)}


def predict(model: Model, method: Method, items: Sequence[str]) -> dict[str, Array]:
    """A text encoder's "embedding", or any other model's own outputs."""
    inputs = prepare(model.program, method, items)
    outputs = run_rows(model, method, inputs)
    if pooling := Pooling.find(model.program.assets):
        mask = inputs.get("attention_mask", np.ones_like(inputs["input_ids"]))
        return {"embedding": pooling.apply(outputs["last_hidden_state"], mask)}
    return outputs
