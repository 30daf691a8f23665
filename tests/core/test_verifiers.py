"""The verifiers in C and in Python refuse the same files, in the same words.

tests/fuzzing/test_core.py holds them to the same verdicts on the fuzzer's corpus.
"""

from dataclasses import replace

import numpy as np
import pytest

from rushlight.format.program import StateSpec, Tree, TreeKind, Weight
from rushlight.format.terms import TermWriter
from rushlight.format.writer import to_bytes
from tests.core.opening import refusal_in_c, refusal_in_python
from tests.runtime.assembly import echo, leaf
from tests.runtime.test_verifier import GOOD, MALFORMED, X, with_code


def with_keys(*keys):
    return echo([X], result=Tree(TreeKind.DICT, (leaf(0),) * len(keys), keys))


def with_weight(*shape):
    return replace(GOOD, weights=(Weight("w", shape, np.empty(0, np.float32)),))


CASES = [
    *MALFORMED,
    (with_keys("a", "a"), "a key is listed twice"),
    (with_keys((float("nan"),), (float("nan"),)), "a key is listed twice"),
    (with_weight(*[0] * 65), "is not a shape"),
    (with_weight(0, 2**63), "is not a shape"),
    (with_weight(0, 2**30, 2**30), "lies outside its segment"),
    (replace(GOOD, states=(StateSpec("s", X.dtype, (1,) * 65, None),)), "is not a shape"),
    (with_code(*[("JMP", 1)] * 300, registers=1 << 20), "jumps are too intricate"),
]


@pytest.mark.parametrize(("file", "problem"), CASES, ids=[problem for _, problem in CASES])
def test_a_malformed_file_is_refused_in_the_same_words(file, problem):
    data = to_bytes(file)
    refusal = refusal_in_c(data)
    assert refusal == refusal_in_python(data)
    # A file does not store a weight's shape twice, so there it is only too short.
    assert (problem if problem != "has shape" else "lies outside") in refusal


def test_keys_that_only_python_finds_equal_are_distinct():
    data = to_bytes(with_keys(1, True, 1.0))
    assert refusal_in_c(data) is refusal_in_python(data) is None


def test_a_program_may_not_repeat_its_parts_too_often(monkeypatch):
    add, text = TermWriter.add, "x" * 10_000

    def add_again(self, value):
        if value == text:
            self.records += [self.records[add(self, value)]] * 5
        return add(self, value)

    monkeypatch.setattr(TermWriter, "add", add_again)
    data = to_bytes(replace(GOOD, version=text))
    assert refusal_in_c(data) == refusal_in_python(data)
    assert "repeats its parts too often" in refusal_in_c(data)
