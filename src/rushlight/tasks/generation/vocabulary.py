"""From a prompt to tokens, and from tokens to text."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from rushlight.errors import InputError
from rushlight.format.sizes import evaluate
from rushlight.runtime.model import Model
from rushlight.tasks.chat import ChatTemplate, Message
from rushlight.tasks.generation.pieces import UNFINISHED
from rushlight.tasks.generation.recipe import DECODE, GenerationRecipe
from rushlight.tasks.options import is_whole_number
from rushlight.tasks.refusals import NoChat, NoText
from rushlight.tasks.tokenizer import TOKENIZER, Tokenizer

Prompt: TypeAlias = str | Sequence[Message] | Sequence[int]


class Vocabulary:
    def __init__(self, model: Model) -> None:
        assets = model.program.assets
        decode = next(method for method in model.program.methods if method.name == DECODE)
        self._size = evaluate(decode.signature.outputs[0].shape[-1], {})
        recipe = GenerationRecipe.find(assets)
        self._prompt_size = (recipe and recipe.source_vocabulary) or self._size
        self._tokenizer = Tokenizer(assets) if TOKENIZER in assets else None
        self._template = ChatTemplate.find(assets)
        self._no_text = NoText.find(assets)
        self._no_chat = NoChat.find(assets) or self._no_text
        self.cleans_spaces = self._tokenizer is not None and self._tokenizer.settings.cleans_spaces

    def encode(self, prompt: Prompt, raw: bool, prefix: str) -> tuple[list[int], bool]:
        """The tokens, and whether they ask for a reply, as against a continuation."""
        if isinstance(prompt, str):
            if raw or not (self._template or self._no_chat):
                return self._tokenize(prefix + prompt, add_special_tokens=True), False
            prompt = [{"role": "user", "content": prompt}]
        items: Any = prompt.tolist() if isinstance(prompt, np.ndarray) else prompt
        if isinstance(items, list | tuple) and all(map(is_whole_number, items)):
            return [_checked(token, self._prompt_size) for token in items], False
        if isinstance(items, list | tuple) and all(map(_is_message, items)):
            tokens = self._tokenize(self._render(items, raw), add_special_tokens=False)
            return tokens, items[-1]["role"] != "assistant"
        raise InputError(
            "A prompt must be a string, a list of token ids, or a list of messages such as "
            '{"role": "user", "content": "Hello"}.'
        )

    def decode(self, tokens: list[int]) -> str:
        """Special tokens have no text, unless the model's replies are parsed by them."""
        return "" if self._tokenizer is None else self._tokenizer.decode(tokens)

    def ends_in(self, strings: Sequence[str], tokens: list[int]) -> bool:
        """Whether the last token completes one of the strings."""
        for string in strings:
            tail = tokens[-len(string.encode()) - 1 :]
            decode = self.require_tokenizer().decode
            before, text = (decode(part, shows_special_tokens=True) for part in (tail[:-1], tail))
            old = len(before.rstrip(UNFINISHED))
            if string in text[max(old - len(string) + 1, 0) :]:
                return True
        return False

    def checked(self, token: int) -> int:
        return _checked(token, self._size)

    def special_token(self, text: str) -> int | None:
        token = self.require_tokenizer().token_named(text)
        return token if token is not None and not self.decode([token]) else None

    def _render(self, messages: Sequence[Message], raw: bool) -> str:
        if self._no_chat:
            raise InputError(str(self._no_chat))
        if self._template is None:
            raise InputError(
                "This model has no chat template, so it takes no messages. "
                "Give it text to continue."
            )
        if raw:
            raise InputError("Messages need the chat template, which `raw` skips. Give it text.")
        return self._template.ask(messages)

    def _tokenize(self, text: str, add_special_tokens: bool) -> list[int]:
        tokens = self.require_tokenizer().encode(text, adds_special_tokens=add_special_tokens)
        return [_checked(token, self._prompt_size) for token in tokens.ids]

    def require_tokenizer(self) -> Tokenizer:
        if self._no_text:
            raise InputError(str(self._no_text))
        if self._tokenizer is None:
            raise InputError(
                "This file has no tokenizer, so it takes token ids and no text. "
                "Save a tokenizer beside the model, and compile it again."
            )
        return self._tokenizer


_vocabularies: WeakKeyDictionary[Model, Vocabulary] = WeakKeyDictionary()


def vocabulary_of(model: Model) -> Vocabulary:
    """Reading a tokenizer takes as long as dozens of tokens, so it is done once."""
    if model not in _vocabularies:
        _vocabularies[model] = Vocabulary(model)
    return _vocabularies[model]


def _checked(token: int, size: int) -> int:
    if not 0 <= token < size:
        raise InputError(f"There is no token {token}. This model's are 0 to {size - 1}.")
    return int(token)


def _is_message(item: object) -> bool:
    if not (isinstance(item, Mapping) and isinstance(item.get("role"), str)):
        return False
    return isinstance(item.get("content"), str | list) or "tool_calls" in item
