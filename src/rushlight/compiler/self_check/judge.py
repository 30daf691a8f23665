"""Holds one call's outcome to eager's."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from rushlight.compiler.capture import EXACT, TOLERANCES, Capture, Example, Outcome, is_state
from rushlight.compiler.ir.effects import is_random
from rushlight.compiler.self_check.comparison import (
    errors,
    form_difference,
    is_numeric,
    too_far,
    value_difference,
)
from rushlight.compiler.self_check.envelope import Envelope
from rushlight.compiler.self_check.findings import Findings, unrepeatable
from rushlight.compiler.self_check.machines import Machine
from rushlight.compiler.self_check.reach import places_reached
from rushlight.format.dtypes import Array


class Judge:
    oracle = "eager PyTorch"

    def __init__(
        self, captured: Capture, findings: Findings, tolerance: float | None = None
    ) -> None:
        """A `tolerance` replaces each place's own, and leaves no room for ties or rounding."""
        self.captured, self.findings, self._tolerance = captured, findings, tolerance
        self._random = places_reached(captured.module, is_random)
        self._examples = {example.method: example for example in captured.examples}
        self._envelopes: defaultdict[int, list[Envelope]] = defaultdict(list)

    def fault(self, calls: Sequence[Example], actual: Outcome, machine: Machine) -> str | None:
        """What is wrong with the outcome of the last of these calls in a row, if anything."""
        call = calls[-1]
        expected = call.outcome
        if machine.is_emulated:
            expected = {place: expected[place] for place in expected if place.startswith("output")}
        if actual.keys() != expected.keys():
            return f"only one of them has {', '.join(sorted(actual.keys() ^ expected.keys()))}"
        for place, wanted in expected.items():
            if problem := form_difference(actual[place], wanted, sizes_may_differ=True):
                return f"{place} {problem}"
        numeric = (place for place in expected if is_numeric(expected[place]))
        places = [place for place in numeric if self._has_values(call, place, machine)]
        return self.fault_in_values(calls, {place: np.asarray(actual[place]) for place in places})

    def fault_in_values(self, calls: Sequence[Example], actual: dict[str, Array]) -> str | None:
        call = calls[-1]
        expected = {place: np.asarray(x) for place, x in call.outcome.items() if place in actual}
        doubtful = [
            place
            for place, got in actual.items()
            if got.shape != expected[place].shape
            or len(too_far(got, expected[place], self.tolerance(call, place)))
        ]
        for place in doubtful:
            got, wanted, tolerance = actual[place], expected[place], self.tolerance(call, place)
            envelope = self._envelope(calls, doubtful)
            if not envelope.is_repeatable(place, tolerance):
                raise unrepeatable(call, place)
            if self._tolerance is None:
                wrong = envelope.unexplained(place, got, tolerance)
            else:
                wrong = too_far(got, wanted, tolerance) if got.shape == wanted.shape else None
            if wrong is not None and not len(wrong):
                self._excuse(call, place, got, wanted)
            elif wrong is None or got.shape != wanted.shape:
                return f"{place} {form_difference(got, wanted, sizes_may_differ=False)}"
            else:
                return f"{place} {value_difference(got, wanted, wrong, tolerance)}"
        return None

    def tolerance(self, call: Example, place: str) -> float:
        if self._tolerance is not None:
            return self._tolerance
        # The state may have been written by another method.
        sources = self._examples.values() if is_state(place) else [self._examples[call.method]]
        return max(TOLERANCES[source.precisions.get(place, EXACT)] for source in sources)

    def _has_values(self, call: Example, place: str, machine: Machine) -> bool:
        if place not in self._random[call.method]:
            return True
        shares_draws = self.captured.has_fixed_draws and not machine.is_emulated
        how = (
            "It was compared with the same numbers drawn on both sides, and in use draws its own"
            if shares_draws
            else f"On {machine.name} only its type was compared with eager's"
        )
        self.findings.warn(f"In {call.method}, {place} is random. {how}.")
        return shares_draws

    def _envelope(self, calls: Sequence[Example], places: list[str]) -> Envelope:
        """Another CPU level is likely to need the same one, or a part of it."""
        made = self._envelopes[id(calls[-1])]
        if known := next((each for each in made if each.places >= set(places)), None):
            return known
        assert self.captured.oracle is not None
        made.append(Envelope(self.captured.oracle, calls, frozenset(places)))
        return made[-1]

    def _excuse(self, call: Example, place: str, actual: Array, expected: Array) -> None:
        if actual.shape == expected.shape:
            far = too_far(actual, expected, self.tolerance(call, place))
            most = errors(actual.ravel()[far], expected.ravel()[far]).max()
            count = f"{len(far)} of {actual.size} elements"
            what = f"differs from eager's in {count}, by up to {most:.3g}"
        else:
            what = f"has the shape {list(actual.shape)} where eager's has {list(expected.shape)}"
        self.findings.warn(
            f"In {call.method}, {place} {what}{f', with {call.variation}' * bool(call.variation)}. "
            "Eager's moves as much when a tie is broken otherwise, or with its rounding error.",
            subject=(call.method, place),
        )
