"""A file's tokenizer, with the settings that transformers keeps outside tokenizer.json."""

import threading
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rushlight.errors import FileError, InputError
from rushlight.tasks.assets import Asset, import_extra

TOKENIZER = "tokenizer.json"

_LOOSE_SPACES = (" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're")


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


@dataclass(frozen=True)
class Numbering(Asset):
    """For a model whose ids are not its tokenizer's, which then only cuts text into pieces."""

    NAME = "tokenizer-numbering.json"

    ids: Mapping[str, int]
    unknown: int
    output_names: Sequence[str]
    """Of the tokens that the model makes, by their ids."""
    special: Collection[int]
    first_mark: Sequence[str] = ()
    """What opens and what closes a mark that is one token, if it begins a text."""

    def split_mark(self, text: str) -> tuple[list[str], str]:
        if self.first_mark and text.startswith(self.first_mark[0]):
            start, end, rest = text.partition(self.first_mark[1])
            if end:
                return [start + end], rest
        return [], text

    def number(self, names: Sequence[str]) -> list[int]:
        return [self.ids.get(name, self.unknown) for name in names]

    def name(self, tokens: Sequence[int], shows_special_tokens: bool) -> list[str]:
        shown = (token for token in tokens if shows_special_tokens or token not in self.special)
        return [self.output_names[token] for token in shown if token < len(self.output_names)]


class Tokens(NamedTuple):
    ids: list[int]
    types: list[int]


class Origin(NamedTuple):
    """The characters that a token was made from, and the number of their word."""

    start: int
    end: int
    word: int


class Window(NamedTuple):
    """As much of a passage as the model reads at once, with the tokens that surround it."""

    tokens: Tokens
    origins: dict[int, Origin]
    """Of the passage's own tokens, by their places."""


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
        self._numbering = Numbering.find(assets)
        core.no_padding()
        core.no_truncation()
        core.encode_special_tokens = self.settings.splits_special_tokens
        if lowercase:
            rest = [] if core.normalizer is None else [core.normalizer]
            steps = [tokenizers.normalizers.Lowercase(), *rest]
            core.normalizer = tokenizers.normalizers.Sequence(steps)
        self._core = core
        self._turn = threading.Lock()  # the length to cut at is a setting of the core

    def encode(self, *texts: str, adds_special_tokens: bool = True) -> Tokens:
        """One text, or a pair."""
        return self._number(texts, adds_special_tokens)

    def encode_within(
        self, limit: int, side: str, *texts: str, adds_special_tokens: bool
    ) -> Tokens:
        """Cuts tokens from one side of the longer text, and keeps the special ones."""
        if adds_special_tokens and limit <= self._core.num_special_tokens_to_add(len(texts) > 1):
            raise InputError(
                f"A length of {limit} tokens leaves no room for text. Compile for a longer one."
            )
        return self._number(texts, adds_special_tokens, max_length=limit, direction=side)

    def bare(self, text: str) -> list[tuple[int, Origin]]:
        """With no tokens round them."""
        if self._numbering:
            return [(x, Origin(0, 0, 0)) for x in self.encode(text, adds_special_tokens=False).ids]
        encoding = self._encode([text], adds_special_tokens=False)
        rows = zip(encoding.ids, encoding.offsets, encoding.word_ids, strict=True)
        return [(token, Origin(*offsets, word)) for token, offsets, word in rows]

    def layout(self, count: int) -> list[tuple[int, int]]:
        """The id and the type of each token round so many texts, which stand as -1 and -2."""
        encoding = self._encode(["a"] * count)
        ids = self._numbering.number(encoding.tokens) if self._numbering else encoding.ids
        parts: list[tuple[int, int]] = []
        for token, kind, text in zip(ids, encoding.type_ids, encoding.sequence_ids, strict=True):
            if text is None or (-1 - text, kind) not in parts:
                parts.append((token if text is None else -1 - text, kind))
        return parts

    def whole(self, texts: Sequence[str], passage: int) -> Window:
        """The passage is the text of this index."""
        return _window(self._encode(texts), passage)

    def windows(
        self, texts: Sequence[str], passage: int, length: int, overlap: int, side: str
    ) -> list[Window]:
        """Each holds all of the other text, and must have room for more than the overlap."""
        strategy = ("only_first", "only_second")[passage]
        first = self._encode(
            texts, max_length=length, stride=overlap, strategy=strategy, direction=side
        )
        return [_window(encoding, passage) for encoding in (first, *first.overflowing)]

    def decode(self, tokens: Sequence[int], shows_special_tokens: bool = False) -> str:
        shows = shows_special_tokens or self.settings.shows_special_tokens
        return self._decode(tokens, shows)

    def spell(self, tokens: Sequence[int], shows_special_tokens: bool = False) -> str:
        """A finished text, as transformers decodes it."""
        text = self._decode(tokens, shows_special_tokens)
        return without_loose_spaces(text) if self.settings.cleans_spaces else text

    def name_of(self, token: int) -> str:
        return str(self._core.id_to_token(token))

    def join(self, names: list[str]) -> str:
        """The text that tokens of these names make."""
        decoder = self._core.decoder
        return " ".join(names) if decoder is None else str(decoder.decode(names))

    def token_named(self, text: str) -> int | None:
        self._require_encodable(text)
        if self._numbering:
            return self._numbering.ids.get(text)
        token: int | None = self._core.token_to_id(text)
        return token

    def _number(self, texts: Sequence[str], adds_special_tokens: bool, **cut: Any) -> Tokens:
        if self._numbering is None:
            return _tokens(self._encode(texts, adds_special_tokens, **cut))
        marks, text = self._numbering.split_mark(texts[0])
        if cut:
            cut["max_length"] -= len(marks)
        names = self._encode([text, *texts[1:]], adds_special_tokens, **cut).tokens
        ids = self._numbering.number([*marks, *names])
        return Tokens(ids, [0] * len(ids))

    def _decode(self, tokens: Sequence[int], shows_special_tokens: bool) -> str:
        if self._numbering:
            return self.join(self._numbering.name(tokens, shows_special_tokens))
        return str(self._core.decode(tokens, skip_special_tokens=not shows_special_tokens))

    def _encode(self, texts: Sequence[str], adds_special_tokens: bool = True, **cut: object) -> Any:
        for text in texts:
            self._require_encodable(text)
        with self._turn:
            if cut:
                self._core.enable_truncation(**cut)
            try:
                return self._core.encode(*texts, add_special_tokens=adds_special_tokens)
            finally:
                self._core.no_truncation()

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


def without_loose_spaces(text: str) -> str:
    for loose in _LOOSE_SPACES:
        text = text.replace(loose, loose.strip())
    return text


def _tokens(encoding: Any) -> Tokens:
    return Tokens(encoding.ids, encoding.type_ids)


def _window(encoding: Any, passage: int) -> Window:
    tokens = enumerate(zip(encoding.sequence_ids, encoding.offsets, encoding.word_ids, strict=True))
    origins = {n: Origin(a, b, word) for n, (text, (a, b), word) in tokens if text == passage}
    return Window(_tokens(encoding), origins)
