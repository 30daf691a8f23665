"""Runs atheris on a reader. A failing input is saved in build/found."""

import resource
import sys
import tempfile
from functools import partial
from pathlib import Path

import atheris

MEMORY_BYTES = 4 << 30

with atheris.instrument_imports(include=["rushlight"]):
    import rushlight.mobile.engine  # noqa: F401
    from tests.fuzzing.readers import READERS, read
    from tests.needs import ROOT


def start(kind, seconds):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(READERS[kind][0]()):
            Path(corpus, str(number)).write_bytes(seed)
        found = ROOT / "build/found"
        found.mkdir(parents=True, exist_ok=True)
        options = f"-max_total_time={seconds}", "-timeout=20", f"-artifact_prefix={found}/{kind}-"
        atheris.Setup([sys.argv[0], corpus, *options], partial(read, kind))
        atheris.Fuzz()
