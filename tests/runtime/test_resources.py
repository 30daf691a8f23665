"""The cores that a model takes, and the memory that it gives back."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

from rushlight.runtime.custom_ops import temporary_ops
from rushlight.runtime.library import open_core
from tests.harness import LOWERED_BACKENDS, assert_matches, compile_program, load_on

MB = 1 << 20
VERSION_1 = "5:memory:/pod\n3:cpu,cpuacct:/pod/app\n"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has control groups")
@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/\n", {"cpu.max": "100000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "20000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "max 100000\n"}, None),
        ("0::/pod/app\n", {"pod/cpu.max": "50000 50000\n", "pod/app/cpu.max": "max 100000\n"}, 1),
        ("0::/seen/by/the/host\n", {"cpu.max": "100000 100000\n"}, 1),
        ("0::/pod\n", {"other/cpu.max": "100000 100000\n"}, None),
        (VERSION_1, {"cpu,cpuacct/cpu.cfs_quota_us": "100000\n"}, 1),
        (VERSION_1, {"cpu,cpuacct/cpu.cfs_quota_us": "-1\n"}, None),
        ("", {}, None),
    ],
)
def test_a_containers_quota_limits_the_cores(tmp_path, groups, files, cores):
    files = {"cpu,cpuacct/cpu.cfs_period_us": "100000\n", **files}
    files = {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{x}": files[x] for x in files}}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    allowed = len(os.sched_getaffinity(0))
    assert open_core().rl_usable_cores_under(os.fsencode(tmp_path)) == min(
        cores or allowed, allowed
    )


@pytest.fixture(scope="module")
def convolutions():
    module = nn.Sequential(nn.Conv2d(3, 32, 3), nn.Softmax(2), nn.Conv2d(32, 1, 3)).eval()
    side = torch.export.Dim("side", min=8, max=4096)
    example = (torch.randn(1, 3, 16, 16),)
    return module, compile_program(module, example, dynamic_shapes=({2: side, 3: side},))


def held(model):
    return model._engine.budget.counts.used


@pytest.mark.parametrize("tier", LOWERED_BACKENDS)
def test_working_memory_falls_back_from_its_peak(convolutions, tier):
    module, program = convolutions
    model, small = load_on(tier, program, max_memory=1 << 40), torch.randn(1, 3, 16, 16)
    large = np.ones((1, 3, 600, 600), np.float32)
    model(large)
    peak = held(model)
    for _ in range(3):  # while large calls recur, it is kept
        assert all(model(small) is not None and held(model) >= peak for _ in range(25))
        model(large)
    for _ in range(100):
        result = model(small.numpy())
    assert held(model) < 2 * MB < 40 * MB < peak
    assert_matches(result, module(small))


@torch.library.custom_op("resources::meet", mutates_args=())
def meet(x: torch.Tensor) -> torch.Tensor:
    return x.clone()


meet.register_fake(torch.empty_like)


def test_so_does_that_of_calls_that_once_ran_at_the_same_time():
    length = torch.export.Dim("length")
    program = compile_program(
        lambda x: meet(x.cumsum(0)).sum(), (torch.ones(4),), dynamic_shapes=({0: length},)
    )
    model, barrier = load_on("native", program, max_memory=1 << 40), threading.Barrier(4)

    def call(size):
        with temporary_ops({"resources::meet": lambda x: (len(x) < 9 or barrier.wait(), x)[1]}):
            return model(np.zeros(size, np.float32))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(call, [4 * MB] * 4))
    assert held(model) > 4 * 32 * MB
    assert not any(call(4) for _ in range(200))
    assert held(model) < MB
