"""Whatever the driver does, a call gives the right answer, and the state stays whole."""

import os
import subprocess
from functools import cache

import pytest
import torch
from torch import nn
from torch.export import Dim

from rushlight import BackendError, DeviceArray, ExecutionError, FallbackWarning
from rushlight.runtime.gpu import LIBRARY_VARIABLE
from tests.compiler.graphs import Net
from tests.core import building
from tests.core.sources import gpu_faults_source
from tests.harness import assert_matches, compile_program, large, save_and_load
from tests.needs import need_program
from tests.vulkan.driver import MEMORIES, Driver
from tests.vulkan.models import adder, counter


def fail_next(driver, is_loss):
    driver.loses_device, driver.failing_call = is_loss, driver.calls + 1


@pytest.mark.parametrize(("is_loss", "reason"), [(True, "was lost"), (False, "out of memory")])
@pytest.mark.parametrize("strict", [False, True])
def test_a_failure_is_explained_and_the_state_survives_it(pose, is_loss, reason, strict):
    driver = pose(kinds=["discrete"], memory="discrete")
    subject, expected = counter(), counter().expected(5)
    model = subject.check(3, strict=strict)
    fail_next(driver, is_loss)
    if strict:
        with pytest.raises(BackendError, match=reason):
            model(*subject.args)
    else:
        with pytest.warns(FallbackWarning, match=reason):
            assert_matches([model(*subject.args) for _ in range(2)], expected[3:])
        assert +model.region_calls == {"vulkan": 3, "portable": 2}
    subject.check()


@pytest.mark.parametrize("memory", ["discrete", "incoherent"])
def test_a_loss_that_the_driver_hides_is_noticed(pose, memory):
    driver = pose(
        kinds=[memory.replace("incoherent", "integrated")], memory=memory, hides_loss=True
    )
    model = counter().check(3, strict=False)
    fail_next(driver, is_loss=True)
    with pytest.warns(FallbackWarning, match="was lost"):
        assert_matches(model(*counter().args), counter().expected(4)[-1])


@cache
def doubler():
    return compile_program(
        lambda x: x * 2, (torch.ones(8),), backend="vulkan", dynamic_shapes=({0: Dim("n")},)
    )


def test_a_shortage_frees_the_recordings_of_other_sizes(pose):
    pose(kinds=["integrated"], most_allocations=7)
    model = save_and_load(doubler())
    for size in (8, 16, 32, 64, 128, 8):
        assert_matches(model(x := torch.randn(size)), x * 2)
    assert +model.region_calls == {"vulkan": 6}


def test_the_gpu_is_tried_again_some_time_after_a_shortage(pose):
    driver = pose()
    model = adder().check(1, strict=False)
    fail_next(driver, is_loss=False)
    with pytest.warns(FallbackWarning, match="out of memory"):
        answers = [model(*adder().args) for _ in range(40)]
    assert_matches(answers, adder().expected(40))
    assert model.region_calls["vulkan"] > 5 < model.region_calls["portable"]


def test_state_survives_a_loss_after_more_calls_than_the_journal_holds(pose):
    driver = pose(kinds=["integrated"], memory="incoherent", skips_validation=True)
    model, (x,) = counter().load(strict=False), counter().args
    for _ in range(1100):
        model(x.numpy())
    fail_next(driver, is_loss=True)
    with pytest.warns(FallbackWarning, match="was lost"):
        assert_matches(model(x), 2 * (1 + 1100 * x), tolerance=0)
    assert model.region_calls["vulkan"] == 1100


def test_a_device_array_on_a_lost_device_is_an_error_and_never_garbage(pose):
    driver = pose()
    array = DeviceArray(torch.ones(4))
    fail_next(driver, is_loss=True)
    with pytest.raises(ExecutionError, match="was lost"):
        array.numpy()


def test_with_no_loader_or_no_driver_it_says_which(pose, monkeypatch, tmp_path):
    def assert_falls_back(reason):
        with pytest.warns(FallbackWarning, match=f"there is no Vulkan {reason}.*Install"):
            model = adder().load(strict=False)
        assert_matches(model(*adder().args), *adder().expected())

    monkeypatch.setenv(LIBRARY_VARIABLE, str(tmp_path / "absent.so"))
    assert_falls_back("loader")
    monkeypatch.delenv(LIBRARY_VARIABLE)
    for name in ("VK_DRIVER_FILES", "VK_ICD_FILENAMES"):
        monkeypatch.setenv(name, str(tmp_path / "absent.json"))
    assert_falls_back("driver")


def convolving(m, x):
    m.total.add_(m.layers(x.view(-1, 4, 4, 4)).sum((0, 2, 3)))
    return m.total + 0


def scaling(m, x):
    return m.total.add_(x[0, :4] * m.factors) + 0


@cache
def program_for_c(has_images):
    """As c/faults.c expects it. Its numbers are whole, so every order of sums agrees."""
    layers = nn.Sequential(nn.Conv2d(4, 4, 1), nn.ReLU(), nn.Conv2d(4, 4, 1))
    for parameter in layers.parameters():
        parameter.data = torch.randint_like(parameter, -2, 3)
    parts = {"layers": layers, "factors": torch.arange(4.0), "total": torch.ones(4)}
    net = Net(convolving if has_images else scaling, **parts)
    options = {"dynamic_shapes": [({0: Dim("rows", max=64)},)], "vulkan_images": has_images}
    return compile_program(net, (torch.ones(3, 64),), backend="vulkan", **options)


@pytest.fixture(scope="module")
def sanitised(tmp_path_factory):
    need_program("clang")
    build = building.ADDRESSES
    objects = [*build.core().values(), build.compile(gpu_faults_source())]
    return building.link(tmp_path_factory.mktemp("faults") / "faults", objects, *build.flags)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("memory", "gpu", "is_thorough"),
    [
        ("incoherent", "checked", False),
        large("incoherent", "checked", True),
        large("discrete", "checked", True),
        large("discrete", "unchecked", True),
    ],
)
def test_each_call_and_allocation_fails_in_turn(
    validated, sanitised, tmp_path, memory, gpu, is_thorough
):
    program_for_c(has_images=is_thorough).save(path := tmp_path / "model.rush")
    numbers = MEMORIES.index(memory), ("checked", "if_faster", "unchecked").index(gpu), +is_thorough
    command = [sanitised, Driver(tmp_path).path, path, *map(str, numbers)]
    # The real driver keeps some memory for good. What the core holds is counted exactly.
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=1800)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout[-200:] + done.stderr[:4000]
