import random

import pytest
import torch

from rushlight.runtime.ops import OPERATORS
from tests.conformance.entries import entries
from tests.conformance.exclusions import SET_ASIDE
from tests.conformance.judge import judge
from tests.conformance.verdicts import Verdict
from tests.conformance.workers import judge_all
from tests.needs import need_backend
from tests.support import BACKENDS, DELEGATES

SETTINGS = "float32", 3, 0


def test_a_seeded_slice_passes_and_is_never_wrong():
    names = random.Random(0).sample(sorted(entries("float32").keys() - SET_ASIDE), 8)
    backends = [*BACKENDS, *DELEGATES]
    need_backend("+".join(backends))
    results = dict(judge_all(names, 1, backends, *SETTINGS))
    for backend in backends:
        outcomes = {name: results[name][backend] for name in names}
        assert {name: o for name, o in outcomes.items() if o.verdict >= Verdict.WRONG} == {}
        passing = {Verdict.PASS} | (
            {Verdict.PASS_USING_REFERENCE} if backend in DELEGATES else set()
        )
        assert sum(o.verdict in passing for o in outcomes.values()) > len(names) / 2


@pytest.mark.parametrize(
    ("sine", "verdict"),
    [
        (OPERATORS["aten::sin"], Verdict.PASS),
        (OPERATORS["aten::cos"], Verdict.WRONG),
        (lambda x: OPERATORS["aten::tan"](x).astype("float64"), Verdict.WRONG),
        (lambda x: 1 / 0, Verdict.CRASH),
        (None, Verdict.REFUSED),
    ],
)
def test_the_judge_notices_a_broken_operator(monkeypatch, sine, verdict):
    if sine is None:
        monkeypatch.delitem(OPERATORS, "aten::sin")
    else:
        monkeypatch.setitem(OPERATORS, "aten::sin", sine)
    with torch.random.fork_rng():
        assert judge("sin", ["reference"], *SETTINGS)["reference"].verdict is verdict
