"""Rebuilds a tokenizer that transformers runs in Python round a SentencePiece model."""

import re
import string
import struct
from collections import defaultdict
from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import Regex, decoders, normalizers, processors
from transformers import PreTrainedTokenizerBase

from rushlight.compiler.frontend.huggingface.settings import UnfollowedError
from rushlight.tasks.tokenizer import TOKENIZER, Numbering

HARD_SENTENCES = (
    "ﬁne ½ “quoted” ① ｆｕｌｌ\N{NO-BREAK SPACE}width… 😀😀 Привет ß",  # noqa: RUF001
    "Vie\u0323\u0302t cafe\u0301\r\n\r\n  next",
    ">>fra<< A light",
    ">>fra<<A >>fra<< light",
)
"""What a rebuilt tokenizer must also get right."""

_SPACE = "\N{LOWER ONE EIGHTH BLOCK}"
_LANGUAGE_MARK = ">>", "<<"

# The numbers of fields, in SentencePiece's model and in its parts.
_PIECES, _TRAINER, _NORMALIZER = 1, 2, 3
_TEXT, _SCORE, _KIND = 1, 2, 3
_ALGORITHM = 3
_CHARACTER_MAP, _ADDS_PREFIX, _TRIMS_SPACES = 2, 3, 4
_NORMAL, _UNKNOWN, _CONTROL = 1, 2, 3
_UNIGRAM = 1


def rebuilt_assets(tokenizer: PreTrainedTokenizerBase) -> dict[str, bytes]:
    """There are none if it has no such model. The caller must check that they agree with it."""
    models = [x for x in vars(tokenizer).values() if hasattr(x, "serialized_model_proto")]
    if not models:
        return {}
    model = _fields(models[0].serialized_model_proto())
    core = tokenizers.Tokenizer(_unigram(model))
    core.normalizer = _normalizer(_fields(_last(model, _NORMALIZER, b"")))
    core.add_tokens(list(tokenizer.added_tokens_decoder.values()))
    core.post_processor = _framing(tokenizer, core)
    trimmed = decoders.Replace(Regex(r"\A\s+|\s+\z"), "")
    core.decoder = decoders.Sequence([decoders.Replace(_SPACE, " "), decoders.Fuse(), trimmed])
    ids = tokenizer.get_vocab()
    count = 1 + max(getattr(tokenizer, "target_encoder", ids).values())
    numbering = Numbering(
        ids,
        tokenizer.unk_token_id,
        tokenizer.convert_ids_to_tokens(list(range(count))),
        tokenizer.all_special_ids,
        _LANGUAGE_MARK if hasattr(tokenizer, "remove_language_code") else (),
    )
    return {TOKENIZER: core.to_str().encode()} | numbering.as_assets()


def canonical_assets(tokenizer: PreTrainedTokenizerBase, saved: Path | None) -> dict[str, bytes]:
    """For one that drops all punctuation, some of which its saved tokenizer.json keeps."""
    if saved is None or not hasattr(tokenizer, "canonicalize_text"):
        return {}
    core = tokenizers.Tokenizer.from_file(str(saved))
    dropping = normalizers.Replace(Regex(f"[{re.escape(string.punctuation)}]"), "")
    final_sigma = normalizers.Replace(Regex(r"(?<=\p{L})Σ(?!\p{L})"), "ς")  # as Python lowers it
    steps = [normalizers.NFC(), *[final_sigma] * tokenizer.do_lower_case, dropping]
    core.normalizer = normalizers.Sequence([*steps, *filter(None, [core.normalizer])])
    spelling = decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse()
    core.decoder = decoders.Sequence([*spelling, decoders.Strip(" ", left=1)])
    return {TOKENIZER: core.to_str().encode()}


def _unigram(model: dict[int, list[Any]]) -> Any:
    pieces = list(map(_fields, model[_PIECES]))
    kinds = [_last(piece, _KIND, _NORMAL) for piece in pieces]
    algorithm = _last(_fields(_last(model, _TRAINER, b"")), _ALGORITHM, _UNIGRAM)
    if algorithm != _UNIGRAM or not set(kinds) <= {_NORMAL, _UNKNOWN, _CONTROL}:
        raise UnfollowedError(
            "The model has no tokenizer.json, and its SentencePiece model is not a plain unigram "
            "one, which is the kind that Rushlight converts."
        )
    scored = [
        (_last(piece, _TEXT, b"").decode(), _last(piece, _SCORE, 0.0))
        for wanted in (_UNKNOWN, _NORMAL)
        for piece, kind in zip(pieces, kinds, strict=True)
        if kind == wanted
    ]
    return tokenizers.models.Unigram(scored, unk_id=0)


def _normalizer(settings: dict[int, list[Any]]) -> Any:
    steps = []
    if character_map := _last(settings, _CHARACTER_MAP, b""):
        # The tokenizers package would drop the second of two accents on a letter.
        steps += [normalizers.NFC(), normalizers.Precompiled(character_map)]
    if _last(settings, _TRIMS_SPACES, True):
        steps.append(normalizers.Replace(Regex(rf"\A +|[ {_SPACE}]+\z| (?= )"), ""))
    if _last(settings, _ADDS_PREFIX, True):
        steps.append(normalizers.Prepend(_SPACE))
    return normalizers.Sequence([*steps, normalizers.Replace(" ", _SPACE)])


def _framing(tokenizer: PreTrainedTokenizerBase, core: Any) -> Any:
    """The special tokens round a text."""
    frame = tokenizer.build_inputs_with_special_tokens([-1])
    names = ["$A" if token < 0 else tokenizer.convert_ids_to_tokens(token) for token in frame]
    specials = [(name, core.token_to_id(name)) for name in set(names) - {"$A"}]
    return processors.TemplateProcessing(single=names, special_tokens=specials)


def _fields(message: bytes) -> dict[int, list[Any]]:
    """Each value in a protocol buffer, by the number of its field. Four bytes are a float."""
    fields: dict[int, list[Any]] = defaultdict(list)
    place = 0
    while place < len(message):
        key, place = _number(message, place)
        number, kind = divmod(key, 8)
        value: object
        if kind == 0:
            value, place = _number(message, place)
        elif kind == 5:
            (value,), place = struct.unpack_from("<f", message, place), place + 4
        else:
            size, place = _number(message, place) if kind == 2 else (8, place)
            value, place = message[place : place + size], place + size
        fields[number].append(value)
    return fields


def _number(message: bytes, place: int) -> tuple[int, int]:
    """One of seven bits a byte, and the place after it."""
    value = shift = 0
    while True:
        value |= (message[place] & 0x7F) << shift
        place, shift = place + 1, shift + 7
        if message[place - 1] < 0x80:
            return value, place


def _last(fields: dict[int, list[Any]], number: int, default: object) -> Any:
    return (fields.get(number) or [default])[-1]
