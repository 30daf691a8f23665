"""`rushlight.generate`: checks a request, so that nothing is refused once text has begun."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from numbers import Real

import numpy as np

from rushlight.errors import InputError
from rushlight.format.reader import Source
from rushlight.loading import load
from rushlight.runtime.model import Model
from rushlight.tasks.generation.adjustments import Adjustments
from rushlight.tasks.generation.pieces import Detokenizer
from rushlight.tasks.generation.recipe import DECODE, PREFILL, GenerationRecipe
from rushlight.tasks.generation.sampling import Sampler
from rushlight.tasks.generation.stream import Generation, Limits
from rushlight.tasks.generation.vocabulary import (
    Prompt,
    Vocabulary,
    is_whole_number,
    vocabulary_of,
)
from rushlight.tasks.refusals import NoGeneration


class _Default(int):
    """A number that the caller did not choose, and that gives way to the model's own."""


DEFAULT_MAX_TOKENS = _Default(256)


def generate(
    model: Model | Source,
    prompt: Prompt,
    *,
    max_tokens: int = DEFAULT_MAX_TOKENS,
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
    repetition_penalty: float | None = None,
    seed: int | None = None,
    stop: str | int | Iterable[str | int] | None = (),
    raw: bool = False,
) -> Generation:
    """Streams a language model's continuation of a prompt.

    Whatever the prompt shares with the model's last sequence is not computed again, so a chat
    passes all its messages each time. A sampling option of None takes the model's own setting.

    Args:
        model: A loaded model, or its file.
        prompt: Text, a list of {"role": ..., "content": ...} messages, or a list of token ids.
        max_tokens: The most tokens to generate. If it is left out, the model's own limit wins.
        temperature: 0 always takes the likeliest token.
        top_k: Draws from this many of the likeliest tokens. 0 is all of them.
        top_p: Draws from the fewest tokens that have this much probability between them.
        repetition_penalty: Above 1, discourages tokens that are already in the sequence.
        seed: Makes the draws repeatable.
        stop: Strings or token ids that end the text, besides the model's own. They are left out.
        raw: Whether to continue the text as it is, with no chat template.
    """
    model = model if isinstance(model, Model) else load(model)
    recipe = find_recipe(model)
    recipe = _with_options(recipe, temperature, top_k, top_p, repetition_penalty)
    _require_count("max_tokens", max_tokens)
    _require_count("seed", 0 if seed is None else seed)
    vocabulary = vocabulary_of(model)
    tokens, is_reply = vocabulary.encode(prompt, raw, recipe.prefix)
    if not tokens:
        raise InputError("The prompt has no tokens. Give the model something to continue.")
    if len(tokens) > recipe.context:
        raise InputError(
            f"The prompt has {len(tokens)} tokens, but this file's context is {recipe.context}. "
            "Shorten the prompt, or compile the model with a longer --context."
        )
    if max_tokens is DEFAULT_MAX_TOKENS:
        max_tokens = _own_limit(recipe, len(tokens))
    stop_tokens, stop_strings = _stops(vocabulary, stop)
    limits = Limits(
        max_tokens,
        recipe.context,
        stop_tokens={*recipe.end_tokens, *stop_tokens},
        stop_strings=[*recipe.stop_strings, *stop_strings],
        ends_in_stop=partial(vocabulary.ends_in, recipe.stop_strings),
        max_seconds=recipe.max_time,
    )
    sampler = Sampler(recipe, Adjustments(recipe, tokens, max_tokens), np.random.default_rng(seed))
    preceding = [] if is_reply else tokens
    detokenizer = Detokenizer(vocabulary.decode, preceding, vocabulary.cleans_spaces)
    return Generation(model, tokens, sampler, detokenizer, limits)


def find_recipe(model: Model) -> GenerationRecipe:
    recipe = GenerationRecipe.find(model.program.assets)
    NoGeneration.enforce(model.program.assets)
    if recipe is None or not {PREFILL, DECODE} <= set(model.methods):
        raise InputError(
            f"{model.program.name} was not compiled for generation. Compile a causal language "
            "model from hf:NAME, with no example inputs or dynamic shapes."
        )
    return recipe


def _own_limit(recipe: GenerationRecipe, prompt_length: int) -> int:
    if recipe.max_new_tokens is not None:
        return recipe.max_new_tokens
    if recipe.max_length is None:
        return DEFAULT_MAX_TOKENS
    if prompt_length >= recipe.max_length:
        raise InputError(
            f"The prompt has {prompt_length} tokens, and the model's max_length ends a text at "
            f"{recipe.max_length}. Say how many more to make, with --max-tokens or max_tokens."
        )
    return recipe.max_length - prompt_length


def _with_options(
    recipe: GenerationRecipe,
    temperature: float | None,
    top_k: int | None,
    top_p: float | None,
    penalty: float | None,
) -> GenerationRecipe:
    if temperature is None:
        asks_to_draw = top_k is not None or top_p is not None
        temperature = recipe.temperature or (recipe.drawing_temperature if asks_to_draw else 0.0)
    top_k = recipe.top_k if top_k is None else top_k
    top_p = recipe.top_p if top_p is None else top_p
    penalty = recipe.repetition_penalty if penalty is None else penalty
    _require_number("temperature", temperature, "of 0 or more", lambda x: x >= 0)
    _require_count("top_k", top_k)
    _require_number("top_p", top_p, "above 0 and at most 1", lambda x: 0 < x <= 1)
    _require_number("repetition_penalty", penalty, "above 0", lambda x: x > 0)
    return replace(
        recipe,
        temperature=float(temperature),
        top_k=int(top_k),
        top_p=float(top_p),
        repetition_penalty=float(penalty),
    )


def _stops(vocabulary: Vocabulary, stop: object) -> tuple[list[int], list[str]]:
    """A special token has no text in the output, so its name stands for its id."""
    tokens, strings = [], []
    if not isinstance(stop, Iterable) or isinstance(stop, str | bytes):
        stop = [] if stop is None else [stop]
    for item in stop:
        if is_whole_number(item):
            tokens.append(vocabulary.checked(item))
        elif not (isinstance(item, str) and item):
            raise InputError(f"A stop must be a token id or a non-empty string, not {item!r}.")
        elif (special := vocabulary.special_token(item)) is not None:
            tokens.append(special)
        else:
            strings.append(item)
    return tokens, strings


def _require_count(name: str, value: object) -> None:
    if not (is_whole_number(value) and value >= 0):
        raise InputError(f"{name} must be a whole number of 0 or more, not {value!r}.")


def _require_number(name: str, value: object, rule: str, holds: Callable[[float], bool]) -> None:
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (math.isfinite(number) and holds(number)):
        raise InputError(f"{name} must be a number {rule}, not {value!r}.")
