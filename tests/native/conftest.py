import pytest

from rushlight.compiler.backends.native import unit


@pytest.fixture
def kernels(monkeypatch):
    """The kinds of the steps that native code is written for."""
    kinds, write = [], unit.write_kernel
    monkeypatch.setattr(
        unit, "write_kernel", lambda step, k: (kinds.append(type(step).__name__), write(step, k))
    )
    return kinds
