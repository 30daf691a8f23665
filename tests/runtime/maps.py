"""What this process has mapped. The core loads machine code into memory that has no file."""

import gc
from contextlib import contextmanager
from pathlib import Path

import rushlight.loading  # noqa: F401  (its callbacks are executable too)


def loaded_code_bytes():
    gc.collect()
    rows = (line.split() for line in Path("/proc/self/maps").read_text().splitlines())
    spans = (row[0].split("-") for row in rows if row[1] == "r-xp" and len(row) == 5)
    return sum(int(end, 16) - int(start, 16) for start, end in spans)


@contextmanager
def loading_no_code():
    """Keep what is loaded alive until the block ends."""
    before = loaded_code_bytes()
    yield
    assert loaded_code_bytes() <= before, "machine code was loaded"
