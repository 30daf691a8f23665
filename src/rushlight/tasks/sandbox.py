"""Jinja's sandbox, with the dialect that chat templates on the hub are written in."""

import json
import re
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from types import ModuleType
from typing import TYPE_CHECKING, NoReturn, TypeVar

from rushlight.errors import InputError, MissingDependencyError
from rushlight.tasks.assets import import_extra

if TYPE_CHECKING:
    from jinja2 import Template
    from jinja2.parser import Parser
    from jinja2.sandbox import ImmutableSandboxedEnvironment

_Sandbox = TypeVar("_Sandbox", bound="ImmutableSandboxedEnvironment")

_LEAST_JINJA = (3, 1, 6)


def import_jinja() -> ModuleType:
    jinja2 = import_extra("jinja2", "A chat template")
    if tuple(map(int, re.findall(r"\d+", jinja2.__version__))) < _LEAST_JINJA:
        raise MissingDependencyError(
            f"A chat template can escape the sandbox of Jinja {jinja2.__version__}. "
            "Upgrade it: pip install --upgrade jinja2"
        )
    return jinja2


@lru_cache(maxsize=8)
def compile_template(source: str) -> "Template":
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    return with_dialect(ImmutableSandboxedEnvironment).from_string(source)


def with_dialect(sandbox: type[_Sandbox]) -> _Sandbox:
    from jinja2 import exceptions, ext, nodes, utils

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

    environment = sandbox(
        trim_blocks=True, lstrip_blocks=True, extensions=[AssistantMarks, ext.loopcontrols]
    )
    environment.filters["tojson"] = _to_json
    environment.globals.update(
        raise_exception=refuse_messages,
        strftime_now=_format_now,
        namespace=namespace,
        dict=_DictMaker(),
    )
    return environment


class _DictMaker:
    """Stands for `dict`, so that a template never holds a class and its unbound methods."""

    fromkeys = staticmethod(dict.fromkeys)

    def __call__(self, /, *args: Mapping[str, object], **kwargs: object) -> dict[str, object]:
        return dict(*args, **kwargs)


def refuse_messages(reason: str) -> NoReturn:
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
