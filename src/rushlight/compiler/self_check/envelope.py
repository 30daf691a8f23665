"""Tells what a tie or rounding explains from a fault, an element at a time.

Eager PyTorch makes the call again and again, rounding otherwise each time. An element is explained
if these reruns give its value too, or if they scatter and it lies among them. Only eager has a say
in this, so a wrong program cannot widen its own excuse.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from rushlight.compiler.capture import Example, Oracle, Outcome
from rushlight.compiler.self_check.comparison import allowance, errors, too_far
from rushlight.format.dtypes import Array

_RERUNS = (1, 3, 8, 32)
"""It stops at the first of these counts that explains everything."""
_RERUNS_FOR_A_WIDE_TIE = 128
_FEW_VALUES = 4
"""Any more, and the reruns may have missed one."""
_FAR_APART = 1000
"""Values that span this many tolerances may be a tie's candidates, with nothing right between."""
_FEW_SHAPES = 2


class Envelope:
    def __init__(self, oracle: Oracle, calls: Sequence[Example], places: frozenset[str]) -> None:
        """Of these places, after the last of these calls in a row."""
        self._oracle, self._calls, self.places = oracle, calls, places
        self._outcomes: list[Outcome] = [calls[-1].outcome]
        self._seeds = 0

    def is_repeatable(self, place: str, tolerance: float) -> bool:
        """If eager moves when nothing is changed, that its reruns move explains nothing."""
        first, *again = (np.asarray(outcome[place]) for outcome in self._repetitions)
        return all(x.shape == first.shape and not len(too_far(x, first, tolerance)) for x in again)

    @cached_property
    def _repetitions(self) -> list[Outcome]:
        outcomes = (call.outcome for call in self._oracle.repetitions(self._calls))
        return [{at: outcome[at] for at in self.places} for outcome in outcomes]

    def unexplained(self, place: str, actual: Array, tolerance: float) -> Array | None:
        """The flat positions of the elements at fault, or None if the very shape is."""
        wrong = None
        for count in _RERUNS:
            samples = self._samples(place, count)
            if alike := [sample for sample in samples if sample.shape == actual.shape]:
                outside = _outside(actual, alike, tolerance)
                wrong = outside if wrong is None else np.intersect1d(wrong, outside)
                if not len(wrong):
                    return wrong
        if len({sample.shape for sample in samples}) > _FEW_SHAPES:
            # Several elements come and go, and the rest move up. No rerun need match.
            return np.arange(0) if _is_like_selections(actual, samples, tolerance) else None
        if wrong is None:
            return None
        if _is_no_stranger(actual, alike, wrong, tolerance):
            return wrong[:0]
        gaps = _gaps(_at(wrong, alike))
        if (_count_values(gaps, allowance(alike[0], tolerance)) > _FEW_VALUES).all():
            more = self._samples(place, _RERUNS_FOR_A_WIDE_TIE)
            alike = [sample for sample in more if sample.shape == actual.shape]
            return np.intersect1d(wrong, _outside(actual, alike, tolerance))
        return wrong

    def _samples(self, place: str, count: int) -> list[Array]:
        for seed in range(self._seeds, count):
            if rerun := self._oracle.rerun(self._calls, seed):
                outcome = rerun.outcome
                self._outcomes.append({at: outcome[at] for at in self.places})
        self._seeds = max(self._seeds, count)
        return [np.asarray(outcome[place]) for outcome in self._outcomes]


def _outside(actual: Array, samples: list[Array], tolerance: float) -> Array:
    wrong = too_far(actual, samples[0], tolerance)
    allowed = allowance(samples[0], tolerance)
    seen = _at(wrong, samples)
    nearest = errors(actual.ravel()[wrong], seen).min(0)
    gaps = _gaps(seen)
    span, values = gaps.sum(0), _count_values(gaps, allowed)
    # The candidates of a tie soon come round again, and those of rounding never do.
    most = np.where(span > _FAR_APART * allowed, 2.6 * len(samples) ** 0.5, _FEW_VALUES)
    return np.asarray(wrong[nearest > allowed + (values > most) * span])


def _at(positions: Array, samples: list[Array]) -> Array:
    return np.stack([sample.ravel()[positions] for sample in samples])


def _count_values(gaps: Array, allowed: float) -> Array:
    return np.asarray((gaps > allowed).sum(0) + 1)


def _gaps(seen: Array) -> Array:
    """Between each element's values, in order. A NaN or an infinity is no distance from any."""
    ordered = np.sort(seen, 0)
    gaps = errors(ordered[1:], ordered[:-1])
    return np.where(np.isfinite(gaps), gaps, 0)


def _is_no_stranger(actual: Array, samples: list[Array], wrong: Array, tolerance: float) -> bool:
    """Whether the reruns lie outside one another about as often, and as far.

    They do where one rounding to a grid sets off others, each too rare to be seen twice.
    """
    counts, jumps = [], [0.0]
    for sample, others in _each_with_the_others(samples):
        if len(own := _outside(sample, others, tolerance)):
            counts.append(len(own))
            jumps.append(_furthest(sample, others, own))
    is_usual = len(counts) >= 2 and len(wrong) <= 2 * max(counts)
    return is_usual and _furthest(actual, samples, wrong) <= 2 * max(filter(np.isfinite, jumps))


def _furthest(actual: Array, samples: list[Array], positions: Array) -> float:
    return float(errors(actual.ravel()[positions], _at(positions, samples)).min(0).max())


def _is_like_selections(actual: Array, samples: list[Array], tolerance: float) -> bool:
    """Whether it has about their size, and no more values that they lack than one of them has."""
    allowed = max(allowance(sample, tolerance) for sample in samples)

    def count_new(array: Array, others: list[Array]) -> int:
        pool, values = np.unique(np.concatenate(others, axis=None)), array.ravel()
        if not len(pool):
            return len(values)
        above = np.searchsorted(pool, values)
        neighbours = pool[np.clip([above - 1, above], 0, len(pool) - 1)]
        return int(np.count_nonzero(errors(values, neighbours).min(0) > allowed))

    sizes = np.array([sample.shape for sample in samples])
    usual = max(count_new(*pair) for pair in _each_with_the_others(samples))
    is_near = (np.abs(sizes - actual.shape).min(0) <= np.ptp(sizes, axis=0)).all()
    return bool(is_near) and count_new(actual, samples) <= 2 * usual


def _each_with_the_others(samples: list[Array]) -> Iterator[tuple[Array, list[Array]]]:
    """Half of them are enough."""
    for number in range(1, len(samples), 2):
        yield samples[number], samples[:number] + samples[number + 1 :]
