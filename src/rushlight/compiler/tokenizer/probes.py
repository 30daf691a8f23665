"""Learns Unicode's data by asking `tokenizers`, whose parts each know a different version of it."""

import json
import re
from collections.abc import Callable, Iterable
from functools import cache, wraps
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
import tokenizers
from tokenizers import Regex, decoders, normalizers, pre_tokenizers

from rushlight.core.built import checksum
from rushlight.runtime.cache import DiskCache

END_OF_CODES = 0x110000

_Probe = TypeVar("_Probe", bound=Callable[..., Any])
_FIRST_EMPTY_PLANE = 0x40000
_CACHE = DiskCache("unicode")
_SEPARATOR = "\N{HEXAGRAM FOR THE CREATIVE HEAVEN}"  # which no normaliser changes or makes
_LOWEST_MARK, _HIGHEST_MARK = "\N{COMBINING TILDE OVERLAY}", "\N{COMBINING GREEK YPOGEGRAMMENI}"


def remembered(probe: _Probe) -> _Probe:
    """Keeps an answer, as JSON, for as long as `tokenizers` and the probes stay the same."""

    @cache
    @wraps(probe)
    def answer(*arguments: object) -> object:
        sources = checksum(Path(__file__)), checksum(probe.__code__.co_filename)
        key = repr((tokenizers.__version__, sources, probe.__name__, arguments)).encode()
        return json.loads(_CACHE.get(key, lambda: json.dumps(probe(*arguments)).encode()))

    return cast(_Probe, answer)


@cache
def domain(named: tuple[int, ...] = ()) -> str:
    """The characters that are tried, with these. Each stands for all up to the next."""
    sparse = _FIRST_EMPTY_PLANE, *range(0xE0000, 0xE1001), 0xF0000, 0xFFFFE, 0x100000, 0x10FFFE
    codes = np.r_[:0xD800, 0xE000 : sparse[0], sorted({*sparse, *named})]
    return str(codes.astype("<u4").tobytes(), "utf-32-le")


def edges_of(characters: Iterable[str], tried: str) -> list[int]:
    """The codes at which the set starts and stops, by turns."""
    is_member = np.isin(_codes(tried), _codes("".join(characters)), kind="table")
    edges = np.append(_codes(tried), END_OF_CODES)[np.diff(is_member, prepend=False, append=False)]
    return cast(list[int], edges.tolist())


def class_of(characters: Iterable[str]) -> str:
    """As a regular expression."""
    edges = edges_of(characters, domain())
    spans = zip(edges[::2], edges[1::2], strict=True)
    return "[" + "".join(rf"\x{{{start:x}}}-\x{{{stop - 1:x}}}" for start, stop in spans) + "]"


def matching(atom: str, tried: str) -> str:
    """The characters that a regular expression for one character matches."""
    others = decoders.Replace(Regex(f"(?:(?!{atom})(?m:.))+"), "")
    return str(others.decode([tried]))


@remembered
def edges_of_atom(atom: str) -> list[int]:
    escaped = (int(digits, 16) for digits in re.findall(r"\\x\{([\da-fA-F]+)\}", atom))
    named = {code + after for code in (*map(ord, atom), *escaped) for after in (0, 1)}
    tried = domain(tuple(sorted(x for x in named if _FIRST_EMPTY_PLANE < x < END_OF_CODES)))
    return edges_of(matching(atom, tried), tried)


@remembered
def changes(name: str, *arguments: bool) -> dict[str, str]:
    """What the normaliser of this name makes of each character that it changes."""
    return _changes(getattr(normalizers, name)(*arguments), domain())


@remembered
def class_changed(name: str, result: str | None, *arguments: bool) -> str:
    """Of the characters that the normaliser turns into this result, or with None, into any."""
    changed = _changes(getattr(normalizers, name)(*arguments), domain())
    return class_of(old for old, new in changed.items() if result in (None, new))


@remembered
def combining_classes() -> dict[str, int]:
    """Numbers from 1 that order marks as their canonical classes do."""
    reorder, decomposed = normalizers.NFD().normalize_str, changes("NFD")
    trials = [_HIGHEST_MARK + x + _LOWEST_MARK for x in domain() if x not in decomposed]
    marks = reorder("".join(trial[1] for trial in _changes(normalizers.NFD(), trials)))
    classes = {marks[0]: 1}
    for lower, mark in pairwise(marks):
        classes[mark] = classes[lower] + (reorder(mark + lower) != mark + lower)
    return classes


@remembered
def compositions() -> dict[str, str]:
    """By the second character and then the first."""
    compose = normalizers.NFC().normalize_str
    wholes = ((whole, parts) for whole, parts in changes("NFD").items() if compose(parts) == whole)
    return {parts[-1] + compose(parts[:-1]): whole for whole, parts in wholes}


@remembered
def spaces() -> str:
    return _removed_by(pre_tokenizers.WhitespaceSplit())


@remembered
def punctuation_class() -> str:
    return class_of(_removed_by(pre_tokenizers.Punctuation("removed")))


@remembered
def digit_class() -> str:
    return class_of(_runs_that_join(pre_tokenizers.Digits(individual_digits=False), "0"))


@remembered
def word_class() -> str:
    return class_of(_runs_that_join(pre_tokenizers.Whitespace(), "a"))


def _removed_by(splitter: Any) -> str:
    tried, kept = _codes(domain()), _codes("".join(_pieces(splitter)))
    return "".join(map(chr, tried[~np.isin(tried, kept, kind="table")]))


def _runs_that_join(splitter: Any, member: str) -> list[str]:
    def joins(run: str) -> bool:
        return len(splitter.pre_tokenize_str(member + run[0])) == 1

    return list(filter(joins, _pieces(splitter)))


def _pieces(splitter: Any) -> list[str]:
    text = tokenizers.PreTokenizedString(domain())
    splitter.pre_tokenize(text)
    return [piece for piece, _, _ in text.get_splits("normalized", "byte")]


def _changes(normalizer: Any, texts: Iterable[str]) -> dict[str, str]:
    olds = [text for text in texts if _SEPARATOR not in text]
    news = normalizer.normalize_str(_SEPARATOR.join(olds)).split(_SEPARATOR)
    return {old: new for old, new in zip(olds, news, strict=True) if old != new}


def _codes(text: str) -> np.ndarray[Any, Any]:
    return np.frombuffer(text.encode("utf-32-le"), "<i4")
