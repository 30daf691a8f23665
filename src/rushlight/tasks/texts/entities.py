"""The names in a text: a label for each token, which may be joined into words and phrases."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from rushlight.tasks.texts.base import TextTask


@dataclass(frozen=True)
class Entities(TextTask):
    labels: list[str]
    unknown_id: int | None
    marks_subwords: bool
    """Whether a token within a word has a prefix, such as ##. If not, spaces divide words."""

    def describe(self, result: Any) -> Iterable[str]:
        width = max((len(_label_of(entity)) for entity in result), default=0)
        lines = [f"{x['score']:7.1%}  {_label_of(x):{width}}  {x['word']}" for x in result]
        return lines or ["No entities."]


def _label_of(entity: dict[str, Any]) -> str:
    return str(entity["entity"] if "entity" in entity else entity["entity_group"])
