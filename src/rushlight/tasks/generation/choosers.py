"""The two ways to a sequence's next token: one draw at a time, or a search for the best of all."""

import time
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from typing import Protocol

from rushlight.format.dtypes import Array
from rushlight.tasks.generation.adjustments import Adjustments
from rushlight.tasks.generation.beams import Step, log_softmax, search
from rushlight.tasks.generation.recipe import GenerationRecipe
from rushlight.tasks.generation.sampling import Sampler


@dataclass(frozen=True)
class Limits:
    max_tokens: int
    context: int
    stop_tokens: Set[int]
    stop_strings: Sequence[str]
    ends_in_stop: Callable[[list[int]], bool]
    """Finds stop strings among tokens, so they may begin in the prompt or hold special tokens."""


class Chooser(Protocol):
    def next_token(self, step: Step, sequence: list[int]) -> int: ...

    def is_out_of_time(self, sequence: list[int], seconds: float) -> bool: ...


@dataclass(frozen=True)
class Drawing:
    sampler: Sampler

    def next_token(self, step: Step, sequence: list[int]) -> int:
        return self.sampler.choose(step([sequence])[0], sequence)

    def is_out_of_time(self, sequence: list[int], seconds: float) -> bool:
        return _is_late(self.sampler.recipe, seconds)


class Searching:
    """No token is certain until the search is over, so all of it runs before the first."""

    def __init__(self, recipe: GenerationRecipe, adjustments: Adjustments, limits: Limits) -> None:
        self._recipe, self._adjustments, self._limits = recipe, adjustments, limits
        self._best: list[int] = []

    def next_token(self, step: Step, sequence: list[int]) -> int:
        self._best = self._best or [*sequence, *self._search(step, list(sequence))]
        return self._best[len(sequence)]

    def is_out_of_time(self, sequence: list[int], seconds: float) -> bool:
        """Only time ends a search where no other limit does."""
        return len(sequence) == len(self._best)

    def _search(self, step: Step, start: list[int]) -> list[int]:
        recipe, limits, started = self._recipe, self._limits, time.perf_counter()

        def ends(sequence: list[int]) -> bool:
            return _is_late(recipe, time.perf_counter() - started) or limits.ends_in_stop(sequence)

        most = min(limits.max_tokens, limits.context + 1 - len(start))
        return search(
            step, self._adjust, start, recipe.beams, limits.stop_tokens, most, ends
        ).tokens

    def _adjust(self, scores: Array, sequence: list[int]) -> Array:
        scores = self._adjustments.apply(scores, sequence)
        return log_softmax(scores[None])[0] if self._recipe.renormalize_logits else scores


def _is_late(recipe: GenerationRecipe, seconds: float) -> bool:
    return recipe.max_time is not None and seconds > recipe.max_time
