import re

import pytest

from tests.fuzzing import tokenizing
from tests.needs import need_program


@pytest.mark.slow
def test_a_little_fuzzing_of_tokenizers_finds_nothing(tmp_path):
    need_program("clang")
    tokenizing.write_seeds(corpus := tmp_path / "corpus", count=12)
    fuzzer, options = tokenizing.build(tmp_path), {"text": True, "errors": "replace"}
    outcome = tokenizing.fuzz(
        fuzzer, corpus, "-seed=1", "-runs=500", capture_output=True, **options
    )
    assert outcome.returncode == 0, outcome.stderr[-6000:]
    at_first, at_last = map(int, re.findall(r"(?:INITED|DONE) +cov: (\d+)", outcome.stderr))
    assert 500 < at_first < at_last  # of edges, so the seeds do run
