"""Chooses the next token from logits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import Array


@dataclass(frozen=True)
class Sampler:
    """The settings apply in transformers' order: the penalty, temperature, top-k, then top-p."""

    temperature: float
    top_k: int
    top_p: float
    repetition_penalty: float
    random: np.random.Generator

    def choose(self, logits: Array, history: Sequence[int]) -> int:
        if self.repetition_penalty != 1:
            logits = _penalize(logits, history, self.repetition_penalty)
        best = int(logits.argmax())
        if not np.isfinite(logits[best]):
            raise ExecutionError(
                f"The model gave a logit of {logits[best]}, so no token can be chosen. "
                "If it is quantised, compile it with wider weights."
            )
        if self.temperature == 0:
            return best
        tokens, weights = self.candidates(logits)
        totals = weights.cumsum()
        return int(tokens[totals.searchsorted(self.random.random() * totals[-1], "right")])

    def candidates(self, logits: Array) -> tuple[Array, Array]:
        """The tokens that may be drawn, and weights in proportion to their probabilities."""
        tokens: Array = np.arange(len(logits))
        if 0 < self.top_k < len(logits):
            tokens = np.flatnonzero(logits >= np.partition(logits, -self.top_k)[-self.top_k])
            logits = logits[tokens]
        with np.errstate(over="ignore", under="ignore"):
            weights = np.exp((logits - logits.max()).astype(np.float64) / self.temperature)
        if self.top_p == 1:
            return tokens, weights
        kept = _nucleus(weights, self.top_p)
        return tokens[kept], weights[kept]


def _nucleus(weights: Array, share: float) -> Array:
    """The places of the fewest weights that make up a share of the total."""
    total = weights.sum()
    # Those below this floor cannot add up to the rest, and sorting them would be most of the work.
    likely = np.flatnonzero(weights >= (1 - share) * total / len(weights))
    order = likely[np.argsort(-weights[likely], kind="stable")]
    return order[: weights[order].cumsum().searchsorted(share * total) + 1]


def _penalize(logits: Array, history: Sequence[int], penalty: float) -> Array:
    logits, seen = logits.copy(), np.asarray(history)
    scores = logits[seen]
    logits[seen] = np.where(scores < 0, scores * penalty, scores / penalty)
    return logits
