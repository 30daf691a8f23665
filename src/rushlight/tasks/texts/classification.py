"""The labels of a text, or of a pair of texts, which is also how a reranker scores."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from rushlight.runtime.model import Model
from rushlight.tasks.labels import Labels, Scoring
from rushlight.tasks.options import require_choice, require_count, require_query
from rushlight.tasks.texts.reader import Reader, TextTask, as_texts

_REMEDY = "Shorten it, or have it cut with `truncation` (--truncation)."
_SCORINGS: dict[str, Scoring] = {"softmax": "softmax", "sigmoid": "sigmoid", "none": "raw"}


@dataclass(frozen=True)
class Classification(TextTask):
    SHOWN: ClassVar = {"top_k": 5, "truncation": True}

    labels: list[str]
    scoring: Scoring

    def answer(
        self,
        model: Model,
        inputs: Sequence[Any],
        *,
        query: str | None = None,
        top_k: int | None = 1,
        function_to_apply: Literal["softmax", "sigmoid", "none"] | None = None,
        truncation: bool | None = None,
    ) -> Iterable[Any]:
        """sentence-transformers cuts a pair that is too long, and the pipeline refuses a text."""
        if query is not None:
            require_query(query)
        require_count("top_k", count := len(self.labels) if top_k is None else top_k)
        if function_to_apply is not None:
            require_choice("function_to_apply", function_to_apply, _SCORINGS)
        labels = Labels(self.labels, _SCORINGS.get(function_to_apply or "", self.scoring))
        reader = Reader.of(model)
        cuts = reader.recipe.needs_pairs if truncation is None else truncation
        rows = reader.encoder.encode(as_texts(inputs), query, lambda _: None if cuts else _REMEDY)
        for outputs in reader.outputs(model, rows, "logits"):
            yield labels.top(outputs["logits"], count)

    def in_list(self, result: Any, options: Mapping[str, object]) -> Any:
        return result if "top_k" in options else result[0]

    def describe(self, result: Any) -> Iterable[str]:
        is_share = self.scoring in ("softmax", "sigmoid")
        style = "7.1%" if is_share and all(0 <= x["score"] <= 1 for x in result) else "7.4g"
        return (f"{entry['score']:{style}}  {entry['label']}" for entry in result)
