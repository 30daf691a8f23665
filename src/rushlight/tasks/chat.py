"""Renders a conversation with a model's chat template, which is untrusted code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, TypeAlias

import numpy as np

from rushlight.errors import FileError, InputError
from rushlight.tasks.assets import Asset
from rushlight.tasks.sandbox import compile_template, import_jinja, refuse_messages

Message: TypeAlias = Mapping[str, Any]

_MOST_CHARACTERS = 1 << 25
_REASONING_FIELDS = ("reasoning_content", "thinking", "reasoning")
_END_MARK = "END-OF-THE-OPEN-MESSAGE"


@dataclass(frozen=True)
class ChatTemplate(Asset):
    NAME = "chat.json"
    VERSION = 3

    source: str
    special_tokens: dict[str, str]
    """By the names that templates know them by, such as "bos_token"."""
    control_tokens: Sequence[str] = ()
    """If the original defuses control tokens in messages, all of them."""
    controls: Mapping[str, bool] | None = None
    """What a user's text may not become, and whether each is in a reply's text. Older files leave
    this to their tokenizer."""

    def ask(self, messages: Sequence[Message]) -> str:
        """The text that asks for the assistant's next message, or for the rest of its last."""
        if messages[-1]["role"] != "assistant":
            return self.render(messages, {"add_generation_prompt": True})
        text = self.render([*messages[:-1], _marked(messages[-1])], {})
        before, mark, after = text.rpartition(_END_MARK)
        if not mark:
            refuse_messages("it leaves out the last one, so that cannot be continued")
        is_trimmed = not after.startswith(" ")
        return before.rstrip() if is_trimmed else before

    def render(self, messages: Sequence[Message], variables: Mapping[str, object]) -> str:
        jinja2 = import_jinja()
        plain = list(map(as_data, messages))
        pieces, length = [], 0
        try:
            template = compile_template(self.source)
            for piece in template.generate(self.names(variables), messages=plain):
                pieces.append(piece)
                if (length := length + len(piece)) > _MOST_CHARACTERS:
                    refuse_messages(f"they come to more than {_MOST_CHARACTERS:,} characters")
        except InputError:
            raise
        except (jinja2.TemplateSyntaxError, jinja2.exceptions.SecurityError) as error:
            raise FileError(
                f"The model's chat template is invalid or unsafe ({error}). "
                "Skip it with --raw or raw=True."
            ) from error
        except Exception as error:  # a template's expressions can raise anything
            refuse_messages(f"{type(error).__name__}: {error}")
        return "".join(pieces)

    def names(self, variables: Mapping[str, object]) -> dict[str, object]:
        """All that the template is given, besides the messages."""
        unset = {"tools": None, "documents": None, "add_generation_prompt": False}
        return {**self.special_tokens, **unset, **variables}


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
        refuse_messages("the last one is the assistant's, and has no text to continue")
    last = parts[places[-1]]
    parts[places[-1]] = {**last, "text": f"{last['text']}{mark}"}
    return {**message, "content": parts}
