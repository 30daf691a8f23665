"""The labels of a text, or of a pair of texts, which is also how a reranker scores."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from rushlight.tasks.labels import Scoring
from rushlight.tasks.texts.base import TextTask


@dataclass(frozen=True)
class Classification(TextTask):
    SHOWN: ClassVar = {"top_k": 5, "truncation": True}

    labels: list[str]
    scoring: Scoring

    def in_list(self, result: Any, options: Mapping[str, object]) -> Any:
        return result if "top_k" in options else result[0]

    def describe(self, result: Any) -> Iterable[str]:
        is_share = self.scoring in ("softmax", "sigmoid")
        style = "7.1%" if is_share and all(0 <= x["score"] <= 1 for x in result) else "7.4g"
        return (f"{entry['score']:{style}}  {entry['label']}" for entry in result)
