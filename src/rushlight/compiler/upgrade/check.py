"""Holds an upgraded file's steps to the old file's bytecode on NumPy. No code of either runs.

What rounding may excuse is measured on the old bytecode alone, by running it again with each
result nudged. So wrong steps cannot widen their own excuse.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np

from rushlight.compiler.capture import TOLERANCES
from rushlight.compiler.ir.effects import VIEWS
from rushlight.compiler.ir.graph import Node
from rushlight.compiler.lifting.samples import Sample
from rushlight.compiler.self_check.comparison import errors, is_inexact, largest, too_far
from rushlight.compiler.upgrade.inputs import LIKELY_NUMBERS, draw_inputs, sizes_to_try
from rushlight.compiler.upgrade.stand_ins import StandIns
from rushlight.errors import ExecutionError, MismatchError
from rushlight.format.dtypes import Array
from rushlight.format.program import Method, Operator, ProgramFile
from rushlight.reference.draws import fixed_draws
from rushlight.reference.interpreter import Calls, Implementation, Stack
from rushlight.runtime import buffers
from rushlight.runtime.budget import Budget
from rushlight.runtime.custom_ops import temporary_ops
from rushlight.runtime.dispatcher import Dispatcher
from rushlight.runtime.limits import DEFAULT_MEMORY
from rushlight.runtime.loader import on_steps, up_to_date
from rushlight.runtime.metering import metered
from rushlight.runtime.state import State

Outcome: TypeAlias = dict[str, Array]
"""By place, such as "output 0", all that a call gave or changed."""

_CALLS, _MOST_SIZES = 3, 8
_RERUNS, _MARGIN = 8, 4
_MOST_EXCUSED = 0.25
"""Of a result's largest value. A call that rounding can move further than this shows nothing."""
_MOST_LOOPED_OPERATORS = 200_000
_COPIES_OF_WEIGHTS = 16
"""That the cap on memory allows for, as NumPy unpacks and widens them."""


class _Oracle(Dispatcher):
    """The old bytecode. It gives up on a loop that made-up inputs may never end."""

    def __init__(self, program: ProgramFile) -> None:
        self.noise: np.random.Generator | None = None
        self._most = _MOST_LOOPED_OPERATORS + sum(len(f.instructions) for f in program.functions)
        self._count = 0
        super().__init__(program, {})

    def start(self, noise: np.random.Generator | None) -> None:
        self.noise, self._count = noise, 0

    def find(self, row: Operator) -> Implementation | None:
        found = super().find(row)
        return found and partial(self._apply, found, row.name not in VIEWS)

    def _apply(self, implementation: Implementation, computes: bool, *arguments: object) -> object:
        self._count += 1
        if self._count > self._most:
            raise ExecutionError("its loop did not end soon")
        result = implementation(*arguments)
        is_target = any(result is argument for argument in arguments)
        return self.nudged(result) if computes and not is_target else result

    def nudged(self, x: object) -> object:
        """By a tenth of the tolerance. Whole numbers were most likely not rounded."""
        if isinstance(x, tuple):
            return tuple(map(self.nudged, x))
        if not (self.noise and isinstance(x, np.ndarray) and is_inexact(x)):
            return x
        factor = 1 + self.noise.uniform(-1, 1, x.shape) * _tolerance(x) / 10
        return np.where(x == np.rint(x), x, x * factor).astype(x.dtype)


@dataclass
class _Call:
    method: Method
    sample: Sample
    inputs: Stack
    """The states, and then the caller's."""
    custom_nodes: Sequence[Node]

    def run(self, machine: Dispatcher, inputs: Stack | None = None) -> Outcome:
        method = self.method
        given = [
            buffers.aligned_copy(x) if isinstance(x, np.ndarray) else x
            for x in inputs or self.inputs
        ]
        stand_ins = StandIns(self.custom_nodes, self.sample)
        with temporary_ops(stand_ins.functions):
            results = machine.call(method.function, [*given, *self.sample.values()], Calls())
        places = [f"the state {machine.program.states[i].name}" for i in method.states]
        places += [f"the argument {spec.name}" for spec in method.signature.inputs]
        places += [f"output {number}" for number in range(len(results))]
        places += [f"tensor {n} given to {op}" for n, (op, _) in enumerate(stand_ins.given)]
        values = (*given, *results, *(x for _, x in stand_ins.given))
        return dict(zip(places, map(np.asarray, values), strict=True))


class Checker:
    def __init__(self, old: ProgramFile, new: ProgramFile) -> None:
        """The core verifies the steps here, whether or not they are then run."""
        self._old, self._new = _Oracle(up_to_date(old)), on_steps(new)
        self._random = np.random.default_rng(0)
        weights = sum(weight.stored.nbytes for weight in old.weights)
        self._budget = Budget(DEFAULT_MEMORY + _COPIES_OF_WEIGHTS * weights)

    @cached_property
    def _states(self) -> list[Array]:
        return list(map(np.array, State(self._old.program, self._budget).arrays))

    def check(
        self, method: Method, samples: Sequence[Sample], custom_nodes: Sequence[Node]
    ) -> str | None:
        """Why the method could not be checked, if it could not. A difference raises."""
        agreed, problem = 0, "no small sizes were found that meet its guards"
        for sample in sizes_to_try(method, samples)[:_MOST_SIZES]:
            try:
                with fixed_draws(), np.errstate(all="ignore"):
                    find = partial(self._accepted_call, method, sample, custom_nodes)
                    call, expected = metered(self._budget, find)
                    self._compare(call, expected)
            except (ExecutionError, MemoryError) as error:
                problem = f"made-up inputs did not suit it ({_cause(error)})"
                continue
            for index, state in zip(method.states, expected.values(), strict=False):
                self._states[index] = state
            if (agreed := agreed + 1) == _CALLS:
                break
        return None if agreed else problem

    def _accepted_call(
        self, method: Method, sample: Sample, custom_nodes: Sequence[Node]
    ) -> tuple[_Call, Outcome]:
        def attempt(position: int) -> tuple[_Call, Outcome]:
            inputs = draw_inputs(method, sample, LIKELY_NUMBERS[position], self._random)
            states = [self._states[index] for index in method.states]
            call = _Call(method, sample, [*states, *inputs], custom_nodes)
            self._old.start(noise=None)
            return call, call.run(self._old)

        for position in range(len(LIKELY_NUMBERS) - 1):
            with suppress(ExecutionError):
                return attempt(position)
        return attempt(-1)

    def _compare(self, call: _Call, expected: Outcome) -> None:
        """Raises ExecutionError if the call turns out to show nothing."""
        try:
            actual = call.run(self._new)
        except ExecutionError as error:
            self._spreads(call, expected)
            raise _mismatch(call, f"its steps fail ({error})") from error
        if _forms(actual) != _forms(expected):
            self._spreads(call, expected)
            raise _mismatch(call, "its steps give other shapes or dtypes")
        doubtful = [p for p, x in expected.items() if len(too_far(actual[p], x, _tolerance(x)))]
        spreads = self._spreads(call, expected) if doubtful else {}
        for place in doubtful:
            worst, scale = errors(actual[place], expected[place]).max(), _scale(expected[place])
            if worst > _MARGIN * spreads[place]:
                raise _mismatch(call, f"{place} is off by {worst:.3g}, in values up to {scale:.3g}")
        if any(spreads[place] > _MOST_EXCUSED * _scale(expected[place]) for place in doubtful):
            raise ExecutionError("rounding decides its results")

    def _spreads(self, call: _Call, expected: Outcome) -> dict[str, float]:
        """How far rounding can move each place."""
        spreads = dict.fromkeys(expected, 0.0)
        for _ in range(_RERUNS):
            self._old.start(noise=self._random)
            outcome = call.run(self._old, list(map(self._old.nudged, call.inputs)))
            if _forms(outcome) != _forms(expected):
                raise ExecutionError("rounding decides its shapes")
            for place, array in outcome.items():
                spreads[place] = errors(array, expected[place]).max(initial=spreads[place])
        return spreads


def _cause(error: Exception) -> str:
    """Without the remedy, which is for a caller of the model."""
    return str(error).partition(". ")[0] or "out of memory"


def _forms(outcome: Outcome) -> dict[str, object]:
    return {place: (array.dtype, array.shape) for place, array in outcome.items()}


def _scale(array: Array) -> float:
    return largest(array.astype(np.result_type(array, np.float64)))


def _tolerance(array: Array) -> float:
    return TOLERANCES.get(array.real.dtype.name, 0.0)


def _mismatch(call: _Call, difference: str) -> MismatchError:
    sizes = ", ".join(f"{name} = {size}" for name, size in call.sample.items())
    return MismatchError(
        f"Upgraded, the method {call.method.name!r} would not compute what it did"
        f"{f' where {sizes}' if sizes else ''}: {difference}. Nothing was written. This is a fault "
        "in Rushlight; please report it, and compile the model again instead."
    )
