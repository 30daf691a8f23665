"""Turns sentences, or pairs of them, into a text model's inputs."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Literal

import numpy as np

from rushlight.errors import InputError
from rushlight.format.dtypes import Array
from rushlight.tasks.assets import Asset
from rushlight.tasks.binding.predictions import PLACE
from rushlight.tasks.binding.predictions import TruncationWarning as TruncationWarning
from rushlight.tasks.chat import ChatTemplate, Message
from rushlight.tasks.options import OptionError, UnfitError
from rushlight.tasks.tokenizer import Tokenizer, Tokens

TOKEN_INPUTS = ("input_ids", "attention_mask", "token_type_ids")

_BYTE_ORDER_MARK = "\N{ZERO WIDTH NO-BREAK SPACE}"
_ROLES_BY_COUNT = {1: ("user",), 2: ("query", "document")}
_UNLIKE_TEXTS = ("0", "1 2 3 4")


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
        self._recipe, self.tokenizer = recipe, Tokenizer(assets, recipe.lowercase)
        self._template = ChatTemplate.find(assets) if recipe.message_format else None
        self._longest = longest
        self.limit = min(filter(None, (longest, recipe.max_length)), default=None)

    def encode(
        self,
        sentences: Sequence[str],
        query: str | None = None,
        remedy: Callable[[Tokens], str | None] = lambda row: None,
    ) -> list[Tokens]:
        """A row that is too long is cut with a warning, or refused if it has a remedy."""
        if query is None and self._recipe.needs_pairs:
            raise OptionError(
                "This model scores a pair of texts. Give exactly two, or give the first with "
                "--query to pair it with each input."
            )
        first = [] if query is None else [query]
        groups = [[text.removeprefix(_BYTE_ORDER_MARK) for text in (*first, x)] for x in sentences]
        names = [sentence_name(place, is_pair=bool(first)) for place in range(len(groups))]
        rows, too_long = list(map(self._tokens, groups)), []
        for place, row in enumerate(rows):
            if not (count := len(row.ids)):
                raise InputError(f"{names[place]} has no tokens. Give it some words.")
            if (advice := remedy(row)) and count > (self._longest or count):
                raise UnfitError(
                    f"{names[place]} has {count} tokens, and this model takes at most "
                    f"{self._longest}. {advice}"
                )
            if not advice and count > (self.limit or count):
                too_long.append(place)
        for place in too_long:  # only now, since the others are given again after an error
            self.warn_of_cut(names[place], len(rows[place].ids))
            rows[place] = self._cut(groups[place])
        return rows

    def warn_of_cut(self, name: str, count: int, advice: str = "") -> None:
        warnings.warn(
            f"{name} has {count} tokens, and is cut to {self.limit}, the most that this model "
            f"takes.{advice}",
            TruncationWarning,
            stacklevel=2,
        )

    def _cut(self, texts: list[str]) -> Tokens:
        row = self._tokens(texts, self.limit)
        if self._template and self._recipe.keeps_template_end:
            end = self._template_end(len(texts))[-len(row.ids) :]
            row.ids[len(row.ids) - len(end) :] = end
        return row

    def _tokens(self, texts: list[str], limit: int | None = None) -> Tokens:
        recipe, is_plain = self._recipe, self._template is None
        if self._template:
            texts = [self._template.render(self._messages(texts), recipe.template_variables)]
        else:
            texts = [recipe.prompt + texts[0], *texts[1:]]
        if limit is None:
            return self.tokenizer.encode(*texts, adds_special_tokens=is_plain)
        side = recipe.truncation_side
        return self.tokenizer.encode_within(limit, side, *texts, adds_special_tokens=is_plain)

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


def sentence_name(place: int, is_pair: bool = False) -> str:
    """By its number among all of the caller's inputs."""
    return f"{'Pair' if is_pair else 'Sentence'} {PLACE.get() + place + 1}"


def pad(rows: Sequence[Tokens], recipe: TextRecipe, shortest: int = 1) -> dict[str, Array]:
    """All of TOKEN_INPUTS, at the length of the longest row or else `shortest`."""
    shape = len(rows), max(shortest, *(len(row.ids) for row in rows))
    fills = recipe.pad_id or 0, 0, recipe.pad_type_id
    ids, mask, types = (np.full(shape, fill, np.int64) for fill in fills)
    for number, row in enumerate(rows):
        count = len(row.ids)
        place = number, slice(count) if recipe.pad_side == "right" else slice(-count, None)
        ids[place], mask[place] = row.ids, 1
        types[place] = row.types if recipe.has_token_types else 0
    return dict(zip(TOKEN_INPUTS, (ids, mask, types), strict=True))
