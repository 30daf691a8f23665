import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import rushlight
from tests.harness import (
    LOWERED_BACKENDS,
    assert_matches,
    assert_ran_on,
    compile_program,
    load_on,
    to_numpy,
)
from tests.memory import eventually, thread_ids
from tests.native.workloads import WORKLOADS, convolutions

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="looks at threads through /proc")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    module, inputs = convolutions()
    path = tmp_path_factory.mktemp("threads") / "model.rush"
    compile_program(module, inputs).save(path)
    return path, to_numpy(inputs[0])


def is_asleep(thread):
    return Path(f"/proc/self/task/{thread}/stat").read_text().rpartition(")")[2].split()[0] == "S"


@pytest.fixture(params=LOWERED_BACKENDS)
def tier(request):
    return request.param


@pytest.fixture
def load(saved, tier):
    return partial(rushlight.load, saved[0], strict=True, allow_native=tier == "native")


@pytest.mark.parametrize("workload", WORKLOADS)
def test_any_number_of_threads_gives_the_same_bits(workload):
    source, inputs = workload()
    program, arrays = compile_program(source, inputs), to_numpy(inputs)
    for tier in LOWERED_BACKENDS:
        alone, *shared = (load_on(tier, program, threads=count) for count in (1, 2, 3, 17))
        assert_matches(expected := alone(*arrays), source(*inputs))
        for model in shared:
            assert_matches(model(*arrays), expected, tolerance=0)
            assert_ran_on(model, tier)


def test_models_share_workers_which_sleep_and_end_with_them(saved, load):
    _, x = saved
    before = thread_ids()
    with load(threads=5) as first, load(threads=5) as second:
        first(x), second(x)
        workers = thread_ids() - before
        assert len(workers) == 4
        assert eventually(lambda: all(map(is_asleep, workers)))
    assert eventually(lambda: workers.isdisjoint(thread_ids()))


def test_concurrent_calls_each_get_their_own_result(saved, load, tier):
    _, x = saved
    model = load(threads=2)
    inputs = [x * scale for scale in np.linspace(0.5, 2, 6, dtype=np.float32)]
    expected = [model(each) for each in inputs]
    assert_ran_on(model, tier, len(inputs))
    with ThreadPoolExecutor(6) as callers:
        results = list(callers.map(model, inputs * 30))
    for result, wanted in zip(results, expected * 30, strict=True):
        np.testing.assert_array_equal(result, wanted)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_starts_workers_of_its_own(saved, load):
    _, x = saved
    model = load(threads=2)
    expected = model(x)
    if not (child := os.fork()):
        try:
            os._exit(not (np.array_equal(model(x), expected) and len(thread_ids()) == 2))
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def test_the_default_count_follows_the_affinity(saved):
    path, x = saved
    script = (
        "import os, sys, numpy, rushlight\n"
        "os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})\n"
        "before = len(os.listdir('/proc/self/task'))\n"
        "model = rushlight.load(sys.argv[1], strict=True)\n"
        f"model(numpy.zeros({x.shape}, 'float32'))\n"
        "print(len(os.listdir('/proc/self/task')) - before)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "0\n"
