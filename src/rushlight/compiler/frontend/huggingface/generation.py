"""What a language model's settings say about generating from it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

from transformers import (
    GenerationConfig,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from rushlight.compiler.chat.checking import checked_table
from rushlight.compiler.frontend.huggingface.checkpoint import Checkpoint
from rushlight.compiler.frontend.huggingface.settings import UnfollowedError, keys_in, refusing
from rushlight.compiler.frontend.huggingface.tables import GENERATION
from rushlight.compiler.frontend.huggingface.tokenizing import chat_template, tokenizer_assets
from rushlight.tasks.generation.recipe import GenerationRecipe
from rushlight.tasks.refusals import NoChat, NoGeneration, NoText
from rushlight.tasks.tokenizer import TOKENIZER

UNSET_TOP_K = 50
"""transformers fills this in. What it fills in for the other settings does nothing."""
_LEAST_SHARE = 1e-12

_T = TypeVar("_T")
_Reader: TypeAlias = Callable[[Any], _T]
"""Takes whatever the JSON held, and raises if that has no meaning."""


def generation_assets(
    checkpoint: Checkpoint, model: PreTrainedModel, context: int, rewind: int | None = None
) -> dict[str, bytes]:
    assets, tokenizer = _text_assets(checkpoint), checkpoint.tokenizer
    try:
        recipe = replace(generation_recipe(checkpoint, model, context), rewind=rewind)
        if recipe.stop_strings and TOKENIZER not in assets:
            raise UnfollowedError("The model has stop_strings, and no tokenizer to find them with.")
    except UnfollowedError as error:
        return (
            assets
            | GenerationRecipe(context, [], rewind=rewind).as_assets()
            | refusing(NoGeneration, error)
        )
    if recipe.prefix and tokenizer is not None and TOKENIZER in assets:
        extra = len(tokenizer(recipe.prefix)["input_ids"])  # the model's limits do not count it
        recipe = replace(
            recipe,
            min_length=recipe.min_length and recipe.min_length + extra,
            max_length=recipe.max_length and recipe.max_length + extra,
        )
    return assets | recipe.as_assets()


def _text_assets(checkpoint: Checkpoint) -> dict[str, bytes]:
    if (tokenizer := checkpoint.tokenizer) is None:
        return {}
    try:
        assets = tokenizer_assets(checkpoint, tokenizer)
    except UnfollowedError as error:
        return refusing(NoText, error)
    return assets | chat_assets(tokenizer)


def chat_assets(tokenizer: PreTrainedTokenizerBase) -> dict[str, bytes]:
    if not tokenizer.chat_template:
        return {}
    try:
        template = chat_template(tokenizer)
    except UnfollowedError as error:
        return refusing(NoChat, error)
    return template.as_assets() | checked_table(template).as_assets()


def generation_recipe(
    checkpoint: Checkpoint,
    model: PreTrainedModel,
    context: int,
    defaults: Mapping[str, object] | None = None,
    also_applied: Collection[str] = (),
) -> GenerationRecipe:
    """The saved settings win over the defaults."""
    settings = {**(defaults or {}), **saved_settings(checkpoint, model, also_applied)}
    return read_recipe(settings, model.config, context)


def saved_settings(
    checkpoint: Checkpoint, model: PreTrainedModel, also_applied: Collection[str] = ()
) -> dict[str, object]:
    """Those that are set, wherever transformers found them."""
    config = getattr(model, "generation_config", None) or GenerationConfig()
    read = vars(GenerationConfig())
    settings = {key: value for key in read if (value := getattr(config, key, None)) is not None}
    saved = checkpoint.read_json(GENERATION.file) or {}
    GENERATION.review({key: value for key, value in saved.items() if key not in read}, also_applied)
    # A key that this release of transformers reads, and that the table lacks, may do anything.
    replace(GENERATION, is_closed=True).review(settings, also_applied)
    return settings


def read_recipe(
    settings: Mapping[str, object], config: PreTrainedConfig, context: int
) -> GenerationRecipe:
    fields: dict[str, Any] = {}
    for key, read in _readers(config.get_text_config().vocab_size).items():
        if key in settings:
            try:
                fields[key] = read(settings[key])
            except (TypeError, ValueError):
                GENERATION.refuse(key, settings[key])
    if fields.get("do_sample") and fields.get("num_beams", 1) > 1:
        raise UnfollowedError(
            f"The model's {GENERATION.file} sets both do_sample and num_beams, and Rushlight "
            "makes no draws among beams."
        )
    temperature = fields.pop("temperature", 1.0)
    return GenerationRecipe(
        context,
        end_tokens=fields.pop("eos_token_id", []),
        temperature=temperature if fields.pop("do_sample", False) else 0.0,
        drawing_temperature=temperature or 1.0,
        prefix=str(getattr(config, "prefix", None) or ""),
        **{"top_k": UNSET_TOP_K, **fields},
    )


def start_token(settings: Mapping[str, object]) -> int:
    token = settings.get("decoder_start_token_id", settings.get("bos_token_id"))
    if not isinstance(token, int) or token < 0:
        GENERATION.refuse("decoder_start_token_id", token)
    return token


def _readers(vocabulary: int) -> dict[str, _Reader[object]]:
    """For each applied key, what gives its value in the recipe."""

    def checked(convert: _Reader[_T], holds: Callable[[_T], bool]) -> _Reader[_T]:
        def read(value: object) -> _T:
            if not holds(converted := convert(value)):
                raise ValueError(value)
            return converted

        return read

    def each(read: _Reader[_T]) -> _Reader[list[_T]]:
        return lambda values: [read(v) for v in (values if isinstance(values, list) else [values])]

    def within_vocabulary(tokens: object) -> list[int]:
        return sorted({token for token in each(int)(tokens) if 0 <= token < vocabulary})

    count, positive = checked(int, lambda n: n >= 0), checked(float, lambda x: x > 0)
    share = checked(float, lambda x: 0 <= x <= 1)
    token = checked(int, lambda n: 0 <= n < vocabulary)
    phrase = checked(lambda tokens: list(map(token, tokens)), bool)
    groups: dict[str, _Reader[object]] = {
        "do_sample remove_invalid_values renormalize_logits": bool,
        "temperature epsilon_cutoff eta_cutoff max_time length_penalty": float,
        "typical_p repetition_penalty encoder_repetition_penalty": positive,
        "min_p top_h": share,
        "min_length no_repeat_ngram_size encoder_no_repeat_ngram_size": int,
        "min_new_tokens max_length max_new_tokens": count,
        "eos_token_id suppress_tokens begin_suppress_tokens": within_vocabulary,
        "top_k": int,
        "num_beams": checked(int, lambda n: n > 0),
        "early_stopping": checked(lambda value: value, lambda x: x in (True, False, "never")),
        "top_p": lambda value: min(max(float(value), _LEAST_SHARE), 1.0),
        "forced_bos_token_id": token,
        "forced_eos_token_id": each(token),
        "bad_words_ids": each(phrase),
        "sequence_bias": lambda pairs: [
            *{tuple(phrase(x)): float(bias) for x, bias in pairs}.items()
        ],
        "exponential_decay_length_penalty": checked(each(float), lambda pair: len(pair) == 2),
        "stop_strings": each(checked(str, bool)),
    }
    return {key: read for keys, read in groups.items() for key in keys_in(keys)}
