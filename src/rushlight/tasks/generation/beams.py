"""Beam search, which keeps and ranks sequences as transformers does."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import Array

Step: TypeAlias = Callable[[Sequence[list[int]]], Array]
"""Gives a row of logits for each sequence."""
Adjust: TypeAlias = Callable[[Array, list[int]], Array]
"""Gives one sequence's log-probabilities after its penalties and bans. It may work in place."""

_BLOCK = 256


@dataclass(frozen=True)
class Beams:
    count: int
    length_penalty: float = 1.0
    early_stopping: bool | Literal["never"] = False

    def score(self, log_probability: float, length: int) -> float:
        return float(log_probability / length**self.length_penalty)


class Hypothesis(NamedTuple):
    tokens: list[int]
    """Those after the prompt, with the one that ended them."""
    score: float
    log_probability: float


class _Beam(NamedTuple):
    sequence: list[int]
    log_probability: float


def search(
    step: Step,
    adjust: Adjust,
    prompt: list[int],
    beams: Beams,
    end_tokens: Collection[int],
    max_tokens: int,
    also_ends: Callable[[list[int]], bool] = lambda _: False,
) -> Hypothesis:
    """The best continuation of the prompt."""
    running = [_Beam(prompt, 0.0)]
    finished: list[Hypothesis] = []
    wanted = beams.count * max(2, 1 + len(end_tokens))  # so that enough of them do not end
    for length in range(1, max_tokens + 1):
        candidates, running = _continuations(step, adjust, running, wanted), []
        for rank, (sequence, total) in enumerate(candidates):
            if not (length == max_tokens or sequence[-1] in end_tokens or also_ends(sequence)):
                running.append(_Beam(sequence, total))
            elif rank < beams.count:
                tokens = sequence[len(prompt) :]
                finished.append(Hypothesis(tokens, beams.score(total, length), total))
        finished.sort(key=lambda hypothesis: -hypothesis.score)
        del running[beams.count :], finished[beams.count :]
        if not running or _is_settled(beams, running[0], finished, length, max_tokens):
            break
    if max_tokens and not finished:
        raise ExecutionError(
            "The model left no token that can be chosen. If it is quantised, compile it with "
            "wider weights."
        )
    return finished[0] if finished else Hypothesis([], 0.0, 0.0)


def _continuations(step: Step, adjust: Adjust, running: list[_Beam], count: int) -> list[_Beam]:
    """The likeliest that are one token longer, best first."""
    scores = log_softmax(step([beam.sequence for beam in running]))
    for row, beam in zip(scores, running, strict=True):
        np.add(adjust(row, beam.sequence), np.float32(beam.log_probability), out=row)
    parents, tokens = np.divmod(_largest(scores.ravel(), count), scores.shape[1])
    return [
        _Beam([*running[parent].sequence, token], float(scores[parent, token]))
        for parent, token in zip(parents.tolist(), tokens.tolist(), strict=True)
    ]


def _is_settled(
    beams: Beams, best: _Beam, finished: list[Hypothesis], length: int, max_tokens: int
) -> bool:
    """Whether no running beam is expected to displace a finished one."""
    if len(finished) < beams.count:
        return False
    if beams.early_stopping == "never" and beams.length_penalty > 0:
        length = max_tokens
    hope = beams.score(best.log_probability, length)
    return beams.early_stopping is True or hope <= finished[-1].score


def log_softmax(logits: Array) -> Array:
    scores: Array = logits - logits.max(axis=1, keepdims=True)
    for row in scores:  # one at a time stays in the processor's cache
        row -= np.log(np.exp(row).sum())
    return scores


def _largest(scores: Array, count: int) -> Array:
    """The places of so many, best first, or of all that are possible if those are fewer."""
    # So many blocks each hold a score as high as this floor, and few others are above it.
    peaks = np.sort(np.maximum.reduceat(scores, np.arange(0, len(scores), _BLOCK)))
    floor = peaks[-count] if len(peaks) >= count else -np.inf
    places = np.flatnonzero(scores >= max(floor, np.finfo(scores.dtype).min))
    return places[np.argsort(-scores[places], kind="stable")[:count]]
