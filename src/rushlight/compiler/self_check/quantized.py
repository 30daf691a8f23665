"""Holds quantised code to the quantised reference, and measures what that reference has lost.

A value on the edge of two steps may round either way, and later layers magnify that. So the code may
differ from its reference by as much as the reference differs from eager, and no more.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight.compiler.capture import Capture
from rushlight.compiler.self_check import REMEDY, checking, describe_coverage
from rushlight.compiler.self_check.comparison import TOLERANCES, errors, form_difference, largest
from rushlight.compiler.self_check.outcomes import Coverage, Outcome, expected_outcome, run_example
from rushlight.errors import ExecutionError, InputError, MismatchError
from rushlight.format.program import ProgramFile

_MARGIN = 2


def reference_outcomes(reference: ProgramFile, captured: Capture) -> list[Outcome]:
    with checking(captured):
        return [run_example(reference, example, Coverage()) for example in captured.examples]


def describe_error(captured: Capture, outcomes: list[Outcome]) -> list[str]:
    shares = [
        _typical(errors(outcome[place], exact)) / (_typical(exact) or 1)
        for example, outcome in zip(captured.examples, outcomes, strict=True)
        for place, exact in expected_outcome(example).items()
        if place.startswith("output") and _are_comparable(outcome[place], exact)
    ]
    if not shares:
        return []
    return [f"On the example inputs, the error against fp32 is {max(shares):.2%} (root mean square)."]


def check_against_reference(
    file: ProgramFile, captured: Capture, outcomes: list[Outcome], optional: Sequence[str], floor: str
) -> list[str]:
    """`floor` names the float type whose tolerance applies however little was lost."""
    coverage = Coverage(optional)
    for example, reference in zip(captured.examples, outcomes, strict=True):
        try:
            with checking(captured):
                actual = run_example(file, example, coverage)
        except (ExecutionError, InputError) as error:
            raise _mismatch(example.method, f"it failed ({error})") from error
        tolerance = max(TOLERANCES[floor], TOLERANCES[example.narrowest_float])
        for place, exact in expected_outcome(example).items():
            if problem := form_difference(actual[place], reference[place], sizes_may_differ=True):
                raise _mismatch(example.method, f"{place} {problem}")
            if _are_comparable(actual[place], exact) and _are_comparable(reference[place], exact):
                error, lost = (_typical(errors(x, reference[place])) for x in (actual[place], exact))
                if error > _MARGIN * lost + tolerance * largest(exact):
                    problem = f"{place} differs by {error:.3g}, where quantising lost only {lost:.3g}"
                    raise _mismatch(example.method, problem)
    methods = [*dict.fromkeys(example.method for example in captured.examples)]
    return describe_coverage(file, methods, coverage, "the quantised reference")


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
