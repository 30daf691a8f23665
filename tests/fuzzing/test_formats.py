import re

import pytest

from tests.fuzzing import formats
from tests.needs import need_program


@pytest.mark.large
def test_a_little_fuzzing_finds_nothing(tmp_path):
    need_program("clang")
    formats.write_seeds(corpus := tmp_path / "corpus")
    options = {"capture_output": True, "text": True, "errors": "replace"}
    outcome = formats.fuzz(formats.build(tmp_path), corpus, "-seed=1", "-runs=5000", **options)
    assert outcome.returncode == 0, outcome.stderr[-6000:]
    at_first, at_last = map(int, re.findall(r"(?:INITED|DONE) +cov: (\d+)", outcome.stderr))
    assert 1000 < at_first < at_last  # of edges, so the seeds do run
