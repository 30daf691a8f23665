"""The texts on which a task is checked, and what the eager model makes of them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rushlight.compiler.frontend.huggingface.padding import try_model
from rushlight.compiler.frontend.huggingface.plan import Subject
from rushlight.compiler.frontend.huggingface.settings import UnfollowedError
from rushlight.compiler.frontend.huggingface.text import position_limit
from rushlight.tasks.text import TOKEN_INPUTS, TextRecipe
from rushlight.tasks.texts.base import tokenize

QUESTION = "Who?"
PASSAGE = "Zoë Kowalczyk's café in 東京 opens at 7:30, and the bread is still warm!"


def tokenizer_of(subject: Subject) -> Any:
    """A model that has a recipe for text has one."""
    return subject.checkpoint.tokenizer


def fitting(subject: Subject, text: str, other: str | None = None) -> str:
    """As many of its first words as the model has room for, beside the other text."""
    tokenizer, words = tokenizer_of(subject), text.split()
    limit = position_limit(subject.checkpoint, subject.module)
    while limit and words[1:] and len(tokenizer(" ".join(words), other)["input_ids"]) > limit:
        words.pop()
    return " ".join(words)


def stored_tokens(subject: Subject, text: str, query: str | None = None) -> Mapping[str, Any]:
    """With sentence-transformers' prompt and template, whose parts were checked when stored."""
    recipe = TextRecipe.find(subject.assets)
    assert recipe
    limits = recipe.max_length, position_limit(subject.checkpoint, subject.module)
    recipe = replace(recipe, max_length=min(filter(None, limits), default=None))
    (tokens,) = tokenize({**subject.assets, **recipe.as_assets()}, [text], query)
    ids, types = tokens.astype(np.int64).T
    return dict(
        zip(TOKEN_INPUTS, (ids, np.ones_like(ids), types * recipe.has_token_types), strict=True)
    )


def run_eagerly(subject: Subject, tokens: Mapping[str, Any]) -> dict[str, Tensor]:
    """On one row."""
    inputs = {name: torch.tensor(tokens[name])[None] for name in subject.inputs if name in tokens}
    if (outputs := try_model(subject.module, inputs)) is None:
        raise UnfollowedError(f"{type(subject.module).__name__} fails on a sentence.")
    return outputs
