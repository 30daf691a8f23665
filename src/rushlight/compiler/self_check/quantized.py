"""Holds quantised code to the quantised reference, and measures what that reference has lost.

A value on the edge of two steps may round either way, and later layers magnify that. So the code
may differ from its reference by about as much as the reference differs from eager, and no more.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from rushlight.compiler.capture import TOLERANCES, Capture, Example, Outcome
from rushlight.compiler.emitter import emit_reference
from rushlight.compiler.ir import operators as ir
from rushlight.compiler.ir.builder import allows_halves, operands
from rushlight.compiler.ir.effects import family
from rushlight.compiler.ir.graph import Constant, Module, Node
from rushlight.compiler.self_check.comparison import errors, is_inexact, largest
from rushlight.compiler.self_check.findings import Findings
from rushlight.compiler.self_check.halves import as_if_in_halves, computes_in_halves
from rushlight.compiler.self_check.judge import Judge
from rushlight.compiler.self_check.loss import changed_choices, row_size, size_of, typical
from rushlight.compiler.self_check.machines import InProcess, Machine
from rushlight.compiler.self_check.reach import places_reached
from rushlight.errors import RushlightError
from rushlight.format.dtypes import FLOAT16, FLOAT32, Array

_ROUNDING = (
    ir.BlockLinear,
    ir.ByteLayer,
    ir.QuantizedEmbedding,
    ir.QuantizedGroupedLinear,
    ir.RoundToBytes,
)
_MARGIN = 2
_ENOUGH_ELEMENTS = 16
"""Fewer may lose little by chance, so the other calls have a say."""
_RANKING = {
    f"aten::{name}"
    for name in "argmax argmin cummax cummin kthvalue max median min nanmedian sort topk".split()
}
_CHOOSERS = _RANKING | {f"aten::{name}" for name in ("ge", "gt", "le", "lt", "nonzero")}


class QuantizedReference:
    """A quantised module on NumPy. It must be made before the module is partitioned."""

    def __init__(self, captured: Capture, limit: float, is_fair: Callable[[Example], bool]) -> None:
        """`limit` is the share that may be lost, in the calls that are fair."""
        self.captured, self.limit, self._is_fair = captured, limit, is_fair
        self.machine = InProcess(emit_reference(captured.module), captured)
        self.quantized = places_reached(captured.module, _is_quantized_in(captured.module))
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

    def in_halves(self) -> "QuantizedReference | None":
        """One that loses as much as float16 arithmetic would, if any layer may use that."""
        if not allows_halves(self.captured.module):
            return None
        captured = replace(self.captured, module=as_if_in_halves(self.captured.module))
        return QuantizedReference(captured, self.limit, self._is_fair)

    def beside_eager(self, call: Example, place: str) -> list[tuple[Array, Array]]:
        """The place here and in eager: in this call, and then in the others that are fair."""
        pairs = [
            (np.asarray(outcome[place]), np.asarray(other.outcome[place]))
            for other, outcome in sorted(self.calls, key=lambda made: made[0] is not call)
            if other.method == call.method and place in outcome
            if other is call or self._is_fair(other)
        ]
        # Where the shapes differ, nothing can be said to be lost.
        return [(ours, exact if ours.shape == exact.shape else ours) for ours, exact in pairs]


class QuantizedJudge(Judge):
    """What no quantised layer reaches is held to eager, as ever."""

    oracle = "the quantised reference"

    def __init__(
        self,
        reference: QuantizedReference,
        in_halves: QuantizedReference | None,
        findings: Findings,
        is_half: bool,
    ) -> None:
        """`is_half` says that a backend computes in 16 bits, whatever the layer."""
        super().__init__(reference.captured, findings)
        self._reference, self._limit = reference, reference.limit
        self._in_halves, self._yardstick = in_halves or reference, reference
        """What the yardstick loses is what the machine at hand may."""
        self._least_tolerance = TOLERANCES["float16"] if is_half else 0.0
        self._outcomes = {id(call): outcome for call, outcome in reference.calls}

    def fault(self, calls: Sequence[Example], actual: Outcome, machine: Machine) -> str | None:
        self._yardstick = self._in_halves if computes_in_halves(machine.name) else self._reference
        return super().fault(calls, actual, machine)

    def tolerance(self, call: Example, place: str) -> float:
        return max(super().tolerance(call, place), self._least_tolerance)

    def fault_in_values(self, calls: Sequence[Example], actual: dict[str, Array]) -> str | None:
        call = calls[-1]
        may_overflow = self._least_tolerance and not call.is_typical
        if may_overflow or id(call) not in self._outcomes:
            return None
        quantized = actual if self._least_tolerance else self._reference.quantized[call.method]
        for place in filter(quantized.__contains__, actual):
            if problem := self._difference(call, place, actual[place]):
                return f"{place} {problem}"
        others = {place: x for place, x in actual.items() if place not in quantized}
        return super().fault_in_values(calls, others)

    def _difference(self, call: Example, place: str, actual: Array) -> str | None:
        reference = np.asarray(self._outcomes[id(call)][place])
        # A near tie, as between experts, may fall the other way here and not there.
        leeway = self._limit if place in self._reference.choices[call.method] else 0
        if actual.shape != reference.shape:
            row = max(map(row_size, (actual, reference)))
            if leeway and abs(actual.size - reference.size) <= 2 * (leeway * reference.size + row):
                return None
            return f"has the shape {list(actual.shape)}, and not {list(reference.shape)}"
        if np.array_equal(actual, reference):
            return None
        pairs = self._yardstick.beside_eager(call, place)
        if leeway and not is_inexact(reference):
            usual = actual.size * max(changed_choices(*x) / max(x[1].size, 1) for x in pairs)
            changed = changed_choices(actual, reference)
            if changed <= _MARGIN * (usual + usual**0.5) + 1 + leeway * actual.size / 4:
                return None
            return f"differs in {changed} elements, where quantising changed only {usual:.0f}"
        error, is_few = errors(actual, reference), reference.size < _ENOUGH_ELEMENTS
        losses = [errors(*pair) for pair in (pairs if is_few else pairs[:1])]
        step = self.tolerance(call, place) * largest(reference) if is_inexact(reference) else 1
        usual, lost = typical(error), max(map(typical, losses))
        slack = step if is_inexact(reference) or is_few else step / 2
        if usual > _MARGIN * lost + slack + leeway * size_of(reference):
            return f"differs by {usual:.3g}, where quantising lost only {lost:.3g}"
        worst, lost = error.max(), max(loss.max(initial=0) for loss in losses)
        if not leeway and worst > 2 * _MARGIN * lost + step:
            return f"differs by up to {worst:.3g}, where quantising lost at most {lost:.3g}"
        return None


def _is_quantized_in(module: Module) -> Callable[[Node], bool]:
    narrow_caches = {
        param
        for method in module.methods
        for state, param in zip(method.states, method.body.params, strict=False)
        if state.cache and param.dtype != FLOAT32
    }
    return lambda node: _is_quantized(node) or not narrow_caches.isdisjoint(operands(node))


def _is_quantized(node: Node) -> bool:
    is_rounded = isinstance(ir.Operator.of(node), _ROUNDING)
    return is_rounded or any(isinstance(x, Constant) and x.dtype == FLOAT16 for x in operands(node))


def _is_choice(node: Node) -> bool:
    """Among floats. A mask that is made from integers chooses nothing that rounding can change."""
    return family(node) in _CHOOSERS and any(x.dtype.kind == "f" for x in operands(node))
