import gc
import os
import random
import signal
import sys
from contextlib import ExitStack, nullcontext
from functools import partial

import numpy as np
import pytest

from rushlight.runtime import cpu
from rushlight.runtime.gpu import LIBRARY_VARIABLE
from rushlight.runtime.xnnpack import VARIABLE
from tests.captures import captures_for
from tests.haste import hasten, with_room_for_frames
from tests.ledger import empty_ledger
from tests.libc import sparing_arms_musl
from tests.needs import CURRENT_XNNPACK, ROOT, need_backend, unavailable
from tests.turns import in_turn
from tests.vulkan.driver import usual_driver

# Built code is found by its content, so it serves later runs. The user's own cache is left alone.
os.environ.setdefault("RUSHLIGHT_CACHE_DIR", str(ROOT / "build/cache"))

# These have the long files, so the workers end together on short ones. `core` leads because it
# builds what `fuzzing` uses too, and side by side each would build that for itself.
EARLY_FOLDERS = "core bundles operators vulkan xnnpack models conformance packaging sdk".split()


def pytest_configure(config):
    session = ExitStack()
    session.enter_context(empty_ledger())
    session.enter_context(sparing_arms_musl(config))
    config.add_cleanup(session.close)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """On a fresh machine the workers take turns, or each would compile all that they import."""
    with in_turn(__file__) if os.environ.get("CI") == "true" else nullcontext():
        return (yield)


def pytest_collection_modifyitems(items):
    ranks = {ROOT / "tests" / name: rank for rank, name in enumerate(EARLY_FOLDERS)}
    items.sort(key=lambda item: ranks.get(item.path.parent, len(ranks)))
    for item in items:
        item.runtest = partial(with_room_for_frames, item.runtest)


def pytest_collection_finish():
    hasten()


@pytest.fixture(autouse=True, scope="module")
def settled_heap():
    """What earlier files have kept is not walked again by each collection in this one."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def shared_captures(request):
    captures = captures_for(request.node)
    with captures.in_use() if captures else nullcontext():
        yield


@pytest.fixture
def backend(request):
    """For `parametrize(..., indirect=True)`: the name, once this machine is known to run it."""
    need_backend(request.param)
    if "vulkan" in request.param:
        request.getfixturevalue("validated")
    return request.param


@pytest.fixture
def level(request, monkeypatch):
    """For `parametrize(..., indirect=True)`: the CPU seems to have no better level than this."""
    levels = cpu.runnable_levels()
    rest = levels[[each.name for each in levels].index(request.param) :]
    monkeypatch.setattr(cpu, "runnable_levels", lambda: rest)
    return request.param


@pytest.fixture
def stranger():
    """From here on, the test runs as an account that has compiled nothing."""
    with empty_ledger():
        yield


@pytest.fixture
def interruptible():
    """A suite started in the background ignores Ctrl-C, and its children would inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def validated(monkeypatch):
    """Runs Vulkan through the test driver. The test fails if that or a validation layer objects."""
    driver = usual_driver()
    monkeypatch.setenv(LIBRARY_VARIABLE, str(driver.path))
    need_backend("vulkan")
    yield driver
    assert driver.take_complaints() == []


@pytest.fixture(params=["system", "current"])
def xnnpack_library(request, monkeypatch):
    """Runs the test on the distribution's XNNPACK, and on the one that the Makefile fetches."""
    monkeypatch.delenv(VARIABLE, raising=False)
    if request.param == "current":
        if not CURRENT_XNNPACK.exists():
            unavailable(f"{CURRENT_XNNPACK} is missing. `make test` fetches it.")
        monkeypatch.setenv(VARIABLE, str(CURRENT_XNNPACK))
    need_backend("xnnpack")
    return request.param


@pytest.fixture(autouse=True)
def seeds():
    random.seed(0)
    np.random.seed(0)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(0)
