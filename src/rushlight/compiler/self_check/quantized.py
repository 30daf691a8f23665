"""Holds quantised code to the quantised reference, and measures what that reference has lost.

A value on the edge of two steps may round either way, and later layers magnify that. So the code
may differ from its reference by about as much as the reference differs from eager, and no more.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight.compiler.capture import Capture
from rushlight.compiler.self_check import REMEDY, checking, describe_coverage
from rushlight.compiler.self_check.comparison import TOLERANCES, errors, form_difference, largest
from rushlight.compiler.self_check.outcomes import Coverage, expected_outcome, run_example
from rushlight.errors import ExecutionError, InputError, MismatchError
from rushlight.format.program import ProgramFile

_MARGIN = 2


class QuantizedOracle:
    def __init__(self, reference: ProgramFile, captured: Capture) -> None:
        self._captured = captured
        with checking(captured):
            self._runs = [(x, run_example(reference, x, Coverage())) for x in captured.examples]

    def describe_error(self) -> list[str]:
        shares = [
            _typical(errors(outcome[place], exact)) / (_typical(exact) or 1)
            for example, outcome in self._runs
            for place, exact in expected_outcome(example).items()
            if place.startswith("output") and _are_comparable(outcome[place], exact)
        ]
        line = "On the example inputs, the error against fp32 is {:.2%} (root mean square)."
        return [line.format(max(shares))] if shares else []

    def check(
        self, file: ProgramFile, optional: Sequence[str], computes_in_half: bool
    ) -> list[str]:
        coverage = Coverage(optional)
        for example, reference in self._runs:
            try:
                with checking(self._captured):
                    actual = run_example(file, example, coverage)
            except (ExecutionError, InputError) as error:
                raise _mismatch(example.method, f"it failed ({error})") from error
            floats = "float16" if computes_in_half else "float32", example.narrowest_float
            tolerance = max(TOLERANCES[name] for name in floats)
            for place, exact in expected_outcome(example).items():
                if problem := _difference(actual[place], reference[place], exact, tolerance):
                    raise _mismatch(example.method, f"{place} {problem}")
        methods = [*dict.fromkeys(example.method for example, _ in self._runs)]
        return describe_coverage(file, methods, coverage, "the quantised reference")


def _difference(actual: Any, reference: Any, exact: Any, tolerance: float) -> str | None:
    if problem := form_difference(actual, reference, sizes_may_differ=True):
        return problem
    if _are_comparable(actual, exact) and _are_comparable(reference, exact):
        error, lost = (_typical(errors(x, reference)) for x in (actual, exact))
        if error > _MARGIN * lost + tolerance * largest(exact):
            return f"differs by {error:.3g}, where quantising lost only {lost:.3g}"
    return None


def _are_comparable(actual: Any, exact: Any) -> bool:
    return isinstance(exact, np.ndarray) and exact.dtype.kind == "f" and actual.shape == exact.shape


def _typical(array: Any) -> float:
    with np.errstate(all="ignore"):
        return float(np.sqrt(np.square(array, dtype=np.float64).mean())) if array.size else 0.0


def _mismatch(method: str, problem: str) -> MismatchError:
    return MismatchError(
        f"The quantised method {method!r} disagrees with its reference on the example inputs: "
        f"{problem}. {REMEDY}"
    )
