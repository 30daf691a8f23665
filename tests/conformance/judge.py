"""Compiles and runs one entry's samples, and says how each backend did."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import torch

import rushlight
from tests.conformance.entries import Batch, choose_samples
from tests.conformance.exclusions import SET_ASIDE, has_definite_values
from tests.support import compile_program, save_and_load

RTOL, ATOL = 1e-3, 1e-4


class Verdict(IntEnum):
    """An entry takes the greatest verdict of its samples."""

    NOT_EXPORTABLE = 0
    PASS = 1
    PASS_USING_REFERENCE = 2
    REFUSED = 3
    SET_ASIDE = 4
    WRONG = 5
    CRASH = 6

    def __str__(self):
        return self.name.lower().replace("_", " ")


@dataclass(frozen=True, order=True)
class Outcome:
    verdict: Verdict
    detail: str = ""


def judge(name, backends, dtype, sample_count, seed):
    """The entry's outcome on each backend."""
    samples = choose_samples(name, dtype, sample_count, seed)
    outcomes = _judge_together(name, samples, backends)
    verdicts = {outcome.verdict for outcome in outcomes.values()}
    if len(samples) > 1 and not verdicts <= {Verdict.PASS, Verdict.PASS_USING_REFERENCE}:
        # One sample may hide another's fault, or keep it from being exported.
        singly = [_judge_together(name, [sample], backends) for sample in samples]
        for backend, together in outcomes.items():
            worst = max(outcome[backend] for outcome in singly)
            outcomes[backend] = worst if worst.verdict >= together.verdict else together
    if name in SET_ASIDE:
        aside = Outcome(Verdict.SET_ASIDE, SET_ASIDE[name])
        outcomes = {backend: max(outcome, aside) for backend, outcome in outcomes.items()}
    return outcomes


def _judge_together(name, samples, backends):
    batch = Batch(samples)
    try:
        expected = batch(batch.inputs())
        exported = torch.export.export(batch, (batch.inputs(),))
    except Exception as error:
        return dict.fromkeys(backends, Outcome(Verdict.NOT_EXPORTABLE, _summary(error)))
    if not samples:
        return dict.fromkeys(backends, Outcome(Verdict.NOT_EXPORTABLE, "no samples"))
    return {
        backend: _judge_backend(name, batch, exported, expected, backend) for backend in backends
    }


def _judge_backend(name, batch, exported, expected, backend):
    label = f"samples {[sample.number for sample in batch.samples]}: "
    try:
        program = compile_program(exported, backend=backend)
    except rushlight.CompileError as error:
        return Outcome(Verdict.REFUSED, _summary(error))
    except Exception as error:
        return Outcome(Verdict.CRASH, label + _summary(error))
    try:
        actual, calls = _run(program, batch)
    except Exception as error:
        return Outcome(Verdict.CRASH, label + _summary(error))
    try:
        compare_results(name, batch.samples, actual, expected)
    except (AssertionError, ValueError) as error:
        return Outcome(Verdict.WRONG, label + _summary(error))
    fell_back = backend != "reference" and calls["reference"]
    return Outcome(Verdict.PASS_USING_REFERENCE if fell_back else Verdict.PASS)


def compare_results(name, samples, actual, expected):
    for sample, got, wanted in zip(samples, actual, expected, strict=True):
        for pair in zip(got, wanted, strict=True):
            _compare(*pair, has_definite_values(name, sample))


def _run(program, batch):
    model = save_and_load(program)
    try:
        inputs = [[_array(tensor) for tensor in tensors] for tensors in batch.inputs()]
        return model(inputs), model.region_calls
    finally:
        model.close()


def _array(tensor):
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def _compare(actual, expected, compare_values):
    if isinstance(expected, torch.Tensor):
        expected = _array(expected)
        assert isinstance(actual, np.ndarray), f"a {type(actual).__name__}, not an array"
        assert actual.dtype == expected.dtype, f"dtype {actual.dtype}, not {expected.dtype}"
        assert actual.shape == expected.shape, f"shape {actual.shape}, not {expected.shape}"
    if not compare_values:
        return
    if np.asarray(expected).dtype.kind in "fc":
        np.testing.assert_allclose(actual, expected, rtol=RTOL, atol=ATOL)
    else:
        np.testing.assert_array_equal(actual, expected)


def _summary(error):
    return f"{type(error).__name__}: {' '.join(str(error).split())}"[:400]
