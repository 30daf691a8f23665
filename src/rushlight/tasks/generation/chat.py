"""Renders a conversation with a model's chat template, which is untrusted code."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn, TypeAlias

from rushlight.errors import FileError, InputError
from rushlight.tasks.assets import Asset, import_extra

Message: TypeAlias = Mapping[str, Any]

_MOST_CHARACTERS = 1 << 25


@dataclass(frozen=True)
class ChatTemplate(Asset):
    NAME = "chat.json"

    source: str
    special_tokens: dict[str, str]
    """By the names that templates know them by, such as "bos_token"."""

    def render(self, messages: Sequence[Message]) -> str:
        """The text that asks for the assistant's next message."""
        jinja2 = import_extra("jinja2", "A chat template")
        variables = {"tools": None, "documents": None, "add_generation_prompt": True}
        pieces, length = [], 0
        try:
            template = _compile(self.source)
            for piece in template.generate(self.special_tokens, messages=messages, **variables):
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


@lru_cache(maxsize=8)
def _compile(source: str) -> Any:
    """In Jinja's sandbox, with the dialect that templates on the hub are written in."""
    from jinja2 import ext, sandbox

    class AssistantMarks(ext.Extension):
        """{% generation %} marks what training learns from, and changes no text."""

        tags = {"generation"}  # noqa: RUF012

        def parse(self, parser: Any) -> Any:
            next(parser.stream)
            return parser.parse_statements(("name:endgeneration",), drop_needle=True)

    environment = sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[AssistantMarks, ext.loopcontrols]
    )
    environment.filters["tojson"] = _to_json
    functions = {"raise_exception": _refuse, "strftime_now": _format_now}
    return environment.from_string(source, globals=functions)


def _refuse(reason: str) -> NoReturn:
    raise InputError(f"The model's chat template cannot take these messages: {reason}")


def _format_now(pattern: str) -> str:
    return datetime.now().strftime(pattern)


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own filter escapes for HTML."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )
