"""Chooses the next token from logits."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import Array
from rushlight.tasks.generation.adjustments import Adjustments
from rushlight.tasks.generation.recipe import GenerationRecipe

_TOP_H_CANDIDATES = 100


@dataclass(frozen=True)
class Sampler:
    recipe: GenerationRecipe
    adjustments: Adjustments
    random: np.random.Generator

    def choose(self, logits: Array, sequence: list[int]) -> int:
        logits = self.adjustments.apply(logits, sequence)
        best = int(logits.argmax())
        if not np.isfinite(logits[best]):
            raise ExecutionError(
                f"The model gave a logit of {logits[best]}, so no token can be chosen. "
                "If it is quantised, compile it with wider weights."
            )
        if self.recipe.temperature == 0:
            return best
        tokens, weights = candidates(logits, self.recipe)
        totals = weights.cumsum()
        return int(tokens[totals.searchsorted(self.random.random() * totals[-1], "right")])


def candidates(logits: Array, recipe: GenerationRecipe) -> tuple[Array, Array]:
    """The tokens that may be drawn, and weights in proportion to their probabilities.

    Each filter sees what the last one left, in transformers' order.
    """

    def weigh(tokens: Array) -> Array:
        scores = logits[tokens].astype(np.float64)
        with np.errstate(over="ignore", under="ignore"):
            return np.asarray(np.exp((scores - scores.max()) / recipe.temperature))

    tokens: Array = np.arange(len(logits))
    if recipe.top_h is not None:
        tokens = _largest(logits, _TOP_H_CANDIDATES)
        tokens = tokens[_within_entropy(weigh(tokens), recipe.top_h)]
    if recipe.top_k:
        tokens = tokens[_largest(logits[tokens], recipe.top_k)]
    weights = weigh(tokens)
    filters: list[tuple[Callable[[Array, float], Array], float, bool]] = [
        (_nucleus, recipe.top_p, recipe.top_p < 1),
        (_near_the_best, recipe.min_p, recipe.min_p > 0),
        (_typical, recipe.typical_p, recipe.typical_p < 1),
        (_above_epsilon, recipe.epsilon_cutoff, 0 < recipe.epsilon_cutoff < 1),
        (_above_eta, recipe.eta_cutoff, 0 < recipe.eta_cutoff < 1),
    ]
    for keep, setting, is_on in filters:
        if is_on:
            kept = keep(weights, setting)
            tokens, weights = tokens[kept], weights[kept]
    return tokens, weights


def _largest(scores: Array, count: int) -> Array:
    """The places of so many, and of any that tie with the last."""
    count = min(count, len(scores))
    return np.flatnonzero(scores >= np.partition(scores, -count)[-count])


def _nucleus(weights: Array, share: float) -> Array:
    """The places of the fewest weights that make up a share of the total."""
    total = weights.sum()
    # Those below this floor cannot add up to the rest, and sorting them would be most of the work.
    likely = np.flatnonzero(weights >= (1 - share) * total / len(weights))
    order = likely[np.argsort(-weights[likely], kind="stable")]
    return order[: weights[order].cumsum().searchsorted(share * total) + 1]


def _near_the_best(weights: Array, share: float) -> Array:
    return np.flatnonzero(weights >= share * weights.max())


def _within_entropy(weights: Array, share: float) -> Array:
    """The likeliest, for as long as they hold no more than a share of the entropy."""
    order = np.argsort(-weights, kind="stable")
    probabilities, surprises = _surprises(weights[order])
    entropies = (probabilities * surprises).cumsum()
    return order[: max(entropies.searchsorted(share * entropies[-1], "right"), 1)]


def _typical(weights: Array, share: float) -> Array:
    """Those whose surprise is nearest to the entropy, up to a share of the probability."""
    probabilities, surprises = _surprises(weights)
    distances = np.abs(surprises - probabilities @ surprises)
    order = np.argsort(distances)
    last = min(int(probabilities[order].cumsum().searchsorted(share)), len(order) - 1)
    return np.flatnonzero(distances <= distances[order[last]])


def _above_epsilon(weights: Array, epsilon: float) -> Array:
    return np.flatnonzero(weights >= min(epsilon * weights.sum(), weights.max()))


def _above_eta(weights: Array, eta: float) -> Array:
    probabilities, surprises = _surprises(weights)
    return _above_epsilon(weights, min(eta, math.sqrt(eta) * math.exp(-probabilities @ surprises)))


def _surprises(weights: Array) -> tuple[Array, Array]:
    """The probabilities, and their negative logarithms, which are kept finite."""
    probabilities = weights / weights.sum()
    return probabilities, -np.log(np.maximum(probabilities, np.finfo(np.float64).tiny))
