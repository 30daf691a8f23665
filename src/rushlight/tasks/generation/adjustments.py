"""Penalties, bans and forced tokens: what a model's settings do to its logits at each step."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rushlight.format.dtypes import Array
from rushlight.tasks.generation.recipe import GenerationRecipe


class Adjustments:
    """They apply in transformers' order, where "encoder" means the prompt.

    `start` is the sequence that is continued. The prompt is the same, unless an encoder reads it.
    """

    def __init__(
        self,
        recipe: GenerationRecipe,
        start: Sequence[int],
        max_tokens: int,
        prompt: Sequence[int] | None = None,
    ) -> None:
        self._recipe, self._prompt = recipe, list(start if prompt is None else prompt)
        self._given, self._longest = len(start), len(start) + max_tokens
        new = recipe.min_new_tokens
        self._shortest = recipe.min_length if new is None else len(start) + new
        self._biases = {tuple(tokens): bias for tokens, bias in recipe.sequence_bias}
        ends = [[token] for token in recipe.end_tokens]
        self._bans = {tuple(word): -np.inf for word in recipe.bad_words_ids if word not in ends}
        begins_forced = len(start) == 1 and recipe.forced_bos_token_id is not None
        self._first_choice = len(start) + begins_forced

    def apply(self, logits: Array, sequence: list[int]) -> Array:
        recipe, prompt, length = self._recipe, self._prompt, len(sequence)
        logits = logits.copy()
        _add_biases(logits, sequence, self._biases)
        _penalize(logits, prompt, 1 / recipe.encoder_repetition_penalty)
        _penalize(logits, sequence, recipe.repetition_penalty)
        _ban_repeats(logits, sequence, sequence, recipe.no_repeat_ngram_size)
        _ban_repeats(logits, sequence, prompt, recipe.encoder_no_repeat_ngram_size)
        _add_biases(logits, sequence, self._bans)
        if length < self._shortest:
            _ban(logits, recipe.end_tokens)
        if length == 1 and recipe.forced_bos_token_id is not None:
            _force(logits, [recipe.forced_bos_token_id])
        if length == self._longest - 1 and recipe.forced_eos_token_id:
            _force(logits, recipe.forced_eos_token_id)
        if recipe.remove_invalid_values:
            np.nan_to_num(logits, copy=False)
        if recipe.exponential_decay_length_penalty:
            start, factor = recipe.exponential_decay_length_penalty
            _favour(logits, recipe.end_tokens, factor, length - self._given - start)
        _ban(logits, recipe.suppress_tokens)
        if length == self._first_choice:
            _ban(logits, recipe.begin_suppress_tokens)
        return logits


def _add_biases(logits: Array, sequence: list[int], biases: dict[tuple[int, ...], float]) -> None:
    """Each goes to the last token of a phrase, if the sequence ends with the rest of it."""
    for (*start, last), bias in biases.items():
        if not start or sequence[-len(start) :] == start:
            logits[last] += bias


def _penalize(logits: Array, tokens: list[int], penalty: float) -> None:
    if penalty != 1:
        scores = logits[seen := np.asarray(tokens)]
        logits[seen] = np.where(scores < 0, scores * penalty, scores / penalty)


def _ban_repeats(logits: Array, sequence: list[int], source: list[int], size: int) -> None:
    """Bans whatever would complete a run of so many tokens that the source has already."""
    if 0 < size <= min(len(source), len(sequence) + 1):
        runs = sliding_window_view(np.asarray(source), size)
        begun = sequence[len(sequence) - size + 1 :]
        logits[runs[(runs[:, :-1] == begun).all(axis=1), -1]] = -np.inf


def _ban(logits: Array, tokens: Sequence[int]) -> None:
    if tokens:
        logits[list(tokens)] = -np.inf


def _force(logits: Array, tokens: Sequence[int]) -> None:
    logits[:] = -np.inf
    logits[list(tokens)] = 0


def _favour(logits: Array, tokens: list[int], factor: float, steps: int) -> None:
    for token in tokens:
        if steps > 0 and np.isfinite(logits[token]):
            logits[token] += abs(logits[token]) * (factor**steps - 1)
