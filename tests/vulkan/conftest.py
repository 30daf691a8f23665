import gc

import pytest

from rushlight.runtime import gpu
from tests.vulkan.driver import Driver


@pytest.fixture
def pose(validated, tmp_path, monkeypatch):
    """Takes a Driver's settings, and gives its controls. It starts with an empty cache folder.

    The test fails if that driver complains, or if anything is left on it afterwards.
    """
    drivers, opened = [], {}
    monkeypatch.setattr(gpu, "_gpus", opened)
    monkeypatch.setenv("RUSHLIGHT_CACHE_DIR", str(tmp_path / "cache"))

    def start(**settings):
        (folder := tmp_path / f"driver-{len(drivers)}").mkdir()
        drivers.append(Driver(folder, **settings))
        monkeypatch.setenv(gpu.LIBRARY_VARIABLE, str(drivers[-1].path))
        return drivers[-1].controls

    yield start
    opened.clear()
    if any(driver.controls.objects for driver in drivers):
        gc.collect()
    assert [(x.take_complaints(), x.controls.objects) for x in drivers] == [([], 0)] * len(drivers)
