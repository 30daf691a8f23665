import pytest

from rushlight.compiler.backends.native import entry


@pytest.fixture
def kernels(monkeypatch):
    """The kinds of the steps that native code is written for."""
    kinds, write = [], entry.write_kernel
    monkeypatch.setattr(
        entry, "write_kernel", lambda step, k: (kinds.append(type(step).__name__), write(step, k))
    )
    return kinds
