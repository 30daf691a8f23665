"""Holds `verify` to `decode`, bit for bit, since speculation must not change a text."""

from contextlib import closing
from dataclasses import replace

import numpy as np

from rushlight.compiler.capture import Capture
from rushlight.compiler.self_check.findings import Findings
from rushlight.compiler.self_check.machines import Coverage, Written, host_machines
from rushlight.format.dtypes import Array
from rushlight.runtime.model import Model
from rushlight.tasks.generation.recipe import DECODE, PREFILL, VERIFY

_START = 13
"""So that the keys of some rows end within a vector, and those of others beyond it."""


def without_inexact_verify(written: Written, captured: Capture, findings: Findings) -> Written:
    file = written.file
    if (verify := file.find_method(VERIFY)) is None or captured.cache is None:
        return written
    counts = {symbol.name: symbol for symbol in verify.signature.symbols}["count"]
    assert counts.low is not None and counts.high is not None
    tokens = np.array(captured.cache.tokens[: _START + counts.high + 1])
    for machine in host_machines(written, captured, Coverage()):
        with closing(machine.load()) as model:
            is_exact = _is_exact(model, tokens, counts.low, counts.high)
        if not is_exact:
            findings.notes.append(
                f"The file has no {VERIFY}, which on {machine.name} would round differently from "
                f"{DECODE}. So generation does not speculate."
            )
            return Written(replace(file, methods=tuple(x for x in file.methods if x is not verify)))
    findings.notes.append(f"Checked {VERIFY} against {DECODE}, bit for bit.")
    return written


def _is_exact(model: Model, tokens: Array, fewest: int, most: int) -> bool:
    """A further call of `decode` shows what `verify` left in the cache."""

    def logits(method: str, start: int, stop: int) -> bytes:
        return np.asarray(model.run(method, tokens[start:stop], start)).tobytes()

    start = len(tokens) - most - 1
    logits(PREFILL, 0, start)
    rows = [logits(DECODE, at, at + 1) for at in range(start, len(tokens))]
    return all(
        logits(VERIFY, start, stop) + logits(DECODE, stop, stop + 1)
        == b"".join(rows[: stop - start + 1])
        for stop in (start + fewest, start + most)
    )
