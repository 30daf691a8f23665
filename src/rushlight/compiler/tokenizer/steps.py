"""The normalisers, splitters and decoders of a tokenizer.json, as steps."""

import base64
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from string import hexdigits
from typing import Any, TypeAlias

from rushlight.compiler.tokenizer import character_maps, probes
from rushlight.compiler.tokenizer.automaton import for_regex, for_text
from rushlight.compiler.tokenizer.tables import Automaton, InexpressibleError, Ranges, Step
from rushlight.format.tokenizer import BYTE_LETTERS, Action, Option
from rushlight.tasks.tokenizer import flattened

Json: TypeAlias = dict[str, Any]

_BYTE_LEVEL_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_WORD_PIECE_CLEANING = {
    **{loose: loose.strip() for loose in (" .", " ?", " !", " ,", " ' ", " n't", " 'm")},
    " do not": " don't",
    **{loose: loose.strip() for loose in (" 's", " 've", " 're")},
}
_ALWAYS = Option(0)
_BEHAVIOURS = {  # as they are, and with matches and gaps exchanged
    "Isolated": (_ALWAYS, _ALWAYS),
    "Removed": (Option.DROPS_MATCHES, Option.DROPS_GAPS),
    "MergedWithPrevious": (Option.JOINS_GAP_TO_MATCH, Option.JOINS_MATCH_TO_GAP),
    "MergedWithNext": (Option.JOINS_MATCH_TO_GAP, Option.JOINS_GAP_TO_MATCH),
    "Contiguous": (Option.JOINS_MATCHES, Option.JOINS_MATCHES),
}


def normalizing(part: Json | None) -> Iterator[Step]:
    for own in flattened(part):
        match kind := own["type"]:
            case "BertNormalizer":
                yield from _bert(own)
            case "NFC" | "NFD" | "NFKC" | "NFKD":
                yield _normal_form(kind)
            case "Lowercase":
                yield Step(Action.MAP, replacements=probes.changes(kind))
            case "StripAccents":
                yield _changing(kind, "")
            case "Nmt":
                yield from (_changing(kind, ""), _changing(kind, " "))
            case "Strip":
                if own["strip_left"]:
                    yield _replace(for_regex(rf"\A{_space()}+"), "")
                if own["strip_right"]:
                    yield _replace(for_regex(rf"{_space()}+\z"), "")
            case "Replace":
                yield _replace(_pattern(own), own["content"])
            case "Prepend":
                yield Step(Action.PREPEND, text=own["prepend"])
            case "Precompiled":
                texts = character_maps.replacements(base64.b64decode(own["precompiled_charsmap"]))
                clusters = for_regex(character_maps.cluster_pattern())
                yield Step(Action.MAP, pattern=clusters, replacements=texts)
            case "ByteLevel":
                yield Step(Action.SPELL_BYTES, classes=Ranges.of(BYTE_LETTERS))
            case _:
                raise InexpressibleError(f"it has the normaliser {kind}")


def splitting(part: Json | None) -> Iterator[Step]:
    for own in flattened(part):
        match kind := own["type"]:
            case "Split":
                yield _split(_pattern(own), own["behavior"], own["invert"])
            case "ByteLevel":
                if own["add_prefix_space"]:
                    yield Step(Action.PREPEND, Option.UNLESS_PRESENT, " ")
                if own["use_regex"]:
                    yield _split(for_regex(_BYTE_LEVEL_WORDS), "Isolated")
                yield from normalizing(own)
            case "Metaspace":
                yield from _metaspace(own)
            case "BertPreTokenizer":
                yield from splitting({"type": "WhitespaceSplit"})
                yield from splitting({"type": "Punctuation", "behavior": "Isolated"})
            case "WhitespaceSplit":
                yield _split(for_regex(_space()), "Removed")
            case "Whitespace":
                word = probes.word_class()
                yield _split(for_regex(f"{word}+|[^{word}{_space()}]+"), "Removed", inverts=True)
            case "Punctuation":
                yield _split(for_regex(probes.punctuation_class()), own["behavior"])
            case "Digits":
                behaviour = "Isolated" if own["individual_digits"] else "Contiguous"
                yield _split(for_regex(probes.digit_class()), behaviour)
            case "CharDelimiterSplit":
                yield _split(for_text(own["delimiter"]), "Removed")
            case _:
                raise InexpressibleError(f"it has the pre-tokenizer {kind}")


def decoding(part: Json | None, is_amid_text: bool = False) -> Iterator[Step]:
    """Amid a text there is one token, and no end of the text to strip."""
    if part is None:
        yield Step(Action.PREPEND, Option.NOT_FIRST, " ")
    is_fused = False
    for place, own in enumerate(flattened(part)):
        if not (is_amid_text and is_fused and _is_about_ends(own)):
            yield from _decoder(own, is_first=place == 0)
        is_fused |= own["type"] in ("Fuse", "ByteLevel")


def spelling(part: Json | None) -> Iterator[Step]:
    for step in decoding(part, is_amid_text=True):
        if step.action != Action.FUSE and not step.options & (
            Option.NOT_LATER | Option.NOT_EARLIER
        ):
            yield replace(step, options=_ALWAYS)


def _decoder(own: Json, is_first: bool) -> Iterator[Step]:
    match kind := own["type"]:
        case "ByteLevel":
            letters = Ranges.of({code: byte + 1 for byte, code in BYTE_LETTERS.items()})
            yield from (Step(Action.READ_BYTES, classes=letters), Step(Action.FUSE))
        case "ByteFallback":
            spellings = map("".join, product(hexdigits, repeat=2))
            names = {f"<0x{digits}>": int(digits, 16) for digits in spellings}
            yield Step(Action.READ_BYTE_TOKENS, tokens=names)
        case "Fuse":
            yield Step(Action.FUSE)
        case "Replace":
            yield _replace(_pattern(own), own["content"])
        case "Strip":
            content = rf"\x{{{ord(own['content']):x}}}"
            if own["start"]:
                yield _replace(for_regex(rf"\A{content}{{1,{own['start']}}}"), "")
            if own["stop"]:
                yield _replace(for_regex(rf"{content}{{1,{own['stop']}}}\z"), "")
        case "Metaspace":
            if own["prepend_scheme"] != "never":
                yield _replace(for_text(own["replacement"]), "", Option.NOT_LATER)
            yield _replace(for_text(own["replacement"]), " ")
        case "WordPiece":
            yield Step(Action.PREPEND, Option.NOT_FIRST, " ")
            prefix = "".join(rf"\{x}" if x in "\\^$.|?*+()[]{}" else x for x in own["prefix"])
            yield _replace(for_regex(rf"\A {prefix}"), "", Option.NOT_FIRST)
            if own["cleanup"]:
                yield from (_replace(for_text(a), b) for a, b in _WORD_PIECE_CLEANING.items())
        case "BPEDecoder" if is_first:
            yield _replace(for_text(own["suffix"]), " ", Option.NOT_LAST)
            yield _replace(for_text(own["suffix"]), "", Option.NOT_EARLIER)
        case _:
            raise InexpressibleError(f"it has the decoder {kind}")


def _is_about_ends(own: Json) -> bool:
    source = own.get("pattern", {}).get("Regex", "")
    return own["type"] == "Strip" or bool(re.search(r"\\[Az]|\$|(?<!\[)\^", source))


def _bert(own: Json) -> Iterator[Step]:
    # The switches are for cleaning, Chinese characters, accents and lower case.
    if own["clean_text"]:
        yield from (_changing(own["type"], new, True, False, False, False) for new in ("", " "))
    if own["handle_chinese_chars"]:
        chinese = probes.class_changed(own["type"], None, False, True, False, False)
        yield Step(Action.SURROUND, text=" ", pattern=for_regex(chinese))
    if own["lowercase"] if own["strip_accents"] is None else own["strip_accents"]:
        yield from (_normal_form("NFD"), _changing(own["type"], "", False, False, True, False))
    if own["lowercase"]:
        yield from normalizing({"type": "Lowercase"})


def _normal_form(name: str) -> Step:
    return Step(
        Action.MAP,
        classes=Ranges.of({ord(mark): n for mark, n in probes.combining_classes().items()}),
        replacements=probes.changes(name[:-1] + "D"),
        compositions=probes.compositions() if name.endswith("C") else {},
    )


def _metaspace(own: Json) -> Iterator[Step]:
    mark, scheme = own["replacement"], own["prepend_scheme"]
    yield _replace(for_text(" "), mark)
    if scheme != "never":
        where = Option.ONLY_AT_ORIGIN if scheme == "first" else _ALWAYS
        yield Step(Action.PREPEND, Option.UNLESS_PRESENT | where, mark)
    if own["split"]:
        yield _split(for_text(mark), "MergedWithNext")


def _changing(normalizer: str, result: str, *switches: bool) -> Step:
    return _replace(for_regex(probes.class_changed(normalizer, result, *switches)), result)


def _replace(pattern: Automaton, text: str, options: Option = _ALWAYS) -> Step:
    return Step(Action.REPLACE, options, text, pattern)


def _split(pattern: Automaton, behaviour: str, inverts: bool = False) -> Step:
    return Step(Action.SPLIT, _BEHAVIOURS[behaviour][inverts], pattern=pattern)


def _pattern(own: Json) -> Automaton:
    ((kind, source),) = own["pattern"].items()
    return for_regex(source) if kind == "Regex" else for_text(source)


def _space() -> str:
    return probes.class_of(probes.spaces())
