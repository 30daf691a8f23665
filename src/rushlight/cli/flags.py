"""A task's options, as flags among the inputs of `run`."""

import re
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from inspect import Parameter
from types import NoneType
from typing import Any, get_origin

import typer

from rushlight.tasks.options import flag_of
from rushlight.tasks.signatures import kinds_of

_FLAG = re.compile(r"(--[A-Za-z][\w-]*)(?:=(.*))?", re.DOTALL)
_WORDS = {"true": True, "false": False, "none": None}
_EXPECTED = {int: "a whole number", float: "a number", bool: "true or false", NoneType: "none"}


def take_flags(
    words: Sequence[str], options: Mapping[str, Parameter]
) -> tuple[list[str], dict[str, object]]:
    """The words that are inputs, and the options that the others set."""
    by_flag = {flag_of(name): option for name, option in options.items()}
    inputs, rest = [], deque(words)
    given: dict[str, Any] = {}
    while rest:
        word = rest.popleft()
        if (match := _FLAG.fullmatch(word)) is None:
            inputs.append(word)
            continue
        flag, text = match.groups()
        if flag not in by_flag:
            known = f". This file's task takes {', '.join(by_flag)}" if by_flag else ""
            raise typer.BadParameter(f"there is no option {flag}{known}")
        name, kinds = by_flag[flag].name, [*kinds_of(by_flag[flag].annotation)]
        if text is None and rest and (bool not in kinds or _is_word_of(rest[0], kinds)):
            text = rest.popleft()
        if text is None and bool not in kinds:
            raise typer.BadParameter(f"{flag} needs a value")
        text = "true" if text is None else text
        if any(get_origin(kind) in (list, Sequence) for kind in kinds):
            given.setdefault(name, []).extend(filter(None, re.split(r"\s*,\s*", text)))
        else:
            given[name] = _value(flag, text, kinds)
    return inputs, given


def _is_word_of(text: str, kinds: Sequence[object]) -> bool:
    """Such a word after a switch is its value, and any other is an input."""
    return text in kinds or (text.lower() in _WORDS and type(_WORDS[text.lower()]) in kinds)


def _value(flag: str, text: str, kinds: Sequence[Any]) -> object:
    if text in kinds or str in kinds:
        return text
    if _is_word_of(text, kinds):
        return _WORDS[text.lower()]
    for number in int, float:
        with suppress(ValueError):
            if number in kinds:
                return number(text)
    expected = " or ".join(str(_EXPECTED.get(kind, kind)) for kind in kinds)
    raise typer.BadParameter(f"{flag} takes {expected}, not {text!r}")
