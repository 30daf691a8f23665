"""Turns a classifier's logits into its best labels."""

from collections.abc import Sequence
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
            return softmax(logits)
        return np.asarray(np.exp(logits - np.logaddexp(0, logits)))

    def top(self, logits: Array, count: int | None = None) -> list[dict[str, Any]]:
        return ranked(self.names, self.scores(logits), count)


def ranked(names: Sequence[str], scores: Array, count: int | None = None) -> list[dict[str, Any]]:
    """The best labels with their scores, best first."""
    best = np.argsort(-scores, kind="stable")[:count]
    return [{"label": names[place], "score": float(scores[place])} for place in best]


def softmax(logits: Array) -> Array:
    """Along the last axis."""
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True), dtype=np.float64)
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))
