"""Keeps a user's text from becoming a control token, where `tokenizers` does the encoding."""

import json
from functools import cached_property
from typing import Any

from rushlight.errors import InputError
from rushlight.format.dtypes import Array
from rushlight.tasks.assets import import_extra
from rushlight.tasks.tokenizer import Tokenizer

_LEAD = "\U0010fffe\U0010ffff"
"""Two noncharacters. As a token, they stand in for the control token before a stretch of text."""


class Defuser:
    """Encodes again what lies between the rightful control tokens, with a copy that finds none."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._controls = {tokenizer.original.token_to_id(x): x for x in tokenizer.control_tokens()}

    def defused(
        self, text: str, is_plain: Array, rows: list[tuple[int, ...]]
    ) -> list[tuple[int, ...]]:
        """The rows, unless a control token lies in a user's text. New ones have no places."""
        numbering = self._tokenizer.numbering
        marks, text = numbering.split_mark(text) if numbering else ([], text)
        is_plain = is_plain[len(is_plain) - len(text) :]
        encoding = self._tokenizer.untrimmed(text)
        found = zip(encoding.ids, encoding.offsets, strict=True)
        controls = [(token, *span) for token, span in found if token in self._controls]
        rightful = [x for x in controls if not _touches(is_plain, text, *x[1:])]
        if len(rightful) == len(controls):
            return rows
        tokens, done = [], 0
        for token, start, stop in rightful:
            if token != self._unknown or self._controls[token] in text[start:stop]:
                tokens += [*self._encode(text, done, start), token]
                done = stop
        tokens += self._encode(text, done, len(text))
        if numbering:
            tokens = numbering.number([*marks, *map(self._copy.id_to_token, tokens)])
        return [(token, 0, 0, 0, 0) for token in tokens]

    def _encode(self, text: str, start: int, stop: int) -> list[int]:
        lead = _LEAD * bool(start)
        encoding = self._copy.encode(lead + text[start:stop], add_special_tokens=False)
        tokens: list[int] = encoding.ids[bool(start) :]
        reached = (self._controls.keys() & tokens) - {self._unknown}
        if reached or _LEAD in text:
            name = self._controls[min(reached)] if reached else ascii(_LEAD)
            raise InputError(f"The text would become the control token {name}. Leave that out.")
        return tokens

    @cached_property
    def _unknown(self) -> int | None:
        model = json.loads(self._tokenizer.original.model.__getstate__())
        token: int | None = model.get(
            "unk_id", self._copy.token_to_id(model.get("unk_token") or "")
        )
        return token

    @cached_property
    def _copy(self) -> Any:
        tokenizers = import_extra("tokenizers", "Reading a sentence")
        copy = tokenizers.Tokenizer.from_str(self._tokenizer.original.to_str())
        copy.add_special_tokens(list(self._controls.values()))
        copy.add_tokens([tokenizers.AddedToken(_LEAD, normalized=False)])
        copy.encode_special_tokens = True
        return copy


def _touches(is_plain: Array, text: str, start: int, stop: int) -> bool:
    """The spaces that a token has stripped do not count."""
    found = text[start:stop]
    start += len(found) - len(found.lstrip())
    return bool(is_plain[start : start + len(found.strip())].any())
