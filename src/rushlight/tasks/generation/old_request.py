"""`rushlight.generate`: checks a request, so that nothing is refused once text has begun."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from rushlight.errors import InputError
from rushlight.format.reader import Source
from rushlight.loading import load
from rushlight.runtime.model import Model
from rushlight.tasks.generation.adjustments import Adjustments
from rushlight.tasks.generation.choosers import Chooser, Drawing, Limits, Searching
from rushlight.tasks.generation.old_stream import Generation
from rushlight.tasks.generation.pieces import Detokenizer
from rushlight.tasks.generation.readers import reader_of
from rushlight.tasks.generation.recipe import ATTEND, DECODE, PREFILL, GenerationRecipe
from rushlight.tasks.generation.sampling import Sampler
from rushlight.tasks.generation.vocabulary import Prompt, Vocabulary, vocabulary_of
from rushlight.tasks.options import OptionError, is_whole_number, require_count, require_number
from rushlight.tasks.refusals import NoGeneration, NoTask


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
    num_beams: int | None = None,
    seed: int | None = None,
    stop: str | int | Iterable[str | int] | None = (),
    raw: bool = False,
) -> Generation:
    """Streams a language model's continuation of a prompt, or its answer if it has an encoder.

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
        num_beams: Above 1, searches for the likeliest text, which then comes all at once.
        seed: Makes the draws repeatable.
        stop: Strings or token ids that end the text, besides the model's own. They are left out.
        raw: Whether to continue the text as it is, with no chat template.
    """
    model = model if isinstance(model, Model) else load(model)
    recipe = find_recipe(model)
    recipe = with_options(recipe, temperature, top_k, top_p, repetition_penalty, num_beams)
    require_count("max_tokens", max_tokens, least=0)
    require_count("seed", 0 if seed is None else seed, least=0)
    tokens, is_reply = vocabulary_of(model).encode(prompt, raw, recipe.prefix)
    return begin(model, recipe, tokens, max_tokens, seed, stop, is_reply)


def begin(
    model: Model,
    recipe: GenerationRecipe,
    prompt: list[int],
    max_tokens: int,
    seed: int | None = None,
    stop: object = (),
    is_reply: bool = True,
) -> Generation:
    """The recipe holds the caller's options."""
    vocabulary, reader = vocabulary_of(model), reader_of(model, recipe, prompt)
    if max_tokens is DEFAULT_MAX_TOKENS:
        max_tokens = own_limit(recipe, len(reader.start))
    stop_tokens, stop_strings = _stops(vocabulary, stop)
    stop_strings = [*recipe.stop_strings, *stop_strings]
    searches = recipe.num_beams > 1  # and so cannot wait for the text to find a stop in it
    limits = Limits(
        max_tokens,
        recipe.context,
        stop_tokens={*recipe.end_tokens, *stop_tokens},
        stop_strings=stop_strings,
        ends_in_stop=partial(vocabulary.ends_in, stop_strings if searches else recipe.stop_strings),
    )
    adjustments = Adjustments(recipe, reader.start, max_tokens, prompt)
    chooser: Chooser = (
        Searching(recipe, adjustments, limits)
        if searches
        else Drawing(Sampler(recipe, adjustments, np.random.default_rng(seed)))
    )
    preceding = prompt if recipe.start_token is None and not is_reply else []
    detokenizer = Detokenizer(vocabulary.decode, preceding, vocabulary.cleans_spaces)
    return Generation(reader, chooser, detokenizer, limits)


def find_recipe(model: Model) -> GenerationRecipe:
    recipe, methods = GenerationRecipe.find(model.program.assets), set(model.methods)
    NoGeneration.enforce(model.program.assets)
    NoTask.enforce(model.program.assets)
    if recipe is None or DECODE not in methods or methods.isdisjoint({PREFILL, ATTEND}):
        raise InputError(
            f"{model.program.name} was not compiled for generation. Compile a causal language "
            "model from hf:NAME, with no example inputs or dynamic shapes, or one that "
            "translates or summarises."
        )
    return recipe


def own_limit(recipe: GenerationRecipe, prompt_length: int) -> int:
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


def with_options(
    recipe: GenerationRecipe,
    temperature: float | None,
    top_k: int | None,
    top_p: float | None,
    penalty: float | None,
    beams: int | None,
) -> GenerationRecipe:
    """Draws take the place of the model's own beams, and beams that of its own draws."""
    require_count("num_beams", 1 if beams is None else beams)
    searches = beams is not None and beams > 1
    if temperature is None:
        asks_to_draw = top_k is not None or top_p is not None
        own = 0.0 if searches else recipe.temperature
        temperature = own or (recipe.drawing_temperature if asks_to_draw else 0.0)
    top_k = recipe.top_k if top_k is None else top_k
    top_p = recipe.top_p if top_p is None else top_p
    penalty = recipe.repetition_penalty if penalty is None else penalty
    require_number("temperature", temperature, "of 0 or more", lambda x: x >= 0)
    require_count("top_k", top_k, least=0)
    require_number("top_p", top_p, "above 0 and at most 1", lambda x: 0 < x <= 1)
    require_number("repetition_penalty", penalty, "above 0", lambda x: x > 0)
    if searches and temperature:
        raise OptionError(
            "Beams take no draws. Leave out num_beams, or temperature, top_k and top_p."
        )
    return replace(
        recipe,
        num_beams=1 if temperature else int(beams or recipe.num_beams),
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
