import re

import pytest

from tests.fuzzing import core
from tests.fuzzing.seeds import write_seeds
from tests.needs import need_program

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def fuzzer(tmp_path_factory):
    need_program("clang")
    return core.build(tmp_path_factory.mktemp("fuzzer"))


@pytest.fixture(scope="module")
def minute(fuzzer):
    """The corpus that it leaves, and how it ended."""
    write_seeds(corpus := fuzzer.with_name("corpus"))
    arguments = corpus, "-seed=1", "-max_total_time=60"
    return corpus, core.fuzz(fuzzer, *arguments, capture_output=True, text=True, errors="replace")


def test_a_minute_of_fuzzing_finds_nothing(minute):
    _, outcome = minute
    assert outcome.returncode == 0, outcome.stderr[-6000:]
    at_first, at_last = map(int, re.findall(r"(?:INITED|DONE) +cov: (\d+)", outcome.stderr))
    assert 3500 < at_first < at_last  # of edges, so the seeds do run


def test_the_two_verifiers_agree_on_its_corpus(fuzzer, minute):
    verdicts = core.compare_verifiers(fuzzer, sorted(minute[0].iterdir())[:600])
    assert {path: pair for path, pair in verdicts.items() if pair.count(None) == 1} == {}
    refused = sum(all(pair) for pair in verdicts.values())
    assert 20 < refused < len(verdicts) - 20
