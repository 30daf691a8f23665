"""Turns sentences, or pairs of them, into a text model's inputs."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Literal

import numpy as np

from rushlight.errors import InputError
from rushlight.format.dtypes import Array
from rushlight.tasks.assets import Asset
from rushlight.tasks.chat import ChatTemplate, Message
from rushlight.tasks.tokenizer import Tokenizer, Tokens

TOKEN_INPUTS = ("input_ids", "attention_mask", "token_type_ids")

_ROLES_BY_COUNT = {1: ("user",), 2: ("query", "document")}
_UNLIKE_TEXTS = ("0", "1 2 3 4")


class TruncationWarning(UserWarning):
    """A sentence has more tokens than the model takes."""


@dataclass(frozen=True)
class TextRecipe(Asset):
    NAME = "text.json"
    VERSION = 2

    pad_id: int | None
    """None if any padding would change the model's answer."""
    pad_type_id: int = 0
    pad_side: str = "right"
    max_length: int | None = None
    lowercase: bool = False
    truncation_side: str = "right"
    has_token_types: bool = True
    needs_pairs: bool = False
    prompt: str = ""
    """Goes before each text, or is the system message."""
    message_format: Literal["flat", "structured"] | None = None
    """If given, texts go through the chat template: as strings, or as lists of typed parts."""
    template_variables: Mapping[str, object] = field(default_factory=dict)
    keeps_template_end: bool = True
    """Whether a text that is cut short still ends as the template does."""


class SentenceEncoder:
    def __init__(
        self, recipe: TextRecipe, assets: Mapping[str, bytes], longest: int | None
    ) -> None:
        self._recipe, self._tokenizer = recipe, Tokenizer(assets, recipe.lowercase)
        self._template = ChatTemplate.find(assets) if recipe.message_format else None
        self._limit = min(filter(None, (longest, recipe.max_length)), default=None)

    def encode(self, sentences: Sequence[str], query: str | None = None) -> list[Tokens]:
        if query is None and self._recipe.needs_pairs:
            raise InputError(
                "This model scores a pair of texts. Give exactly two, or give the first with "
                "--query to pair it with each input."
            )
        first = [] if query is None else [query]
        return [self._row([*first, text], number) for number, text in enumerate(sentences, 1)]

    def _row(self, texts: list[str], number: int) -> Tokens:
        texts = [text.removeprefix("\N{ZERO WIDTH NO-BREAK SPACE}") for text in texts]
        row, limit = self._tokens(texts), self._limit
        if not row.ids:
            raise InputError(f"Sentence {number} has no tokens. Give it some words.")
        if limit is not None and len(row.ids) > limit:
            warnings.warn(
                f"{'Pair' if len(texts) > 1 else 'Sentence'} {number} has {len(row.ids)} tokens, "
                f"and is cut to {limit}, the most that this model takes.",
                TruncationWarning,
                stacklevel=2,
            )
            row = self._tokens(texts, limit)
            if self._template and self._recipe.keeps_template_end:
                end = self._template_end(len(texts))[-limit:]
                row.ids[limit - len(end) :] = end
        return row if self._recipe.has_token_types else Tokens(row.ids, [0] * len(row.ids))

    def _tokens(self, texts: list[str], limit: int | None = None) -> Tokens:
        recipe, is_plain = self._recipe, self._template is None
        if self._template:
            texts = [self._template.render(self._messages(texts), recipe.template_variables)]
        else:
            texts = [recipe.prompt + texts[0], *texts[1:]]
        if limit is None:
            return self._tokenizer.encode(*texts, adds_special_tokens=is_plain)
        side = recipe.truncation_side
        return self._tokenizer.encode_within(limit, side, *texts, adds_special_tokens=is_plain)

    def _messages(self, texts: list[str]) -> list[Message]:
        prompt, is_flat = self._recipe.prompt, self._recipe.message_format == "flat"
        turns = [("system", prompt)] if prompt else []
        turns += zip(_ROLES_BY_COUNT[len(texts)], texts, strict=True)
        return [
            {"role": role, "content": text if is_flat else [{"type": "text", "text": text}]}
            for role, text in turns
        ]

    def _template_end(self, count: int) -> list[int]:
        """The last tokens, as far as they do not depend on the text."""
        one, other = (self._tokens([text] * count).ids[::-1] for text in _UNLIKE_TEXTS)
        shared = [a for a, _ in takewhile(lambda p: p[0] == p[1], zip(one, other, strict=False))]
        return shared[::-1] if len(shared) < min(len(one), len(other)) else []


def pad(rows: Sequence[Tokens], recipe: TextRecipe, shortest: int = 1) -> dict[str, Array]:
    """All of TOKEN_INPUTS, at the length of the longest row or else `shortest`."""
    shape = len(rows), max(shortest, *(len(row.ids) for row in rows))
    fills = recipe.pad_id or 0, 0, recipe.pad_type_id
    ids, mask, types = (np.full(shape, fill, np.int64) for fill in fills)
    for number, row in enumerate(rows):
        count = len(row.ids)
        place = number, slice(count) if recipe.pad_side == "right" else slice(-count, None)
        ids[place], mask[place], types[place] = row.ids, 1, row.types
    return dict(zip(TOKEN_INPUTS, (ids, mask, types), strict=True))
