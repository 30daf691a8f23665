"""Finds the messages' own text in what Jinja renders, so that none of it becomes a control token.

A template may do anything with a message, so it is run twice. First each control token in the
messages is disguised as one character, and that gives the text. Then each string is also put in
brackets. If they leave the text as it was, they show where the strings went, which matters when a
template joins two halves of a token.
"""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

from rushlight.errors import InputError
from rushlight.tasks.chat import ChatTemplate, Message, as_data
from rushlight.tasks.sandbox import refuse_messages

Render: TypeAlias = Callable[[Sequence[Message]], str]

# Rare ideographs, since `repr` would escape the characters that are meant for private use.
_STAND_INS = range(0x20000, 0x2A6D7)
_TEXT_FIELDS = ("content", "text")


class GuardedText(NamedTuple):
    text: str
    plain: list[tuple[int, int]]
    """Ranges of its UTF-8, in order, in which no control token may be found."""


class MessageGuard:
    def __init__(self, template: ChatTemplate) -> None:
        self._template, controls = template, template.controls or {}
        self.controls = sorted(filter(None, controls))
        ends = _between_turns(template), *template.special_tokens.values()
        self.reply_markers = [
            name
            for name in self.controls
            if controls.get(name) and all(name not in x for x in ends)
        ]
        """Such as <think>. The model made them, so in its messages they stay tokens."""
        self._any_control, self._any_marker = _any_of(self.controls), _any_of(self.reply_markers)

    def ask(self, messages: Sequence[Message]) -> GuardedText:
        return self.render(messages, self._template.ask)

    def render(self, messages: Sequence[Message], render: Render) -> GuardedText:
        messages = list(map(as_data, messages))
        spare = _spare_characters(set(f"{messages}{self._template}"))
        opening, closing = next(spare), next(spare)
        disguises: dict[str, str] = {}

        def disguise(found: re.Match[str]) -> str:
            return disguises.get(found[0]) or disguises.setdefault(found[0], next(spare))

        def disguised(text: str, is_name: bool) -> str:
            return self._any_control.sub(disguise, text)

        def bracketed(text: str, is_name: bool) -> str:
            core = (text := disguised(text, is_name)).strip()
            return text.replace(core, opening + core + closing, 1) if core and not is_name else text

        text = render([self._changed(message, disguised) for message in messages])
        with suppress(InputError):
            marked = render([self._changed(message, bracketed) for message in messages])
            brackets = "".join(re.findall(f"[{opening}{closing}]", marked))
            is_same = marked.replace(opening, "").replace(closing, "") == text
            if is_same and not brackets.replace(opening + closing, ""):
                text = marked
        return _revealed(text, disguises, opening, closing)

    def _changed(self, message: Message, change: Callable[[str, bool], str]) -> Any:
        """`change` is told of names, such as roles and keys, which templates compare."""
        is_reply = message.get("role") == "assistant"

        def visit(value: object, field: object) -> object:
            match value:
                case str():
                    is_name = field not in _TEXT_FIELDS and value.isidentifier()
                    pieces = self._any_marker.split(value) if is_reply else [value]
                    pieces[::2] = [change(piece, is_name) for piece in pieces[::2]]
                    return "".join(pieces)
                case dict():
                    return {
                        change(key, True) if isinstance(key, str) else key: visit(item, key)
                        for key, item in value.items()
                    }
                case list() | tuple():
                    return type(value)(visit(item, field) for item in value)
            return value

        return visit(message, None)


def _between_turns(template: ChatTemplate) -> str:
    """What ends a reply and opens the user's next message."""
    turns = ("user", "Hello."), ("assistant", "THE-REPLY"), ("user", "THE-NEXT")
    try:
        text = template.ask([{"role": role, "content": content} for role, content in turns])
    except InputError:
        return template.source
    return text.partition("THE-REPLY")[2].partition("THE-NEXT")[0]


def _any_of(names: Collection[str]) -> re.Pattern[str]:
    longest_first = sorted(names, key=len, reverse=True)
    return re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")


def _spare_characters(taken: Collection[str]) -> Iterator[str]:
    yield from (character for character in map(chr, _STAND_INS) if character not in taken)
    refuse_messages("they hold tens of thousands of different characters")


def _revealed(text: str, disguises: Mapping[str, str], opening: str, closing: str) -> GuardedText:
    tokens = {disguise: name for name, disguise in disguises.items()}
    tokens |= {json.dumps(key)[1:-1]: json.dumps(name)[1:-1] for key, name in tokens.items()}
    pieces, plain, length, is_inside = [], list[tuple[int, int]](), 0, False
    for piece in _any_of([opening, closing, *tokens]).split(text):
        if piece in (opening, closing):
            is_inside = piece == opening
            continue
        pieces.append(tokens.get(piece, piece))
        start, length = length, length + len(pieces[-1].encode(errors="surrogatepass"))
        if start < length and (is_inside or piece in tokens):
            plain.append((plain.pop()[0] if plain and plain[-1][1] == start else start, length))
    return GuardedText("".join(pieces), plain)
