"""How a model reads a prompt: as the start of its own text, or through an encoder."""

from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

import numpy as np

from rushlight.errors import InputError
from rushlight.format.dtypes import Array
from rushlight.runtime.model import Model
from rushlight.tasks.base import forward_of, named_outputs
from rushlight.tasks.batches import axis_range
from rushlight.tasks.generation.cache import cache_of
from rushlight.tasks.generation.decoder import Decoder, room_for_beams
from rushlight.tasks.generation.recipe import ATTEND, GenerationRecipe
from rushlight.tasks.options import OptionError


class Reader(Protocol):
    prompt: list[int]
    start: list[int]
    """The sequence that is continued."""
    reused: int
    """How many tokens of the prompt did not have to be computed."""

    def logits_after(self, sequences: Sequence[list[int]]) -> Array: ...


def reader_of(model: Model, recipe: GenerationRecipe, prompt: list[int]) -> Reader:
    if not prompt:
        raise InputError("The prompt has no tokens. Give the model something to continue.")
    return (_Continuing if recipe.start_token is None else _Answering)(model, recipe, prompt)


def longest_source(model: Model) -> int:
    """The most tokens that an encoder and its decoder both take."""
    methods = (method for method in model.program.methods if method.name in ("forward", ATTEND))
    return min(filter(None, (axis_range(method, 1)[1] for method in methods)))


class _Continuing:
    """A causal model has one cache, so each beam computes again what it has to itself."""

    def __init__(self, model: Model, recipe: GenerationRecipe, prompt: list[int]) -> None:
        if len(prompt) > recipe.context:
            raise InputError(
                f"The prompt has {len(prompt)} tokens, but this file's context is "
                f"{recipe.context}. Shorten the prompt, or compile the model with a longer "
                "--context."
            )
        self.prompt, self.start, self.reused = prompt, prompt, 0
        self._model, self._cache = model, cache_of(model)

    def logits_after(self, sequences: Sequence[list[int]]) -> Array:
        if len(sequences[0]) == len(self.prompt):
            logits, self.reused = self._cache.logits_after(self._model, self.prompt, True)
            return logits[None]
        rows = {
            number: self._cache.logits_after(self._model, sequences[number], False)[0]
            for number in sorted(range(len(sequences)), key=sequences.__getitem__)
        }
        return np.stack([rows[number] for number in sorted(rows)])


class _Answering:
    """The encoder runs once, when the first token is asked for."""

    def __init__(self, model: Model, recipe: GenerationRecipe, prompt: list[int]) -> None:
        assert recipe.start_token is not None
        if len(prompt) > (longest := longest_source(model)):
            raise InputError(
                f"The text has {len(prompt)} tokens, but this file reads at most {longest}. "
                "Divide it, or have `predict` cut it with `truncation` (--truncation). If the "
                "model has positions for more, compile it with a longer --context."
            )
        if recipe.num_beams > (room := room_for_beams(model)):
            raise OptionError(
                f"This file has room for {room} beams, not {recipe.num_beams}. For more, set "
                "num_beams in the model's generation_config.json, and compile it again."
            )
        self.prompt, self.start, self.reused = prompt, [recipe.start_token], 0
        self._model, self._inputs = model, _encoder_inputs(model, prompt)

    def logits_after(self, sequences: Sequence[list[int]]) -> Array:
        return self._decoder.logits_after(sequences)

    @cached_property
    def _decoder(self) -> Decoder:
        outputs = named_outputs(self._model(**self._inputs), "last_hidden_state")
        return Decoder(self._model, outputs["last_hidden_state"][:1, : len(self.prompt)])


def _encoder_inputs(model: Model, tokens: list[int]) -> dict[str, Array]:
    """A file of fixed sizes gets copies of the row, and masked padding on the right."""
    forward, count = forward_of(model), len(tokens)
    rows, length = axis_range(forward, 0)[0], max(axis_range(forward, 1)[0], count)
    specs = dict(zip(map(str, forward.arguments.keys), forward.signature.inputs, strict=True))
    if length > count and "attention_mask" not in specs:
        raise InputError(
            f"This text must be padded to {length} tokens, but the file takes no attention mask. "
            "Compile the model with its default inputs, which take any length."
        )
    inputs = {name: np.zeros((rows, length), spec.dtype) for name, spec in specs.items()}
    inputs["input_ids"][:, :count] = tokens
    if "attention_mask" in inputs:
        inputs["attention_mask"][:, :count] = 1
    return inputs
