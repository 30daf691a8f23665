"""Builds HTML in which anything that is not already markup stays text."""

from collections.abc import Iterable
from html import escape

_VOID = {"input"}


class Html(str):
    """Markup that is known to be safe."""


def tag(name: str, /, *children: str, **attributes: object) -> Html:
    """`class_` stands for class."""
    spelled = "".join(f' {key.rstrip("_")}="{escape(str(x))}"' for key, x in attributes.items())
    inside = "".join(x if isinstance(x, Html) else escape(x) for x in children)
    return Html(f"<{name}{spelled}>{inside}" + ("" if name in _VOID else f"</{name}>"))


def table(rows: Iterable[Iterable[str]]) -> Html:
    return tag("table", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
