"""Keeps in float the layers without which quantising stays within its limit."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rushlight.compiler.capture import Capture
from rushlight.compiler.quantization.calibration import calibration_examples
from rushlight.compiler.quantization.half import forbid_halves
from rushlight.compiler.quantization.options import Quantization
from rushlight.compiler.quantization.stage import Quantized, quantize_module
from rushlight.compiler.quantization.weights import Loss
from rushlight.compiler.self_check import Scope
from rushlight.compiler.self_check.findings import DisagreementError, Findings
from rushlight.compiler.self_check.loss import OutputLoss, measure, percent
from rushlight.compiler.self_check.quantized import QuantizedReference
from rushlight.errors import RushlightError

_MOST_SEARCHES = 4
"""Each finds one layer. A loss that outlasts them is spread over many."""
_MOST_SEARCHED_WEIGHTS = 250_000_000
"""A search quantises the model some thirty times. A larger one tries int8 throughout first."""
_NAMES_SHOWN = 8


@dataclass(frozen=True)
class Attempt:
    options: Quantization
    quantized: Quantized
    reference: QuantizedReference
    in_halves: QuantizedReference | None
    losses: list[OutputLoss]
    share_in_halves: float | None
    """The worst loss in float16 arithmetic, if any layer suits that."""

    @property
    def worst(self) -> OutputLoss | None:
        return max(self.losses, key=lambda loss: loss.share, default=None)

    @property
    def is_within_limit(self) -> bool:
        return self.worst is None or self.worst.share <= self.options.limit

    @property
    def typical(self) -> float:
        """For comparing attempts on the same calls."""
        return sum(loss.share if loss.typical is None else loss.typical for loss in self.losses)

    def require_within(self, scope: Scope) -> None:
        """`rushlight compare` may ask for less than the limit allows."""
        for loss in self.losses if scope.tolerance is not None else ():
            if scope.method in (None, loss.call.method) and loss.share > (scope.tolerance or 0):
                raise DisagreementError.at(loss.call, f"Quantising {loss.description}.")


def quantize_within_limit(
    captured: Capture, options: Quantization, backends: set[str], findings: Findings
) -> Attempt:
    """The result has a module of its own."""
    search = _Search(captured, options, backends)
    chosen = search.attempt(())
    was_changed = not chosen.is_within_limit and bool(chosen.quantized.losses)
    if was_changed:
        worst, quantized = chosen.worst, chosen.quantized
        assert worst is not None
        del chosen  # with its weights, before others are made
        chosen = _retreat(search, options, worst, quantized, findings)
    if chosen.quantized.losses or not was_changed:
        chosen.quantized.report(findings)
    findings.notes += _describe(chosen)
    return chosen


def _retreat(
    search: "_Search",
    options: Quantization,
    worst: OutputLoss,
    first: Quantized,
    findings: Findings,
) -> Attempt:
    problem = (
        f"Quantising to {options.mode} {worst.description}, "
        f"which is beyond the limit of {percent(options.limit)}"
    )
    is_large_int4 = options.mode == "int4" and first.elements > _MOST_SEARCHED_WEIGHTS
    if is_large_int4 and (wider := search.within_limit((), "int8")):
        findings.warn(
            f"{problem}. So the model is quantised to int8 instead, and its weights take "
            f"{wider.quantized.size} rather than {first.size}. Ask for int8 to agree, or raise "
            "`max_error` (--max-error) to get int4."
        )
        return wider
    layers = _layers_of(first.losses)
    spared, chosen = search.spare(first.losses)
    if not chosen.is_within_limit or 1 < len(layers) == len(spared):
        raise DisagreementError.at(
            worst.call,
            f"{problem}, and no layer can stay quantised within it: {_listed(spared)}. "
            "Choose another mode, or raise `max_error` (--max-error) and name the layers "
            "that matter most in `keep_float`.",
        )
    findings.warn(
        f"{problem}. So these stay in float: {_listed(spared)}. Name them in `keep_float` to "
        "agree, or raise `max_error` (--max-error) to quantise them."
    )
    return chosen


class _Search:
    def __init__(self, captured: Capture, options: Quantization, backends: set[str]) -> None:
        self._captured, self._options, self._backends = captured, options, backends
        self._calibration = calibration_examples(captured, options.calibration)

    def attempt(self, spared: Sequence[str], mode: str | None = None) -> Attempt:
        captured = replace(self._captured, module=self._captured.module.copy())
        options = replace(self._options, spared=self._options.spared.union(spared))
        options = replace(options, mode=mode or options.mode)
        quantized = quantize_module(captured, options, self._backends)
        reference = QuantizedReference(captured, options.limit, options.is_meant_for)
        losses, share = self._losses(reference, options), None
        if in_halves := reference.in_halves():
            share = max((x.share for x in self._losses(in_halves, options)), default=0.0)
            if not share <= options.limit:
                forbid_halves(captured.module)
                in_halves = None
        return Attempt(options, quantized, reference, in_halves, losses, share)

    def _losses(self, reference: QuantizedReference, options: Quantization) -> list[OutputLoss]:
        pairs = [(call, outcome) for call, outcome in reference.calls if options.is_meant_for(call)]
        for call in self._calibration:
            (outcome,) = reference.machine.run([call])
            pairs += [] if isinstance(outcome, RushlightError) else [(call, outcome)]
        losses = measure(pairs, reference.choices)
        return [x for x in losses if x.place in reference.quantized[x.call.method]]

    def within_limit(self, spared: Sequence[str], mode: str | None = None) -> Attempt | None:
        """An attempt that fails is not kept, since it holds a copy of the weights."""
        attempt = self.attempt(spared, mode)
        return attempt if attempt.is_within_limit else None

    def spare(self, losses: list[Loss]) -> tuple[list[str], Attempt]:
        """All together, these layers are too many.

        Those that lose least are quantised first, and the one that breaks the limit stays in float.
        """
        layers, spared = _layers_of(sorted(losses, key=lambda loss: loss.error)), list[str]()
        for _ in range(_MOST_SEARCHES):
            count = bisect_left(
                range(1, len(layers)),
                True,
                key=lambda n: not self.within_limit([*spared, *layers[n:]]),
            )
            spared.append(layers[count])
            layers = layers[count + 1 :]
            if not layers:
                return spared, self.attempt(spared)
            if attempt := self.within_limit(spared):
                return spared, attempt
        spared = self._or_the_earliest([*spared, *layers], _layers_of(losses))
        return spared, self.attempt(spared)

    def _or_the_earliest(self, spared: list[str], in_order: list[str]) -> list[str]:
        """Later layers magnify what an early one loses. So fewer of those may do as well.

        To spare them all is to refuse the model, and anything within the limit is better.
        """
        bar = self.attempt(spared).typical if len(spared) < len(in_order) else math.inf

        def does_as_well(count: int) -> bool:
            attempt = self.within_limit(in_order[:count])
            return attempt is not None and attempt.typical <= bar

        count = bisect_left(range(len(spared)), True, lo=1, key=does_as_well)
        return in_order[:count] if count < len(spared) else spared


def _layers_of(losses: list[Loss]) -> list[str]:
    return list(dict.fromkeys(loss.layer for loss in losses))


def _describe(attempt: Attempt) -> Iterator[str]:
    given = [x.typical for x in attempt.losses if not x.call.variation and x.typical is not None]
    if given:
        yield (
            f"On the example inputs, the error against fp32 is {max(given):.2%} (root mean square)."
        )
    if worst := attempt.worst:
        limit = percent(attempt.options.limit)
        yield f"At worst, quantising {worst.description}. The limit is {limit}."
    if (share := attempt.share_in_halves) is not None:
        outcome = "" if attempt.in_halves else ", so Arm computes in float32 too"
        yield f"In Arm's float16 arithmetic, the worst loss would be about {share:.2%}{outcome}."


def _listed(layers: list[str]) -> str:
    more = f" and {len(layers) - _NAMES_SHOWN} more" if len(layers) > _NAMES_SHOWN else ""
    return ", ".join(layers[:_NAMES_SHOWN]) + more
