"""Example inputs, the tokenizer and pooling for models of text."""

import inspect
import warnings
from typing import Any

import torch
import transformers

from rushlight.compiler.axes import DynamicAxis
from rushlight.compiler.frontend.huggingface.checkpoint import Checkpoint, Defaults
from rushlight.tasks.text import (
    POOLING_MODES,
    TOKEN_INPUTS,
    TOKENIZER,
    Pooling,
    TextRecipe,
    tokenize,
)

SENTENCES = (
    "A small light burns.",
    "Zoë's café opens at 7:30, and the bread is still warm!",
    "  東京 naïve\tUPPER case\n",
)
_EXAMPLE_LENGTH = 11
_NO_REAL_LIMIT = 1_000_000
_POOLING_SWITCHES = {
    "cls": "cls_token",
    "max": "max_tokens",
    "mean": "mean_tokens",
    "weightedmean": "weightedmean_tokens",
}


def text_defaults(checkpoint: Checkpoint, model: Any) -> Defaults:
    tokenizer = find_tokenizer(checkpoint)
    parameters = inspect.signature(model.forward).parameters
    wanted = {"input_ids", "attention_mask", *getattr(tokenizer, "model_input_names", ())}
    example = _example(model, tokenizer)
    dynamic = (
        DynamicAxis("batch", 1, None),
        DynamicAxis("length", 1, position_limit(model, tokenizer)),
    )
    return Defaults(
        {name: example[name] for name in TOKEN_INPUTS if name in wanted and name in parameters},
        {} if tokenizer is None else _assets(checkpoint, model, tokenizer),
        prepared=TOKEN_INPUTS,
        dynamic=dynamic,
    )


def find_tokenizer(checkpoint: Checkpoint) -> Any:
    """None if the checkpoint has none."""
    found = checkpoint.find(TOKENIZER, "tokenizer_config.json", "vocab.txt", "vocab.json")
    return found and checkpoint.load(transformers.AutoTokenizer, "tokenizer")


def _example(model: Any, tokenizer: Any) -> dict[str, Any]:
    """Two rows, the first of them padded, so that the mask is traced and checked."""
    if tokenizer is None:
        rows = torch.arange(2 * _EXAMPLE_LENGTH).view(2, -1) + 3
        ids = rows % model.config.get_text_config().vocab_size
        mask = torch.ones_like(ids)
        mask[0, _EXAMPLE_LENGTH // 2 :] = 0
    else:
        short, long = (torch.tensor(tokenizer(text)["input_ids"]) for text in SENTENCES[:2])
        pad = torch.nn.utils.rnn.pad_sequence
        ids = pad([short, long], batch_first=True, padding_value=tokenizer.pad_token_id or 0)
        mask = pad([torch.ones_like(short), torch.ones_like(long)], batch_first=True)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": torch.zeros_like(ids)}


def position_limit(model: Any, tokenizer: Any) -> int | None:
    """The most tokens that the model has positions for."""
    positions = getattr(model.config.get_text_config(), "max_position_embeddings", None)
    if not positions or positions < 0:
        return _tokenizer_limit(tokenizer)
    words = model.get_input_embeddings()
    for table in model.modules():
        is_positions = isinstance(table, torch.nn.Embedding) and table.num_embeddings == positions
        if is_positions and table is not words and table.padding_idx is not None:
            return int(positions - table.padding_idx - 1)  # they count from after the padding
    return int(positions)


def _tokenizer_limit(tokenizer: Any) -> int | None:
    limit = getattr(tokenizer, "model_max_length", _NO_REAL_LIMIT)
    return int(limit) if limit < _NO_REAL_LIMIT else None


def tokenizer_assets(tokenizer: Any) -> dict[str, bytes]:
    """Nothing, with a warning, unless the stored tokenizer gives the same tokens."""
    backend = getattr(tokenizer, "backend_tokenizer", None)
    assets = {TOKENIZER: backend.to_str().encode()} if backend else {}
    recipe = TextRecipe(pad_id=0)
    if not assets or any(
        tokenize([text], recipe, assets)["input_ids"][0].tolist() != tokenizer(text)["input_ids"]
        for text in SENTENCES
    ):
        warnings.warn(
            f"The tokenizers package alone does not reproduce {type(tokenizer).__name__}. "
            "The file will take arrays, and not sentences.",
            stacklevel=2,
        )
        return {}
    return assets


def _assets(checkpoint: Checkpoint, model: Any, tokenizer: Any) -> dict[str, bytes]:
    if not (assets := tokenizer_assets(tokenizer)):
        return {}
    settings = checkpoint.read_json("sentence_bert_config.json") or {}
    recipe = TextRecipe(
        tokenizer.pad_token_id or 0,
        tokenizer.pad_token_type_id,
        tokenizer.padding_side,
        max_length=settings.get("max_seq_length") or _tokenizer_limit(tokenizer),
        lowercase=bool(settings.get("do_lower_case")),
    )
    if model.base_model is model and not model.can_generate() and (pooling := _pooling(checkpoint)):
        assets |= pooling.as_assets()
    return assets | recipe.as_assets()


def _pooling(checkpoint: Checkpoint) -> Pooling | None:
    """What the sentence-transformers configuration asks for, or without one the plain mean."""
    stages = checkpoint.read_json("modules.json")
    if stages is None:
        return Pooling(["mean"], normalize=False)
    kinds = [stage["type"].rpartition(".")[2] for stage in stages]
    general = checkpoint.read_json("config_sentence_transformers.json") or {}
    is_plain = kinds[:2] == ["Transformer", "Pooling"] and kinds[2:] in ([], ["Normalize"])
    if is_plain and not general.get("default_prompt_name"):
        modes = _pooling_modes(checkpoint.read_json(f"{stages[1]['path']}/config.json") or {})
        if modes and set(modes) <= set(POOLING_MODES):
            return Pooling(modes, normalize="Normalize" in kinds)
    warnings.warn(
        f"Rushlight does not reproduce this sentence-transformers pipeline ({', '.join(kinds)}). "
        "A sentence will give the states of its tokens, and not an embedding.",
        stacklevel=2,
    )
    return None


def _pooling_modes(config: dict[str, Any]) -> list[str]:
    if named := config.get("pooling_mode"):
        return [named] if isinstance(named, str) else list(named)
    return [m for m in POOLING_MODES if config.get(f"pooling_mode_{_POOLING_SWITCHES.get(m, m)}")]
