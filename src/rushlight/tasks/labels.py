"""A classifier's labels. Their scores here serve the compiler's checks, and older files' images."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.tasks.assets import Asset

Scoring: TypeAlias = Literal["softmax", "sigmoid", "tanh", "raw"]


@dataclass(frozen=True)
class Labels(Asset):
    NAME = "labels.json"

    names: list[str]
    scoring: Scoring

    @property
    def suggest_pairs(self) -> bool:
        """Whether they are those of a reranker, or of a model of entailment."""
        is_bare_score = self.names == ["LABEL_0"] and self.scoring == "sigmoid"
        return is_bare_score or any(name.lower().startswith("entail") for name in self.names)

    def scores(self, logits: Array) -> Array:
        logits = logits.astype(np.float64)
        if self.scoring == "raw":
            return logits
        if self.scoring == "tanh":
            return np.tanh(logits)
        if self.scoring == "softmax":
            powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
            return np.asarray(powers / powers.sum(axis=-1, keepdims=True))
        return np.asarray(np.exp(logits - np.logaddexp(0, logits)))

    def top(self, logits: Array, count: int | None = None) -> list[dict[str, Any]]:
        scores = self.scores(logits)
        best = np.argsort(-scores, kind="stable")[:count]
        return [{"label": self.names[place], "score": float(scores[place])} for place in best]
