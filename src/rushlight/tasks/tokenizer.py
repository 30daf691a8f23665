"""A file's tokenizer, with the settings that transformers keeps outside tokenizer.json."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rushlight.errors import FileError, InputError
from rushlight.tasks.assets import Asset, import_extra

TOKENIZER = "tokenizer.json"


@dataclass(frozen=True)
class TokenizerSettings(Asset):
    NAME = "tokenizer-settings.json"

    splits_special_tokens: bool = False
    """Whether a special token's name in a text is plain text."""
    shows_special_tokens: bool = False
    cleans_spaces: bool = False
    """Whether decoded text loses the space before punctuation."""
    reserved: Sequence[str] = ()
    """Markers that the original treats in Python code of its own."""


class Tokens(NamedTuple):
    ids: list[int]
    types: list[int]


class Tokenizer:
    def __init__(self, assets: Mapping[str, bytes], lowercase: bool = False) -> None:
        tokenizers = import_extra("tokenizers", "Reading a sentence")
        try:
            core = tokenizers.Tokenizer.from_buffer(bytes(assets[TOKENIZER]))
        except (KeyError, ValueError) as error:
            raise FileError(
                f"The file's tokenizer cannot be read ({error}). Upgrade the tokenizers package, "
                "or compile the model again."
            ) from error
        self.settings = TokenizerSettings.find(assets) or TokenizerSettings()
        core.no_padding()
        core.no_truncation()
        core.encode_special_tokens = self.settings.splits_special_tokens
        if lowercase:
            rest = [] if core.normalizer is None else [core.normalizer]
            steps = [tokenizers.normalizers.Lowercase(), *rest]
            core.normalizer = tokenizers.normalizers.Sequence(steps)
        self._core = core

    def encode(self, *texts: str, adds_special_tokens: bool = True) -> Tokens:
        """One text, or a pair."""
        for text in texts:
            self._require_encodable(text)
        encoding = self._core.encode(*texts, add_special_tokens=adds_special_tokens)
        return Tokens(encoding.ids, encoding.type_ids)

    def encode_within(
        self, limit: int, side: str, *texts: str, adds_special_tokens: bool
    ) -> Tokens:
        """Cuts tokens from one side of the longer text, and keeps the special ones."""
        if adds_special_tokens and limit <= self._core.num_special_tokens_to_add(len(texts) > 1):
            raise InputError(
                f"A length of {limit} tokens leaves no room for text. Compile for a longer one."
            )
        self._core.enable_truncation(limit, direction=side)
        try:
            return self.encode(*texts, adds_special_tokens=adds_special_tokens)
        finally:
            self._core.no_truncation()

    def decode(self, tokens: Sequence[int], shows_special_tokens: bool = False) -> str:
        shows = shows_special_tokens or self.settings.shows_special_tokens
        return str(self._core.decode(tokens, skip_special_tokens=not shows))

    def token_named(self, text: str) -> int | None:
        self._require_encodable(text)
        token: int | None = self._core.token_to_id(text)
        return token

    def _require_encodable(self, text: str) -> None:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InputError(f"{text[:40]!r} is not valid text. Encode it as UTF-8.") from error
        for marker in self.settings.reserved:
            if marker in text:
                raise InputError(
                    f"This model's tokenizer gives {marker} a meaning that Rushlight does not "
                    "reproduce. Leave it out, or give token ids."
                )
