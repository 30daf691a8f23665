"""A tokenizer.json as `tokenizers` runs it, with the settings that transformers keeps beside it.

Tables are made from it and held to it, and it serves a file that has none.
"""

import json
import re
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from rushlight.errors import FileError, InputError
from rushlight.format.tokenizer import BYTE_LETTERS, MOST_TOKENS, Setting
from rushlight.tasks.assets import Asset, import_extra

TOKENIZER = "tokenizer.json"
ROW_FIELDS = "id", "word", "start", "stop", "start_if_first"

_BYTES = {chr(code): byte for byte, code in BYTE_LETTERS.items()}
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
    controls: Sequence[str] = ()
    """Added tokens that a user's text may not become, though they are not special."""

    def flags(self) -> Setting:
        shows, cleans = self.shows_special_tokens, self.cleans_spaces
        return Setting(Setting.SHOWS_SPECIAL * shows | Setting.CLEANS_SPACES * cleans)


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
        self.numbering = Numbering.find(assets)
        core.no_padding()
        core.no_truncation()
        core.encode_special_tokens = self.settings.splits_special_tokens
        if lowercase:
            rest = [] if core.normalizer is None else [core.normalizer]
            steps = [tokenizers.normalizers.Lowercase(), *rest]
            core.normalizer = tokenizers.normalizers.Sequence(steps)
        self.original = core
        self._turn = threading.Lock()  # some calls change the original's settings

    def encode(self, *texts: str, adds_special_tokens: bool = True) -> Tokens:
        """One text, or a pair."""
        if self.numbering is None:
            return _tokens(self._encode(texts, adds_special_tokens))
        marks, text = self.numbering.split_mark(texts[0])
        names = self._encode([text, *texts[1:]], adds_special_tokens).tokens
        ids = self.numbering.number([*marks, *names])
        return Tokens(ids, [0] * len(ids))

    def rows(self, text: str) -> list[tuple[int, ...]]:
        """The ROW_FIELDS of its own tokens, with places in characters."""
        if self.numbering:
            return [(x, 0, 0, 0, 0) for x in self.encode(text, adds_special_tokens=False).ids]
        encoding = self._encode([text], adds_special_tokens=False)
        firsts = encoding.offsets
        if firsts and any(self.trimmers()):
            alone = self.untrimmed(text)
            alone.truncate(1)
            with self._turn:
                alone = self.original.post_process(alone, add_special_tokens=False)
            firsts = [window.offsets[0] for window in (alone, *alone.overflowing)]
        columns = zip(encoding.ids, encoding.word_ids, encoding.offsets, firsts, strict=True)
        return [(token, word, *offsets, first[0]) for token, word, offsets, first in columns]

    def untrimmed(self, text: str) -> Any:
        with self._turn, self._setting("post_processor", None):
            return self.original.encode(text)

    def trimmers(self) -> list[bool]:
        """For each post-processor that trims offsets, whether it spares the first token's space."""
        parts = self._parts["post_processor"]
        return [part["add_prefix_space"] for part in parts if part.get("trim_offsets")]

    def layout(self, count: int) -> list[tuple[int, int]]:
        """The id and the type of each token round so many texts, which stand as -1 and -2."""
        names = "first", "second"
        stand_ins = {name: MOST_TOKENS + n for n, name in enumerate(names)}
        models = import_extra("tokenizers", "Reading a sentence").models
        framer = type(self.original)(models.WordLevel(stand_ins, names[0]))
        with self._turn:
            framer.post_processor = self.original.post_processor
        framed = framer.encode(*names[:count])
        ids = self.numbering.number(framed.tokens) if self.numbering else framed.ids
        return [
            (token if own < MOST_TOKENS else MOST_TOKENS - 1 - own, 0 if self.numbering else kind)
            for token, own, kind in zip(ids, framed.ids, framed.type_ids, strict=True)
        ]

    def control_tokens(self) -> dict[str, bool]:
        """Those that a user's text may not become, and whether each is in a reply's text."""
        added = self.original.get_added_tokens_decoder().values()
        return {
            token.content: self.settings.shows_special_tokens or not token.special
            for token in added
            if token.special or token.content in self.settings.controls
        }

    def count_names(self) -> int:
        """No id from this on has one."""
        if self.numbering:
            return len(self.numbering.output_names)
        return int(1 + max(self.original.get_vocab().values(), default=0))

    def bytes_of(self, token: int) -> bytes:
        """What it adds in the middle of a text. A special token adds nothing."""
        name = self.name_of(token)
        if self.text_of([token], False) != self.text_of([token], True):
            return b""
        decoders = {part["type"] for part in self._parts["decoder"]}
        if "ByteFallback" in decoders and re.fullmatch("<0x[0-9A-Fa-f]{2}>", name):
            return bytes.fromhex(name[3:5])
        before, twice = self.join(["a"]), self.join(["a", "a"])
        text = self.join(["a", name, "a"]).removeprefix(before).removesuffix(twice[len(before) :])
        is_partial = "ByteLevel" in decoders and "\ufffd" in text and set(name) <= _BYTES.keys()
        return bytes(map(_BYTES.__getitem__, name)) if is_partial else text.encode() * bool(name)

    def text_of(self, tokens: Sequence[int], shows_special_tokens: bool) -> str:
        if self.numbering:
            return self.join(self.numbering.name(tokens, shows_special_tokens))
        return str(self.original.decode(tokens, skip_special_tokens=not shows_special_tokens))

    def spell(self, tokens: Sequence[int]) -> str:
        """A finished text, as transformers decodes it."""
        text = self.text_of(tokens, shows_special_tokens=False)
        return _without_loose_spaces(text) if self.settings.cleans_spaces else text

    def name_of(self, token: int) -> str:
        """Empty if there is no such token."""
        if self.numbering:
            return "".join(self.numbering.name([token], shows_special_tokens=True))
        return self.original.id_to_token(token) or ""

    def join(self, names: list[str]) -> str:
        """The text that tokens of these names make."""
        decoder = self.original.decoder
        return " ".join(names) if decoder is None else str(decoder.decode(names))

    def token_named(self, text: str) -> int | None:
        self._require_encodable(text)
        if self.numbering:
            return self.numbering.ids.get(text)
        token: int | None = self.original.token_to_id(text)
        return token

    @cached_property
    def _parts(self) -> dict[str, list[dict[str, Any]]]:
        """The settings of each step of these two."""
        with self._turn:
            parts = {name: getattr(self.original, name) for name in ("post_processor", "decoder")}
        states = {
            name: None if x is None else json.loads(x.__getstate__()) for name, x in parts.items()
        }
        return {name: flattened(state) for name, state in states.items()}

    @contextmanager
    def _setting(self, name: str, value: object) -> Iterator[None]:
        usual = getattr(self.original, name)
        setattr(self.original, name, value)
        try:
            yield
        finally:
            setattr(self.original, name, usual)

    def _encode(self, texts: Sequence[str], adds_special_tokens: bool = True) -> Any:
        for text in texts:
            self._require_encodable(text)
        with self._turn:
            try:
                return self.original.encode(*texts, add_special_tokens=adds_special_tokens)
            except Exception as error:  # it has no class of its own
                raise InputError(f"This model's tokenizer refuses the text: {error}.") from error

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


def flattened(part: dict[str, Any] | None) -> list[dict[str, Any]]:
    """The steps of a part of a tokenizer.json."""
    if part is None or part["type"] != "Sequence":
        return [] if part is None else [part]
    (steps,) = (value for value in part.values() if isinstance(value, list))
    return [step for inner in steps for step in flattened(inner)]


def _without_loose_spaces(text: str) -> str:
    for loose in _LOOSE_SPACES:
        text = text.replace(loose, loose.strip())
    return text


def _tokens(encoding: Any) -> Tokens:
    return Tokens(encoding.ids, encoding.type_ids)
