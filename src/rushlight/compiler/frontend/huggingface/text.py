"""Example inputs, and what turns sentences into inputs, for models of text."""

import inspect

import torch
from torch import Tensor
from transformers import PreTrainedModel

from rushlight.compiler.axes import DynamicAxis
from rushlight.compiler.frontend.huggingface.checkpoint import Checkpoint, Defaults
from rushlight.compiler.frontend.huggingface.padding import pad, try_model, with_harmless_padding
from rushlight.compiler.frontend.huggingface.sentence_folder import SentenceFolder
from rushlight.compiler.frontend.huggingface.settings import UnfollowedError, refusing
from rushlight.compiler.frontend.huggingface.tokenizing import SENTENCES
from rushlight.tasks.pooling import Pooling
from rushlight.tasks.refusals import NoMedia
from rushlight.tasks.text import TOKEN_INPUTS, TextRecipe

_EXAMPLE_LENGTH = 11
_NO_REAL_LIMIT = 1_000_000


def text_defaults(
    checkpoint: Checkpoint, model: PreTrainedModel, folder: SentenceFolder
) -> Defaults:
    tokenizer = checkpoint.tokenizer
    parameters = inspect.signature(model.forward).parameters
    wanted = {"input_ids", "attention_mask", *getattr(tokenizer, "model_input_names", ())}
    names = [name for name in TOKEN_INPUTS if name in wanted and name in parameters]
    limit = position_limit(checkpoint, model)
    rows = _example_rows(checkpoint, model, limit)
    recipe = with_harmless_padding(_plain_recipe(checkpoint, names, limit), model, names, rows)

    def run(rows: list[list[int]]) -> tuple[dict[str, Tensor], dict[str, Tensor] | None]:
        padded = pad(rows, TextRecipe(recipe.pad_id))
        inputs = {name: padded[name] for name in names}
        return inputs, try_model(model, inputs)

    batch: DynamicAxis | int = DynamicAxis("batch", 1, None)
    example, outputs = run(rows)
    if outputs is None and (single := run(rows[1:]))[1]:  # a classifier with no padding id
        batch, (example, outputs) = 1, single
    has_states = outputs is None or "last_hidden_state" in outputs
    try:
        assets = {} if tokenizer is None else folder.text_assets(recipe, tokenizer)
        if folder.embeds and not has_states:
            name = type(model).__name__
            raise UnfollowedError(f"{name} gives no states for its modules to pool.")
    except UnfollowedError as error:
        assets = refusing(NoMedia, error)
    is_encoder = model.base_model is model and not model.can_generate() and has_states
    if is_encoder and TextRecipe.NAME in assets and not folder.has_modules:
        assets |= Pooling(["mean"], normalize=False).as_assets()
    length = DynamicAxis("length", 1, limit)
    return Defaults(example, assets, prepared=TOKEN_INPUTS, dynamic=(batch, length))


def _plain_recipe(checkpoint: Checkpoint, names: list[str], positions: int | None) -> TextRecipe:
    if (tokenizer := checkpoint.tokenizer) is None:
        return TextRecipe(None)
    longest = _tokenizer_limit(checkpoint)
    return TextRecipe(
        tokenizer.pad_token_id,
        tokenizer.pad_token_type_id,
        tokenizer.padding_side,
        max_length=longest and min(longest, positions or longest),
        truncation_side=tokenizer.truncation_side,
        has_token_types="token_type_ids" in names,
    )


def _example_rows(
    checkpoint: Checkpoint, model: PreTrainedModel, limit: int | None
) -> list[list[int]]:
    """A short one and a long one, so that the mask is traced and checked."""
    if (tokenizer := checkpoint.tokenizer) is None:
        vocabulary = model.config.get_text_config().vocab_size
        ids = [(3 + number) % vocabulary for number in range(2 * _EXAMPLE_LENGTH)]
        rows = [ids[: _EXAMPLE_LENGTH // 2], ids[_EXAMPLE_LENGTH:]]
    else:
        rows = [tokenizer(text)["input_ids"] for text in SENTENCES[:2]]
    if limit is not None:  # each keeps its last token, which some classifiers look for
        lengths = max(limit // 2, 1), limit
        rows = [row[:-1][: most - 1] + row[-1:] for row, most in zip(rows, lengths, strict=True)]
    return rows


def position_limit(checkpoint: Checkpoint, model: PreTrainedModel) -> int | None:
    """The most tokens that the model has positions for."""
    positions = getattr(model.config.get_text_config(), "max_position_embeddings", None)
    if not positions or positions < 0:
        return _tokenizer_limit(checkpoint)
    words = model.get_input_embeddings()
    for table in model.modules():
        is_positions = isinstance(table, torch.nn.Embedding) and table.num_embeddings == positions
        if is_positions and table is not words and table.padding_idx is not None:
            return int(positions - table.padding_idx - 1)  # they count from after the padding
    return int(positions)


def hard_limit(checkpoint: Checkpoint, model: PreTrainedModel) -> int | None:
    """None for relative positions, which go on past the length that the tokenizer advises."""
    positions = getattr(model.config.get_text_config(), "max_position_embeddings", None)
    return position_limit(checkpoint, model) if (positions or 0) > 0 else None


def _tokenizer_limit(checkpoint: Checkpoint) -> int | None:
    limit = getattr(checkpoint.tokenizer, "model_max_length", _NO_REAL_LIMIT)
    return int(limit) if limit < _NO_REAL_LIMIT else None
