"""Renders a conversation with a model's chat template, which is untrusted code."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from datetime import datetime
from functools import lru_cache
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

from rushlight.errors import FileError, InputError, MissingDependencyError
from rushlight.tasks.assets import Asset, import_extra

if TYPE_CHECKING:
    from jinja2 import Template
    from jinja2.parser import Parser

Message: TypeAlias = Mapping[str, Any]

_LEAST_JINJA = (3, 1, 6)
_MOST_CHARACTERS = 1 << 25
_REASONING_FIELDS = ("reasoning_content", "thinking", "reasoning")
_END_MARK = "END-OF-THE-OPEN-MESSAGE"


@dataclass(frozen=True)
class ChatTemplate(Asset):
    NAME = "chat.json"
    VERSION = 2

    source: str
    special_tokens: dict[str, str]
    """By the names that templates know them by, such as "bos_token"."""
    control_tokens: Sequence[str] = ()
    """Those that the original would defuse in a message. Here such a message is refused."""

    def ask(self, messages: Sequence[Message]) -> str:
        """The text that asks for the assistant's next message, or for the rest of its last."""
        if messages[-1]["role"] != "assistant":
            return self.render(messages, {"add_generation_prompt": True})
        text = self.render([*messages[:-1], _marked(messages[-1])], {})
        before, mark, after = text.rpartition(_END_MARK)
        if not mark:
            _refuse("it leaves out the last one, so that cannot be continued")
        is_trimmed = not after.startswith(" ")
        return before.rstrip() if is_trimmed else before

    def render(self, messages: Sequence[Message], variables: Mapping[str, object]) -> str:
        jinja2 = _import_jinja()
        plain = [_plain(_normalized(message)) for message in messages]
        for token in self.control_tokens:
            if any(token in text for text in _strings(plain)):
                _refuse(f"one holds the control token {token}. Leave it out.")
        unset = {"tools": None, "documents": None, "add_generation_prompt": False}
        names = {**self.special_tokens, **unset, **variables}
        pieces, length = [], 0
        try:
            template = _compile(self.source)
            for piece in template.generate(names, messages=plain):
                pieces.append(piece)
                if (length := length + len(piece)) > _MOST_CHARACTERS:
                    _refuse(f"they come to more than {_MOST_CHARACTERS:,} characters")
        except InputError:
            raise
        except (jinja2.TemplateSyntaxError, jinja2.exceptions.SecurityError) as error:
            raise FileError(
                f"The model's chat template is invalid or unsafe ({error}). "
                "Skip it with --raw or raw=True."
            ) from error
        except Exception as error:  # a template's expressions can raise anything
            _refuse(f"{type(error).__name__}: {error}")
        return "".join(pieces)


def _import_jinja() -> ModuleType:
    jinja2 = import_extra("jinja2", "A chat template")
    if tuple(map(int, re.findall(r"\d+", jinja2.__version__))) < _LEAST_JINJA:
        raise MissingDependencyError(
            f"A chat template can escape the sandbox of Jinja {jinja2.__version__}. "
            "Upgrade it: pip install --upgrade jinja2"
        )
    return jinja2


def as_data(message: Message) -> Message:
    return {name: _plain(value) for name, value in _normalized(message).items()}


def _plain(value: object) -> object:
    """JSON's types alone. The sandbox would let a template call an array's `tofile`, for one."""
    match value:
        case None | bool():
            return value
        case str():
            return str.__str__(value)
        case int():
            return int(value)
        case float():
            return float(value)
        case np.bool_() | np.number():
            return _plain(value.item())
        case Mapping():
            return {_plain(key): _plain(item) for key, item in value.items()}
        case list():
            return list(map(_plain, value))
        case tuple():
            return tuple(map(_plain, value))
    if is_dataclass(value) and not isinstance(value, type):
        return _plain({field.name: getattr(value, field.name) for field in fields(value)})
    if callable(dump := getattr(value, "model_dump", None)):  # as the OpenAI client's objects have
        return _plain(dump())
    return f"<{type(value).__name__}>"


def _normalized(message: Message) -> Message:
    """With no empty fields, and with its reasoning under the names that templates look for."""
    given = {name: value for name, value in message.items() if value is not None}
    for name in _REASONING_FIELDS:
        if name in given:
            return {"thinking": given[name], **given, "reasoning_content": given[name]}
    return given


def _marked(message: Message) -> Message:
    """With a mark after its text, and then a space that shows whether the template trims."""
    content, mark = message.get("content"), f"{_END_MARK} "
    if isinstance(content, str):
        return {**message, "content": content + mark}
    parts = list(content or ())
    places = [n for n, part in enumerate(parts) if isinstance(part, Mapping) and "text" in part]
    if not places:
        _refuse("the last one is the assistant's, and has no text to continue")
    last = parts[places[-1]]
    parts[places[-1]] = {**last, "text": f"{last['text']}{mark}"}
    return {**message, "content": parts}


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | Sequence):
        for part in value.items() if isinstance(value, Mapping) else value:
            yield from _strings(part)


@lru_cache(maxsize=8)
def _compile(source: str) -> "Template":
    """In Jinja's sandbox, with the dialect that templates on the hub are written in."""
    from jinja2 import exceptions, ext, nodes, sandbox, utils

    class AssistantMarks(ext.Extension):
        """{% generation %} marks what training learns from, and changes no text."""

        tags = {"generation"}  # noqa: RUF012

        def parse(self, parser: "Parser") -> nodes.Scope:
            next(parser.stream)
            return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))

    class PublicNamespace(utils.Namespace):
        """Private names could stand in for the hooks that Python and Jinja call on an object."""

        def __setitem__(self, name: str, value: object) -> None:
            if isinstance(name, str) and name.startswith("_"):
                raise exceptions.SecurityError(
                    f"a namespace may not hold the private name {name!r}"
                )
            super().__setitem__(name, value)

    def namespace(*args: Mapping[str, object], **kwargs: object) -> PublicNamespace:
        made = PublicNamespace()
        for name, value in dict(*args, **kwargs).items():
            made[name] = value
        return made

    environment = sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[AssistantMarks, ext.loopcontrols]
    )
    environment.filters["tojson"] = _to_json
    environment.globals.update(
        raise_exception=_refuse, strftime_now=_format_now, namespace=namespace, dict=_DictMaker()
    )
    return environment.from_string(source)


class _DictMaker:
    """Stands for `dict`, so that a template never holds a class and its unbound methods."""

    fromkeys = staticmethod(dict.fromkeys)

    def __call__(self, /, *args: Mapping[str, object], **kwargs: object) -> dict[str, object]:
        return dict(*args, **kwargs)


def _refuse(reason: str) -> NoReturn:
    raise InputError(f"The model's chat template cannot take these messages: {reason}")


def _format_now(pattern: str) -> str:
    return datetime.now().strftime(pattern)


def _to_json(
    value: object,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own filter escapes for HTML."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )
