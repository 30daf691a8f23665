"""Runs what was built, wherever this machine can, and refuses it unless eager PyTorch agrees."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from rushlight.compiler.capture import Capture, Example
from rushlight.compiler.self_check.emulation import CannotRunError, Emulated
from rushlight.compiler.self_check.findings import disagreement
from rushlight.compiler.self_check.judge import Judge
from rushlight.compiler.self_check.machines import (
    Coverage,
    InProcess,
    Machine,
    Written,
    host_machines,
    native_machines,
)
from rushlight.errors import RushlightError
from rushlight.format.program import ProgramFile
from rushlight.format.steps import PORTABLE
from rushlight.reference.interpreter import REFERENCE
from rushlight.sdk.bundle.writer import Ingredients

_CHEAP_FLOPS = 10**9
"""A level that is not this CPU's best makes every call only if they come to less than this."""


@dataclass(frozen=True)
class Scope:
    """What `rushlight compare` may change about the check."""

    method: str | None = None
    tolerance: float | None = None


def check_file(
    written: Written, judge: Judge, ingredients: Ingredients, optional: Sequence[str], scope: Scope
) -> None:
    """Adds to the judge's findings what was checked, and what was not.

    `optional` names the backends that this machine need not be able to run.
    """
    captured, findings, coverage = judge.captured, judge.findings, Coverage(optional)
    file = written.file
    best, *others = host_machines(written, captured, coverage)
    hold(best, judge, scope)
    for machine in others:
        _hold_briefly(machine, judge, scope)
    ran = [machine.name for machine in (best, *others) if machine.name not in (REFERENCE, PORTABLE)]

    if ingredients.code and ingredients.code.ids:
        ran += _emulate(file, judge, ingredients, scope, already_run=ran)

    backends = [
        name for name in ingredients.backends if name in coverage.ran - {"native", PORTABLE}
    ]
    backends += [f"native ({', '.join(ran)})"] * bool(ran) + [PORTABLE] * (PORTABLE in coverage.ran)
    where = " and ".join(backends) or REFERENCE
    methods = ", ".join(example.method for example in captured.examples)
    count = len(captured.examples) + len(captured.sequels)
    findings.notes.append(f"Checked {methods} against {judge.oracle} on {where}, in {count} calls.")
    for backend, why in coverage.fallbacks:
        findings.warn(f"Some {backend} regions were checked without it: {why}")


def check_libraries(file: ProgramFile, judge: Judge, scope: Scope) -> None:
    """For a file that has been checked, but with other levels of machine code."""
    for machine in native_machines(Written(file), judge.captured, Coverage()):
        _hold_briefly(machine, judge, scope)


def _hold_briefly(machine: InProcess, judge: Judge, scope: Scope) -> None:
    file, captured = machine.file, judge.captured
    is_cheap = _cost(file, captured.runs) <= _CHEAP_FLOPS
    hold(machine, judge, scope, captured.runs if is_cheap else _least(file, captured))


def hold(
    machine: Machine, judge: Judge, scope: Scope, runs: list[list[Example]] | None = None
) -> None:
    """Makes each run of calls, by default all, and raises at the first that is wrong."""
    captured = judge.captured
    with_state = _methods_with_state(captured)
    histories = {
        id(call): _history(call, run[:n], with_state)
        for run in captured.runs
        for n, call in enumerate(run)
    }
    for run in runs or captured.runs:
        for call, actual in zip(run, machine.run(run), strict=False):
            if not isinstance(actual, RushlightError):
                is_wanted = scope.method in (None, call.method)
                if is_wanted and (problem := judge.fault(histories[id(call)], actual, machine)):
                    raise disagreement(call, judge.oracle, machine.name, problem)
            elif not call.variation:
                problem = f"eager ran, but it failed ({actual})"
                raise disagreement(call, judge.oracle, machine.name, problem)
            else:
                # Export assumes things of data, such as that a mask selects something.
                judge.findings.warn(
                    f"The compiled method {call.method!r} refuses a call with {call.variation} "
                    f"that eager PyTorch takes: {actual}",
                    subject=("refusal", call.method),
                )
                if with_state:
                    break


def _methods_with_state(captured: Capture) -> set[str]:
    return {method.name for method in captured.module.methods if method.states}


def _history(call: Example, earlier: list[Example], with_state: set[str]) -> list[Example]:
    """The calls that eager makes again to explain this one: those that can bear on it."""
    if not with_state:
        return [*earlier, call]
    if call.method not in with_state and not call.states_after:
        return [call]
    return [*(each for each in earlier if each.method in with_state), call]


def _emulate(
    file: ProgramFile, judge: Judge, ingredients: Ingredients, scope: Scope, already_run: list[str]
) -> list[str]:
    """Gives the targets that ran, and warns of the rest."""
    assert ingredients.code is not None
    captured, ran, not_run = judge.captured, [], defaultdict(list)
    choices = captured.runs, _least(file, captured), [[each] for each in captured.examples]
    for platform, levels in ingredients.code.platforms.items():
        for level in levels:
            if (name := f"{platform}:{level.name}") in already_run:
                continue
            try:
                machine = Emulated(file, ingredients, platform, level)
                affordable = [runs for runs in choices if _cost(file, runs) <= machine.most_flops]
                if not affordable:
                    raise CannotRunError("the model is too large to emulate")
                hold(machine, judge, scope, affordable[0])
                ran.append(f"{name} under emulation")
            except CannotRunError as reason:
                not_run[str(reason)].append(name)
    for why, names in not_run.items():
        judge.findings.warn(f"Not run here: {', '.join(names)} ({why}).")
    return ran


def _least(file: ProgramFile, captured: Capture) -> list[list[Example]]:
    """The fewest calls that give each method varied inputs."""
    last = captured.runs[-1]
    if not {example.method for example in captured.examples} <= {call.method for call in last}:
        return captured.runs
    with_state, latest = _methods_with_state(captured), {call.method: call for call in last}
    return [[call for call in last if call.method in with_state or call is latest[call.method]]]


def _cost(file: ProgramFile, runs: list[list[Example]]) -> int:
    flops = {m.name: sum(share.flops for share in m.placement) for m in file.methods}
    return sum(flops[call.method] for run in runs for call in run)
