"""Runs what was built on the example inputs, and refuses it unless eager PyTorch agrees.

A right program can differ from eager in three ways, each of which must be shown to apply: an
output is random, it follows from a tie, or it is so small that it is only rounding error.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rushlight.compiler.capture import Capture, Example
from rushlight.compiler.ir.effects import is_random
from rushlight.compiler.ir.graph import Method, Module
from rushlight.compiler.self_check.comparison import TOLERANCES, form_difference, value_difference
from rushlight.compiler.self_check.noise import RoundingNoise
from rushlight.compiler.self_check.outcomes import (
    Coverage,
    expected_outcome,
    reached_from,
    run_example,
    target_run_here,
)
from rushlight.compiler.self_check.ties import tied_indices
from rushlight.errors import ExecutionError, FallbackWarning, InputError, MismatchError
from rushlight.format.program import ProgramFile
from rushlight.runtime.custom_ops import temporary_ops

REMEDY = (
    "`rushlight compare SOURCE --bisect` names the layer and the pass at fault (torch.export.save "
    "makes a source of any model). Please report it. "
    "If the model is itself this sensitive to rounding, pass check=False."
)


@contextmanager
def checking(captured: Capture) -> Iterator[None]:
    with warnings.catch_warnings(), temporary_ops(captured.custom_operators):
        warnings.simplefilter("ignore", FallbackWarning)
        yield


def check_against_eager(file: ProgramFile, captured: Capture, optional: Sequence[str]) -> list[str]:
    """Returns lines that say what was checked, and what was not.

    `optional` names the backends that this machine need not be able to run.
    """
    if not captured.examples:
        return ["Not checked against eager PyTorch."]
    methods = {method.name: method for method in captured.module.methods}
    caveats, coverage = [], Coverage(optional)
    with checking(captured):
        for example in captured.examples:
            caveats += _check(file, captured.module, methods[example.method], example, coverage)
    checked = dict.fromkeys(example.method for example in captured.examples)
    if skipped := [name for name in methods if name not in checked]:
        caveats.append(f"Not checked, for want of example inputs: {', '.join(skipped)}.")
    return [*describe_coverage(file, list(checked), coverage, "eager PyTorch"), *caveats]


def _check(
    file: ProgramFile, module: Module, method: Method, example: Example, coverage: Coverage
) -> list[str]:
    def mismatch(problem: str) -> MismatchError:
        return MismatchError(
            f"The compiled method {method.name!r} disagrees with eager PyTorch on the example "
            f"inputs: {problem}. {REMEDY}"
        )

    try:
        actual = run_example(file, example, coverage)
    except (ExecutionError, InputError) as error:
        raise mismatch(f"eager ran, but it failed ({error})") from error
    expected = expected_outcome(example)
    if actual.keys() != expected.keys():
        unmatched = sorted(actual.keys() ^ expected.keys())
        raise mismatch(f"only one of them has {', '.join(unmatched)}")

    tolerance = TOLERANCES[example.narrowest_float]
    drawn = [output for node in method.body.walk() if is_random(node) for output in node.outputs]
    random = reached_from(drawn, method)
    problems = {}
    for place, wanted in expected.items():
        if problem := form_difference(actual[place], wanted, sizes_may_differ=place in random):
            raise mismatch(f"{place} {problem}")
        if place not in random and (problem := value_difference(actual[place], wanted, tolerance)):
            problems[place] = problem

    excuses = {place: "is random" for place in expected if place in random}
    if problems:
        tied = reached_from(tied_indices(module, method, example, tolerance), method)
        noise = RoundingNoise(file, example, actual, coverage)
        for place, problem in problems.items():
            if place in tied:
                excuses[place] = "follows from a tie, which may be broken either way"
            elif noise.explains(place, expected[place]):
                excuses[place] = "cancels down to rounding error"
            else:
                raise mismatch(f"{place} {problem}")
    return [
        f"In {method.name}, {place} {excuse}, so its values were not held to eager's."
        for place, excuse in excuses.items()
    ]


def describe_coverage(
    file: ProgramFile, methods: list[str], coverage: Coverage, oracle: str
) -> list[str]:
    ran = target_run_here(file)
    targets = [f"{lib.platform}:{level}" for lib in file.libraries for level in lib.levels]
    not_run = [target for target in targets if target != ran]
    backends = [name for name in coverage.optional if name in coverage.ran]
    where = " and ".join([*backends, f"native ({ran})"] if ran else backends) or "reference"
    lines = [f"Checked {', '.join(methods)} against {oracle} on {where}."]
    lines += [f"Not run here: {', '.join(not_run)}."] if not_run else []
    return lines + [
        f"Some {backend} regions were checked on NumPy instead: {reason}"
        for backend, reason in coverage.fallbacks
    ]
