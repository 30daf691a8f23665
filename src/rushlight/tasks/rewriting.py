"""Translations, summaries and other texts that a model with an encoder makes from a text."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from rushlight.errors import InputError
from rushlight.format.dtypes import Array
from rushlight.runtime.model import Model
from rushlight.tasks.base import Task
from rushlight.tasks.generation.old_request import (
    DEFAULT_MAX_TOKENS,
    begin,
    find_recipe,
    with_options,
)
from rushlight.tasks.generation.readers import longest_source
from rushlight.tasks.generation.recipe import GenerationRecipe
from rushlight.tasks.generation.vocabulary import vocabulary_of
from rushlight.tasks.options import OptionError, require_count, require_number
from rushlight.tasks.recipes import recipe_task
from rushlight.tasks.text import TextRecipe, TruncationWarning
from rushlight.tasks.texts.reader import as_texts


@dataclass(frozen=True)
class Rewriting(Task):
    TAKES = "text"
    KEY: ClassVar[str] = "generated_text"

    routes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By a name such as "en_to_de", the generation settings that translate so."""
    languages: Mapping[str, int] = field(default_factory=dict)
    """The token of each, for a model that is told its languages by tokens."""
    language_place: int = 0
    """Where that of the source stands among its tokens."""

    def answer(
        self,
        model: Model,
        inputs: Sequence[Any],
        *,
        src_lang: str | None = None,
        tgt_lang: str | None = None,
        truncation: bool = False,
        max_new_tokens: int | None = None,
        max_length: int | None = None,
        min_length: int | None = None,
        num_beams: int | None = None,
        length_penalty: float | None = None,
        no_repeat_ngram_size: int | None = None,
        do_sample: bool | None = None,
    ) -> Iterable[Any]:
        recipe = self._between(find_recipe(model), src_lang, tgt_lang)
        recipe = _with_settings(
            recipe if max_length is None else replace(recipe, max_new_tokens=None),
            max_new_tokens=max_new_tokens,
            max_length=max_length,
            min_length=min_length,
            length_penalty=length_penalty,
            no_repeat_ngram_size=no_repeat_ngram_size,
        )
        temperature = None if do_sample is None else recipe.drawing_temperature * bool(do_sample)
        recipe = with_options(recipe, temperature, None, None, None, num_beams)
        for text in as_texts(inputs):
            tokens = _tokenize(model, recipe, text, truncation)
            if self.languages and src_lang is not None:
                tokens[self.language_place] = self.languages[src_lang]
            yield [{self.KEY: _rewrite(model, recipe, tokens)}]

    def in_list(self, result: Any, options: Mapping[str, object]) -> Any:
        return result[0]

    def describe(self, result: Any) -> Iterable[str]:
        return [result[0][self.KEY].strip()]

    def prepare(self, model: Model, input: Any, query: str | None = None) -> dict[str, Array]:
        return _encoder_alone(model).prepare(model, input, query)

    def arrays(
        self, model: Model, inputs: Sequence[Any], query: str | None = None
    ) -> Iterable[Mapping[str, Array]]:
        return _encoder_alone(model).arrays(model, inputs, query)

    def _between(
        self, recipe: GenerationRecipe, source: str | None, target: str | None
    ) -> GenerationRecipe:
        if self.languages:
            return self._told_by_tokens(recipe, source, target)
        if source is None and target is None:
            return recipe
        for name, settings in self.routes.items():
            first, _, second = name.partition("_to_")
            if source in (None, first) and target in (None, second):
                return replace(recipe, **settings)
        if self.routes:
            known = ", ".join(self.routes).replace("_to_", " to ")
            raise OptionError(f"This model translates only {known}. Choose one of these.")
        raise OptionError(
            f"This file's {self.name} offers no choice of languages. Leave out src_lang and "
            "tgt_lang, or compile a model that has several with --task translation."
        )

    def _told_by_tokens(
        self, recipe: GenerationRecipe, source: str | None, target: str | None
    ) -> GenerationRecipe:
        tokens = set(self.languages.values())
        has_own_target = not tokens.isdisjoint((recipe.start_token, recipe.forced_bos_token_id))
        for option, name, is_optional in (("src", source, True), ("tgt", target, has_own_target)):
            if not (is_optional if name is None else str(name) in self.languages):
                raise OptionError(
                    f"`{option}_lang` (--{option}-lang) must be one of this model's languages, "
                    f"not {name!r}: {', '.join(self.languages)}."
                )
        if target is None:
            return recipe
        if recipe.start_token in tokens:
            return replace(recipe, start_token=self.languages[target])
        return replace(recipe, forced_bos_token_id=self.languages[target])


class Summarization(Rewriting):
    KEY = "summary_text"


class Translation(Rewriting):
    KEY = "translation_text"


def _with_settings(recipe: GenerationRecipe, **options: Any) -> GenerationRecipe:
    given = {name: value for name, value in options.items() if value is not None}
    for name, value in given.items():
        if name == "length_penalty":
            require_number(name, value, "that is finite", lambda _: True)
        else:
            require_count(name, value, least=2 if name == "max_length" else 0)
    return replace(recipe, **given)


def _tokenize(model: Model, recipe: GenerationRecipe, text: str, may_cut: bool) -> list[int]:
    if not (text := text.removeprefix("\N{ZERO WIDTH NO-BREAK SPACE}")).strip():
        raise InputError("The text is empty. Give it some words.")
    tokenizer, text = vocabulary_of(model).require_tokenizer(), recipe.prefix + text
    if not may_cut:
        return tokenizer.encode(text).ids
    side = (TextRecipe.find(model.program.assets) or TextRecipe(None)).truncation_side
    return tokenizer.encode_within(longest_source(model), side, text, adds_special_tokens=True).ids


def _rewrite(model: Model, recipe: GenerationRecipe, tokens: list[int]) -> str:
    generation = begin(model, recipe, tokens, DEFAULT_MAX_TOKENS)
    list(generation)
    has_own_limit = recipe.max_new_tokens is not None or recipe.max_length is not None
    if generation.finish_reason == "context":
        _warn_of_cut(len(generation.tokens), "compile the model with a longer --context")
    elif generation.finish_reason == "max_tokens" and not has_own_limit:
        _warn_of_cut(len(generation.tokens), "give max_new_tokens")
    return vocabulary_of(model).require_tokenizer().spell(generation.tokens)


def _warn_of_cut(count: int, remedy: str) -> None:
    message = f"The answer was cut off after {count} tokens. For more, {remedy}."
    warnings.warn(message, TruncationWarning, stacklevel=2)


def _encoder_alone(model: Model) -> Task:
    if (task := recipe_task(model.program.assets)) is None:
        raise InputError("This file has no tokenizer, so it takes token ids and no text.")
    return task
