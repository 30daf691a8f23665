import os
import random
import sys

import numpy as np
import pytest


@pytest.fixture(scope="session", autouse=True)
def build_cache(tmp_path_factory):
    """Keeps the suite out of the user's own cache, unless the environment names one."""
    with pytest.MonkeyPatch.context() as patch:
        if "RUSHLIGHT_CACHE_DIR" not in os.environ:
            patch.setenv("RUSHLIGHT_CACHE_DIR", str(tmp_path_factory.mktemp("build-cache")))
        yield


@pytest.fixture(autouse=True)
def seeds():
    random.seed(0)
    np.random.seed(0)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(0)
