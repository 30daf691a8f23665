"""Tokenises sentences, and pools a text encoder's output into one embedding for each."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rushlight.errors import FileError, InputError
from rushlight.format.dtypes import Array
from rushlight.tasks.assets import Asset, import_extra

TOKENIZER = "tokenizer.json"

_ENCODING_FIELDS = {
    "input_ids": "ids",
    "attention_mask": "attention_mask",
    "token_type_ids": "type_ids",
}
TOKEN_INPUTS = tuple(_ENCODING_FIELDS)
POOLING_MODES = ("cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken")


class TruncationWarning(UserWarning):
    """A sentence has more tokens than the model takes."""


@dataclass(frozen=True)
class TextRecipe(Asset):
    NAME = "text.json"

    pad_id: int
    pad_type_id: int = 0
    pad_side: str = "right"
    max_length: int | None = None
    lowercase: bool = False


@dataclass(frozen=True)
class Pooling(Asset):
    """The results of several modes are joined end to end, as sentence-transformers does."""

    NAME = "pooling.json"

    modes: list[str]
    normalize: bool

    def apply(self, states: Array, mask: Array) -> Array:
        """From (batch, length, width) and (batch, length), one row for each sentence."""
        pooled = np.concatenate([_pool(mode, states, mask != 0) for mode in self.modes], axis=1)
        if self.normalize:
            pooled = pooled / np.maximum(np.linalg.norm(pooled, axis=1, keepdims=True), 1e-12)
        return np.asarray(pooled, states.dtype)


def _pool(mode: str, states: Array, mask: Array) -> Array:
    rows, positions = np.arange(len(states)), np.arange(1, mask.shape[1] + 1)
    if mode == "cls":
        return np.asarray(states[rows, mask.argmax(axis=1)])
    if mode == "lasttoken":
        return np.asarray(states[rows, (mask * positions).argmax(axis=1)])
    if mode == "max":
        return np.asarray(np.where(mask[..., None], states, -np.inf).max(axis=1))
    weights = mask * positions if mode == "weightedmean" else mask
    total = weights.sum(axis=1, keepdims=True)
    divisor = np.sqrt(total) if mode == "mean_sqrt_len_tokens" else total
    return np.asarray((states * weights[..., None]).sum(axis=1) / divisor)


def tokenize(
    sentences: Sequence[str],
    recipe: TextRecipe,
    assets: Mapping[str, bytes],
    lengths: tuple[int, int | None] = (1, None),
) -> dict[str, Array]:
    """All of TOKEN_INPUTS, padded to one length that lies within the inclusive `lengths`."""
    tokenizer = load_tokenizer(assets)
    shortest, longest = lengths
    limit = min((bound for bound in (longest, recipe.max_length) if bound), default=None)
    encodings = []
    for number, sentence in enumerate(sentences, 1):
        text = _clean(sentence, number, recipe.lowercase)
        encoding = tokenizer.encode(text)
        if not len(encoding):
            raise InputError(f"Sentence {number} has no tokens. Give it some words.")
        if limit is not None and len(encoding) > limit:
            warnings.warn(
                f"Sentence {number} has {len(encoding)} tokens, and is cut to {limit}, "
                "the most that this model takes.",
                TruncationWarning,
                stacklevel=2,
            )
            tokenizer.enable_truncation(limit)
            encoding = tokenizer.encode(text)
            tokenizer.no_truncation()
        encodings.append(encoding)
    length = max(shortest, *map(len, encodings))
    for encoding in encodings:
        encoding.pad(
            length, direction=recipe.pad_side, pad_id=recipe.pad_id, pad_type_id=recipe.pad_type_id
        )
    return {
        name: np.array([getattr(encoding, field) for encoding in encodings], np.int64)
        for name, field in _ENCODING_FIELDS.items()
    }


def _clean(sentence: str, number: int, lowercase: bool) -> str:
    try:
        sentence.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"Sentence {number} is not valid text. Encode it as UTF-8.") from error
    sentence = sentence.removeprefix("\N{ZERO WIDTH NO-BREAK SPACE}")
    return sentence.lower() if lowercase else sentence


def load_tokenizer(assets: Mapping[str, bytes]) -> Any:
    tokenizers = import_extra("tokenizers", "Reading a sentence")
    try:
        tokenizer = tokenizers.Tokenizer.from_buffer(bytes(assets[TOKENIZER]))
    except (KeyError, ValueError) as error:
        raise FileError(
            f"The file's tokenizer cannot be read ({error}). Upgrade the tokenizers package, or "
            "compile the model again."
        ) from error
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer
