"""Compiles and runs one entry's samples, and says how each backend did."""

from contextlib import suppress
from typing import NamedTuple

import torch

import rushlight
from rushlight.compiler.frontend import capture
from rushlight.compiler.frontend.sizes.unchecked import CheckedKernels
from rushlight.compiler.pipeline import build
from rushlight.compiler.recipe import Recipe
from tests.captures import copy_of
from tests.conformance.entries import Batch, choose_samples
from tests.conformance.exclusions import SET_ASIDE, reports_failure
from tests.conformance.resizing import other_shapes, passes_an_edge, resized
from tests.conformance.verdicts import (
    ATOL,
    RTOL,
    Outcome,
    Verdict,
    compare_results,
    to_array,
)
from tests.harness import TARGETS, save_and_load


class _Resizing(NamedTuple):
    """A call in which the sample at one position has other shapes."""

    position: int
    shapes: tuple
    is_edge: bool
    expected: list


def judge(name, backends, dtype, sample_count, seed, is_dynamic=False):
    """The entry's outcome on each backend."""
    samples = choose_samples(name, dtype, sample_count, seed)
    outcomes = _judge_together(name, samples, backends, is_dynamic)
    if len(samples) > 1 and (doubted := [b for b in backends if _may_hide_more(outcomes[b])]):
        singly = [_judge_together(name, [sample], doubted, is_dynamic) for sample in samples]
        for backend in doubted:
            worst = _worst([outcome[backend] for outcome in singly])
            outcomes[backend] = max(worst, outcomes[backend], key=lambda each: each.verdict)
            if outcomes[backend].verdict is Verdict.REFUSED:
                outcomes[backend] = worst  # it may have been for a sample that torch cannot export
    if name in SET_ASIDE:
        aside = Outcome(Verdict.SET_ASIDE, SET_ASIDE[name])
        outcomes = {backend: max(outcome, aside) for backend, outcome in outcomes.items()}
    return outcomes


def _may_hide_more(outcome):
    """One sample may hide another's fault, or keep it from being exported."""
    return outcome.verdict is Verdict.NOT_EXPORTABLE or outcome.verdict >= Verdict.REFUSED


def _worst(outcomes):
    """An entry's sizes are fixed only if no sample's vary."""
    worst = max(outcomes)
    varies = any(Verdict.PASS <= each.verdict < Verdict.SIZES_FIXED for each in outcomes)
    if worst.verdict is Verdict.SIZES_FIXED and varies:
        return Outcome(Verdict.SOME_SIZES_REFUSED, worst.detail)
    return worst


def _judge_together(name, samples, backends, is_dynamic):
    """Tracing costs more than building, so the backends share one capture."""
    batch = Batch(samples)
    try:
        expected = batch(batch.inputs())
        exported = None if is_dynamic else torch.export.export(batch, (batch.inputs(),))
    except Exception as error:
        return dict.fromkeys(backends, Outcome(Verdict.NOT_EXPORTABLE, _summary(error)))
    if not samples:
        return dict.fromkeys(backends, Outcome(Verdict.NOT_EXPORTABLE, "no samples"))
    try:
        captured = _capture_dynamic(batch) if is_dynamic else capture(exported, check=False)
    except Exception as error:
        is_ours = not is_dynamic or _is_exportable(batch)
        failure = _failure(batch, error) if is_ours else Outcome(Verdict.NOT_EXPORTABLE)
        return dict.fromkeys(backends, failure)
    resizings = list(_resizings(name, samples)) if is_dynamic else None
    return {
        backend: _judge_backend(name, batch, captured, expected, resizings, backend)
        for backend in backends
    }


def _capture_dynamic(batch):
    inputs = batch.inputs()
    shapes = [[[torch.export.Dim.AUTO] * x.ndim for x in tensors] for tensors in inputs]
    return capture(batch, (inputs,), dynamic_shapes=(shapes,) if any(inputs) else None, check=False)


def _is_exportable(batch):
    with suppress(Exception):
        return bool(torch.export.export(batch, (batch.inputs(),)))
    return False


def _resizings(name, samples):
    """Those that eager accepts."""
    for position, sample in enumerate(samples):
        originals = [tuple(x.shape) for x in sample.tensors()]
        for shapes in other_shapes(originals, sample.number):
            try:
                with CheckedKernels():
                    expected = sample(_tensors_at(sample, shapes))
            except Exception:
                continue
            if not reports_failure(name, expected):
                yield _Resizing(position, shapes, passes_an_edge(shapes, originals), expected)


def _tensors_at(sample, shapes):
    return list(map(resized, sample.tensors(), shapes))


def _judge_backend(name, batch, captured, expected, resizings, backend):
    try:
        # NumPy takes what the backend leaves, which shows how much that is.
        backends = Recipe.of([backend, "reference"], TARGETS).create_backends()
        model = save_and_load(build(copy_of(captured), backends, check=None))
    except Exception as error:
        return _failure(batch, error)
    with model:
        try:
            inputs = [list(map(to_array, tensors)) for tensors in batch.inputs()]
            actual = model(inputs)
        except Exception as error:
            return Outcome(Verdict.CRASH, _label(batch) + _summary(error))
        try:
            compare_results(name, batch.samples, actual, expected)
        except (AssertionError, ValueError) as error:
            return Outcome(Verdict.WRONG, _label(batch) + _summary(error))
        outcome = Outcome(Verdict.PASS)
        if resizings is not None:
            outcome = _worst(
                [
                    _judge_sizes(name, batch, model, [r for r in resizings if r.position == place])
                    for place in range(len(batch.samples))
                ]
            )
        if outcome.verdict is Verdict.PASS and backend != "reference":
            fell_back = (+model.region_calls).keys() - {backend}
            return Outcome(Verdict.PASS_USING_REFERENCE) if fell_back else outcome
        return outcome


def _judge_sizes(name, batch, model, resizings):
    """How one sample does at its other sizes."""
    outcomes = [_judge_resizing(name, batch, model, resizing) for resizing in resizings]
    worst = max(outcomes, default=Outcome(Verdict.NO_OTHER_SIZES))
    if worst.verdict is Verdict.SOME_SIZES_REFUSED and min(outcomes).verdict > Verdict.PASS:
        return Outcome(Verdict.SIZES_FIXED, worst.detail)
    if worst.verdict is Verdict.PASS_BUT_FOR_0_OR_1 and min(outcomes).verdict > Verdict.PASS:
        return Outcome(Verdict.NO_OTHER_SIZES)
    return worst


def _judge_resizing(name, batch, model, resizing):
    sample = batch.samples[resizing.position]
    label = f"sample {sample.number} at {list(resizing.shapes)}: "
    inputs = batch.inputs()
    inputs[resizing.position] = _tensors_at(sample, resizing.shapes)
    try:
        actual = model([list(map(to_array, tensors)) for tensors in inputs])[resizing.position]
    except (rushlight.InputError, rushlight.ExecutionError) as error:
        verdict = Verdict.PASS_BUT_FOR_0_OR_1 if resizing.is_edge else Verdict.SOME_SIZES_REFUSED
        return Outcome(verdict, label + _summary(error))
    except Exception as error:
        return Outcome(Verdict.CRASH, label + _summary(error))
    try:
        compare_results(name, [sample], [actual], [resizing.expected])
    except (AssertionError, ValueError) as error:
        if not _is_ill_conditioned(sample, resizing):
            return Outcome(Verdict.WRONG, label + _summary(error))
    return Outcome(Verdict.PASS)


def _is_ill_conditioned(sample, resizing):
    """Whether rounding the inputs another way takes eager itself near the tolerance.

    PyTorch chose its samples' values with care, and those that fill a larger tensor are random.
    """
    generator = torch.Generator().manual_seed(0)

    def nudged(x):
        if not x.is_floating_point():
            return x
        return x * (1 + 4 * torch.finfo(x.dtype).eps * torch.randn(x.shape, generator=generator))

    with suppress(Exception):
        again = sample([nudged(x).to(x.dtype) for x in _tensors_at(sample, resizing.shapes)])
        return not all(
            torch.allclose(a, b, RTOL / 2, ATOL / 2, equal_nan=True)
            for a, b in zip(again, resizing.expected, strict=True)
            if torch.is_tensor(a)
        )
    return False


def _failure(batch, error):
    if isinstance(error, rushlight.CompileError) and "fault in Rushlight" not in str(error):
        return Outcome(Verdict.REFUSED, _summary(error))
    return Outcome(Verdict.CRASH, _label(batch) + _summary(error))


def _label(batch):
    return f"samples {[sample.number for sample in batch.samples]}: "


def _summary(error):
    return f"{type(error).__name__}: {' '.join(str(error).split())}"[:400]
