"""Gives a model that makes text from text its decoder, and its settings for a task."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import asdict, replace
from typing import Any

import torch
from transformers import PreTrainedTokenizerBase
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES

from rushlight.compiler.axes import DynamicAxis
from rushlight.compiler.frontend.huggingface.cached_decoder import CachedDecoder, Room
from rushlight.compiler.frontend.huggingface.generation import (
    chat_assets,
    read_recipe,
    saved_settings,
    start_token,
)
from rushlight.compiler.frontend.huggingface.plan import Plan, Sample, Subject
from rushlight.compiler.frontend.huggingface.tables import GENERATION
from rushlight.compiler.frontend.huggingface.tasks.registry import builds
from rushlight.compiler.frontend.huggingface.text import hard_limit, position_limit
from rushlight.compiler.frontend.huggingface.tokenizing import SENTENCES
from rushlight.tasks.generation.recipe import DEFAULT_MAX_TOKENS, GenerationRecipe
from rushlight.tasks.refusals import NoMedia, NoText
from rushlight.tasks.rewriting import Rewriting, Summarization, Translation
from rushlight.tasks.tokenizer import TOKENIZER

_USUAL_SOURCE = 512
_LEAST_BEAMS = 5
"""There is room for so many, which a caller may ask for though the model does not."""
_CHECKED_TOKENS = 10
_ROUTE = "translation_"


def _writes_text(subject: Subject) -> bool:
    is_listed = subject.is_saved_as(MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES)
    is_split = subject.module is not subject.model and subject.model.can_generate()
    return is_listed and is_split and getattr(subject.module, "main_input_name", "") == "input_ids"


def _translates(subject: Subject) -> bool:
    if not _writes_text(subject):
        return False
    has_languages = any(
        hasattr(subject.checkpoint.tokenizer, x) for x in ("src_lang", "source_lang")
    )
    return has_languages or subject.wish.name == "translation"


def _summarizes(subject: Subject) -> bool:
    is_meant = list(_presets(subject)) == ["summarization"] or subject.wish.name == "summarization"
    return _writes_text(subject) and is_meant


@builds("translation", suits=_translates)
def build_translation(subject: Subject) -> Plan:
    """Of several routes, the first is the default."""
    presets = _presets(subject)
    routes = {
        name.removeprefix(_ROUTE): preset
        for name, preset in presets.items()
        if name.startswith(_ROUTE)
    }
    languages, place = _language_tokens(subject.checkpoint.tokenizer)
    recipes = {name: asdict(_recipe(subject, preset)) for name, preset in routes.items()}
    default = next(iter(routes.values()), presets.get("translation", {}))
    return _plan(subject, Translation(recipes, languages, place), default)


@builds("summarization", suits=_summarizes)
def build_summarization(subject: Subject) -> Plan:
    return _plan(subject, Summarization(), _presets(subject).get("summarization", {}))


@builds("text2text-generation", suits=_writes_text)
def build_rewriting(subject: Subject) -> Plan:
    return _plan(subject, Rewriting(), {})


def _plan(subject: Subject, task: Rewriting, preset: Mapping[str, Any]) -> Plan:
    recipe, defaults = _recipe(subject, preset), subject.defaults
    recipes = [recipe, *(GenerationRecipe(**route) for route in task.routes.values())]
    longest = subject.context or position_limit(subject.checkpoint, subject.module) or _USUAL_SOURCE
    if subject.context:
        length = DynamicAxis("length", 1, subject.context)
        inputs = {name: torch.as_tensor(x)[:, :longest] for name, x in defaults.inputs.items()}
        defaults = replace(defaults, inputs=inputs, dynamic=(defaults.dynamic[0], length))
    room = Room(
        max(each.context for each in recipes),
        max(_LEAST_BEAMS, *(each.num_beams for each in recipes)),
        longest,
    )
    tokens = torch.as_tensor(defaults.inputs["input_ids"])[-1:]
    decoder = CachedDecoder(subject.model, subject.module(input_ids=tokens)[0], room)

    assets, samples = recipe.as_assets(), []
    if refusal := NoMedia.find(subject.assets):
        assets |= NoText(refusal.reason).as_assets()
    elif TOKENIZER in subject.assets and (tokenizer := subject.checkpoint.tokenizer):
        assets |= chat_assets(tokenizer)
        samples.append(_sample(subject, tokenizer, task, recipe, preset, room))
    return Plan(task, decoder.export(), samples, assets, defaults)


def _presets(subject: Subject) -> dict[str, dict[str, Any]]:
    return dict(getattr(subject.model.config, "task_specific_params", None) or {})


def _recipe(subject: Subject, preset: Mapping[str, Any]) -> GenerationRecipe:
    """A task's own settings win over the model's."""
    model = subject.model
    table = replace(GENERATION, file="config.json, in task_specific_params,")
    table.review(preset, also_applied=["prefix"])
    settings = {**saved_settings(subject.checkpoint, model), **preset}
    recipe = read_recipe(settings, model.config, context=0)
    prefix = str(preset.get("prefix") or recipe.prefix)
    return replace(
        recipe,
        context=_context(subject, _own_limit(recipe)),
        prefix=prefix if prefix.strip() else "",
        start_token=start_token(settings),
        source_vocabulary=len(subject.model.get_encoder().get_input_embeddings().weight),
    )


def _own_limit(recipe: GenerationRecipe) -> int:
    if recipe.max_new_tokens is not None:
        return recipe.max_new_tokens
    return DEFAULT_MAX_TOKENS if recipe.max_length is None else recipe.max_length - 1


def _context(subject: Subject, most_tokens: int) -> int:
    limit = hard_limit(subject.checkpoint, subject.model)
    wanted = max(subject.context or DEFAULT_MAX_TOKENS, most_tokens)
    return min(wanted, limit or wanted)


def _language_tokens(tokenizer: PreTrainedTokenizerBase | None) -> tuple[dict[str, int], int]:
    """Those of a tokenizer that marks a text with its language, and where it puts the mark."""
    if tokenizer is None or not hasattr(tokenizer, "src_lang"):
        return {}, 0
    names = map(str, getattr(tokenizer, "lang_code_to_id", None) or tokenizer.extra_special_tokens)
    languages = {name: tokenizer.convert_tokens_to_ids(name) for name in names}
    tokens = tokenizer(SENTENCES[0])["input_ids"]
    places = (place for place in (0, -1) if tokens[place] in languages.values())
    return ({}, 0) if (place := next(places, None)) is None else (languages, place)


def _sample(
    subject: Subject,
    tokenizer: PreTrainedTokenizerBase,
    task: Rewriting,
    recipe: GenerationRecipe,
    preset: Mapping[str, Any],
    room: Room,
) -> Sample:
    options = {"max_new_tokens": min(_CHECKED_TOKENS, room.context), "do_sample": False}
    settings = {key: value for key, value in preset.items() if key in GENERATION.keys} | options
    languages = {}
    if task.languages:
        source, target = min(task.languages), max(task.languages)
        languages = {"src_lang": source, "tgt_lang": target}
        tokenizer = deepcopy(tokenizer)
        tokenizer.src_lang = source
        begins_with_one = recipe.start_token in task.languages.values()
        told_by = "decoder_start_token_id" if begins_with_one else "forced_bos_token_id"
        settings[told_by] = task.languages[target]

    def oracle() -> object:
        cut = {"truncation": True, "max_length": room.longest_source}
        tokens = tokenizer(recipe.prefix + SENTENCES[0], return_tensors="pt", **cut)["input_ids"]
        mask = torch.ones_like(tokens)
        made = subject.model.generate(tokens, attention_mask=mask, tokenizer=tokenizer, **settings)
        made = getattr(made, "sequences", made)
        return [{task.KEY: tokenizer.decode(made[0, 1:], skip_special_tokens=True)}]

    return Sample(SENTENCES[0], oracle, {**options, **languages, "truncation": True})
