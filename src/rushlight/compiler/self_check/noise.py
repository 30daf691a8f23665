"""Tells an output that is only rounding error, such as the mean of centred values, from a fault.

Such an output changes as much when the inputs and weights move by their last few bits.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from rushlight.compiler.capture import Example
from rushlight.compiler.self_check.comparison import errors, largest
from rushlight.compiler.self_check.outcomes import Coverage, Outcome, run_example
from rushlight.errors import ExecutionError
from rushlight.format.program import ProgramFile

_TRIALS = 4
_NUDGE_IN_STEPS = 2
_MARGIN = 8

_CEILING = 1e-3
"""As a share of the largest argument, or of one. A jump such as floor's is never noise."""


class RoundingNoise:
    def __init__(
        self, file: ProgramFile, example: Example, actual: Outcome, coverage: Coverage
    ) -> None:
        self._file = file
        self._example = example
        self._actual = actual
        self._coverage = coverage
        self._random = np.random.default_rng(0)

    def explains(self, place: str, expected: Any) -> bool:
        actual, expected = np.asarray(self._actual[place]), np.asarray(expected)
        if expected.dtype.kind not in "fc":
            return False
        error = np.max(errors(actual, expected))
        if error > _CEILING * self._scale:
            return False
        moved = [np.asarray(outcome[place]) for outcome in self._nudged_outcomes]
        spread = [largest(errors(other, actual)) for other in moved if other.shape == actual.shape]
        return bool(error <= _MARGIN * max(spread, default=0))

    @cached_property
    def _scale(self) -> float:
        arguments = [v for place, v in self._actual.items() if place.startswith("argument")]
        return max([1.0, *(largest(v) for v in arguments if _is_float_array(v))])

    @cached_property
    def _nudged_outcomes(self) -> list[Outcome]:
        outcomes = []
        for _ in range(_TRIALS):
            weights = tuple(replace(w, stored=self._nudged(w.stored)) for w in self._file.weights)
            example = replace(self._example, arguments=self._nudged(self._example.arguments))
            file = replace(self._file, weights=weights)
            try:
                outcomes.append(run_example(file, example, self._coverage))
            except ExecutionError:
                continue  # The model asserts something exact about its inputs.
        return outcomes

    def _nudged(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._nudged(item) for key, item in value.items()}
        if type(value) in (list, tuple):
            return type(value)(map(self._nudged, value))
        if not _is_float_array(value):
            return value
        steps = self._random.integers(-_NUDGE_IN_STEPS, _NUDGE_IN_STEPS + 1, value.shape, np.int8)
        with np.errstate(over="ignore"):
            return np.asarray(value * (1 + steps * np.finfo(value.dtype).eps), value.dtype)


def _is_float_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "fc"
