"""Holds quantised code to the quantised reference, and measures what that reference has lost.

A value on the edge of two steps may round either way, and later layers magnify that. So the code
may differ from its reference by about as much as the reference differs from eager, and no more.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from rushlight.compiler.capture import Capture, Example, Outcome
from rushlight.compiler.emitter import emit_program
from rushlight.compiler.ir.builder import operands
from rushlight.compiler.ir.effects import family
from rushlight.compiler.ir.graph import Constant, Node
from rushlight.compiler.self_check.comparison import TOLERANCES, errors, is_inexact, largest
from rushlight.compiler.self_check.findings import Findings
from rushlight.compiler.self_check.judge import Judge
from rushlight.compiler.self_check.loss import changed_choices, size_of, typical
from rushlight.compiler.self_check.machines import InProcess
from rushlight.compiler.self_check.reach import places_reached
from rushlight.errors import RushlightError
from rushlight.format.dtypes import FLOAT16, Array

_MARGIN = 2
_CHOOSERS = {
    f"aten::{name}"
    for name in (
        "argmax",
        "argmin",
        "max",
        "min",
        "sort",
        "topk",
        "ge",
        "gt",
        "le",
        "lt",
        "nonzero",
    )
}


class QuantizedReference:
    """A quantised module on NumPy. It must be made before the module is partitioned."""

    def __init__(self, captured: Capture) -> None:
        self.captured = captured
        self.machine = InProcess(emit_program(captured.module, [], "1"), captured)
        self.quantized = places_reached(captured.module, _is_quantized)
        self.choices = places_reached(captured.module, _is_choice)

    @cached_property
    def calls(self) -> list[tuple[Example, Outcome]]:
        """Eager's calls, as far as the model takes them, each with its outcome here."""
        made = []
        for run in self.captured.runs:
            for call, outcome in zip(run, self.machine.run(run), strict=True):
                if not isinstance(outcome, RushlightError):
                    made.append((call, outcome))
                elif self.machine.file.states:
                    break
        return made


class QuantizedJudge(Judge):
    """What no quantised layer reaches is held to eager, as ever."""

    oracle = "the quantised reference"

    def __init__(
        self, reference: QuantizedReference, findings: Findings, limit: float, is_half: bool
    ) -> None:
        """`is_half` says that a backend computes in 16 bits, whatever the layer."""
        super().__init__(reference.captured, findings)
        self._reference, self._limit = reference, limit
        self._least_tolerance = TOLERANCES["float16"] if is_half else 0.0
        self._outcomes = {id(call): outcome for call, outcome in reference.calls}

    def tolerance(self, call: Example, place: str) -> float:
        return max(super().tolerance(call, place), self._least_tolerance)

    def fault_in_values(self, calls: Sequence[Example], actual: dict[str, Array]) -> str | None:
        call = calls[-1]
        if id(call) not in self._outcomes:
            return None
        quantized = (
            actual.keys() if self._least_tolerance else self._reference.quantized[call.method]
        )
        for place in filter(quantized.__contains__, actual):
            if problem := self._difference(call, place, actual[place]):
                return f"{place} {problem}"
        return super().fault_in_values(
            calls, {p: x for p, x in actual.items() if p not in quantized}
        )

    def _difference(self, call: Example, place: str, actual: Array) -> str | None:
        reference = np.asarray(self._outcomes[id(call)][place])
        is_chosen = place in self._reference.choices[call.method]
        if actual.shape != reference.shape:
            shapes = f"has the shape {list(actual.shape)}, and not {list(reference.shape)}"
            return None if is_chosen else shapes
        if np.array_equal(actual, reference):
            return None
        # In one call the reference may lose little by chance, so every call has a say.
        pairs = [
            (np.asarray(outcome[place]), np.asarray(other.outcome[place]))
            for other, outcome in self._reference.calls
            if other.method == call.method and place in outcome
        ]
        pairs = [(ours, exact) for ours, exact in pairs if ours.shape == exact.shape]
        if is_chosen and not is_inexact(reference):
            share = max(
                (changed_choices(*pair) / max(pair[1].size, 1) for pair in pairs), default=0
            )
            changed, usual = changed_choices(actual, reference), share * actual.size
            if changed > _MARGIN * (usual + usual**0.5) + 1 + self._limit * actual.size / 4:
                return f"differs in {changed} elements, where quantising changed only {usual:.0f}"
            return None
        size = size_of(reference)
        losses = [(typical(errors(ours, exact)), size_of(exact)) for ours, exact in pairs]
        lost = max(
            (loss * min(size / (exact or 1), 4) if size else loss for loss, exact in losses),
            default=0,
        )
        if reference.size < 16:
            lost = max([lost, *(loss for loss, _ in losses)])
        # A near tie between experts, say, may fall the other way here and not there.
        slack = self._limit * size if is_chosen else 0
        slack += self.tolerance(call, place) * largest(reference) if is_inexact(reference) else 1
        error = typical(errors(actual, reference))
        if error > _MARGIN * lost + slack:
            return f"differs by {error:.3g}, where quantising lost only {lost:.3g}"
        return None


def _is_quantized(node: Node) -> bool:
    is_rounded = node.op.startswith(("rushlight::quantized_", "rushlight::round_to_bytes"))
    return is_rounded or any(isinstance(x, Constant) and x.dtype == FLOAT16 for x in operands(node))


def _is_choice(node: Node) -> bool:
    """Among floats. A mask that is made from integers chooses nothing that rounding can change."""
    return family(node) in _CHOOSERS and any(x.dtype.kind == "f" for x in operands(node))
