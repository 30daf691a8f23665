"""Answers the core's questions about text with `tokenizers`, where a file has no tables."""

import json
from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.tasks.chat import ChatTemplate, Message
from rushlight.tasks.tokenizer import Tokenizer


class HostedText:
    """Each public method is a question of core/c/tasks/text/hosted.c."""

    def __init__(self, assets: Mapping[str, bytes]) -> None:
        self._assets = assets

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        text = json.loads(bytes(self._assets.get("text.json", b"{}")))
        return Tokenizer(self._assets, text.get("lowercase", False))

    def describe_tokenizer(self) -> dict[str, object]:
        single, pair = (self._tokenizer.layout(count) for count in (1, 2))
        cleans_spaces = self._tokenizer.settings.cleans_spaces
        return {"single": single, "pair": pair, "cleans_spaces": cleans_spaces}

    def encode(self, text: str, plain_edges: list[int]) -> Array:
        byte_at = [0, *accumulate(len(character.encode()) for character in text)]
        rows = [
            (token, origin.word, byte_at[origin.start], byte_at[origin.end])
            for token, origin in self._tokenizer.bare(text)
        ]
        return np.array(rows, np.int32).reshape(-1, 4)

    def decode(self, tokens: list[int], shows_special_tokens: bool) -> str:
        return self._tokenizer.decode(tokens, shows_special_tokens)

    def token_name(self, tokens: list[int], _: bool) -> str:
        return self._tokenizer.name_of(*tokens)

    def token_named(self, name: str) -> int | None:
        return self._tokenizer.token_named(name)

    def render(self, messages: list[Message]) -> str:
        template = ChatTemplate.find(self._assets)
        assert template is not None
        return template.ask(messages)
