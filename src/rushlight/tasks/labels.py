"""Turns a classifier's logits into its best labels."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.tasks.assets import Asset


@dataclass(frozen=True)
class Labels(Asset):
    NAME = "labels.json"

    names: list[str]
    scoring: Literal["softmax", "sigmoid", "raw"]

    def scores(self, logits: Array) -> Array:
        logits = logits.astype(np.float64)
        if self.scoring == "raw":
            return logits
        total = (
            np.logaddexp.reduce(logits) if self.scoring == "softmax" else np.logaddexp(0, logits)
        )
        return np.asarray(np.exp(logits - total))

    def top(self, logits: Array, count: int = 5) -> list[tuple[str, float]]:
        """The best labels for one row of logits, with their scores, best first."""
        scores = self.scores(logits)
        best = np.argsort(-scores, kind="stable")[:count]
        return [(self.names[index], float(scores[index])) for index in best]
