"""Answers the core's questions about text with `tokenizers`, where a file has no tables."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.tasks.chat import ChatTemplate, Message
from rushlight.tasks.defusing import Defuser
from rushlight.tasks.own_text import MessageGuard
from rushlight.tasks.text import TextRecipe
from rushlight.tasks.tokenizer import ROW_FIELDS, Tokenizer


class HostedText:
    """Each public method is a question of core/c/tasks/text/hosted.c."""

    def __init__(self, assets: Mapping[str, bytes]) -> None:
        self._assets = assets

    @cached_property
    def tokenizer(self) -> Tokenizer:
        text = json.loads(bytes(self._assets.get("text.json", b"{}")))
        tokenizer = Tokenizer(self._assets, text.get("lowercase", False))
        template = ChatTemplate.find(self._assets)
        if template and template.controls is None:
            named = [name for name in template.control_tokens if name.strip()]
            tokenizer.settings = replace(tokenizer.settings, controls=named)
        return tokenizer

    @cached_property
    def _guard(self) -> MessageGuard:
        template = ChatTemplate.find(self._assets)
        if template is None:
            raise ChatTemplate.damaged("it is missing")
        if template.controls is None:
            template = replace(template, controls=self.tokenizer.control_tokens())
        return MessageGuard(template)

    @cached_property
    def _defuser(self) -> Defuser:
        return Defuser(self.tokenizer)

    def describe_tokenizer(self) -> dict[str, object]:
        return {
            "single": self.tokenizer.layout(1),
            "pair": self.tokenizer.layout(2),
            "settings": self.tokenizer.settings.flags(),
            "count": self.tokenizer.count_names(),
        }

    def encode(self, text: str, plain_edges: Sequence[int] = ()) -> Array:
        byte_at = np.array([0, *accumulate(len(character.encode()) for character in text)])
        rows = self.tokenizer.rows(text)
        if plain_edges:
            is_plain = np.zeros(len(text), bool)
            for start, stop in np.searchsorted(byte_at, plain_edges).reshape(-1, 2):
                is_plain[start:stop] = True
            rows = self._defuser.defused(text, is_plain, rows)
        table = np.array(rows, np.int32).reshape(-1, len(ROW_FIELDS))
        places = table[:, ROW_FIELDS.index("start") :]
        places[:] = byte_at[places]
        return table

    def decode(self, tokens: Sequence[int], shows_special_tokens: bool) -> str:
        return self.tokenizer.text_of([x for x in tokens if x >= 0], shows_special_tokens)

    def join(self, *names: str) -> str:
        return self.tokenizer.join(list(names))

    def token_bytes(self, token: int) -> bytes:
        return self.tokenizer.bytes_of(token) if token >= 0 else b""

    def token_name(self, token: int) -> str:
        return self.tokenizer.name_of(token) if token >= 0 else ""

    def token_named(self, name: str) -> int | None:
        return self.tokenizer.token_named(name)

    def render(self, messages: list[Message]) -> dict[str, object]:
        return self._guard.ask(messages)._asdict()

    def render_texts(self, *texts: str) -> str:
        recipe, template = TextRecipe.find(self._assets), ChatTemplate.find(self._assets)
        if recipe is None or template is None:
            raise ChatTemplate.damaged("it is missing")
        return recipe.render(template, texts)
