import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import rushlight
from tests.harness import assert_matches, assert_ran_on, compile_program, to_numpy
from tests.memory import eventually, thread_ids
from tests.native.workloads import convolutions

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="looks at threads through /proc")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    module, inputs = convolutions()
    path = tmp_path_factory.mktemp("threads") / "model.rush"
    compile_program(module, inputs).save(path)
    return path, to_numpy(inputs[0]), to_numpy(module(*inputs))


def is_asleep(thread):
    return Path(f"/proc/self/task/{thread}/stat").read_text().rpartition(")")[2].split()[0] == "S"


def test_any_number_of_threads_gives_the_same_bits(saved):
    path, x, expected = saved
    results = [rushlight.load(path, threads=count, strict=True)(x) for count in (1, 2, 3, 17)]
    assert_matches(results[0], expected)
    for result in results:
        np.testing.assert_array_equal(result, results[0])


def test_models_share_workers_which_sleep_and_end_with_them(saved):
    path, x, _ = saved
    before = thread_ids()
    with rushlight.load(path, threads=5) as first, rushlight.load(path, threads=5) as second:
        first(x), second(x)
        workers = thread_ids() - before
        assert len(workers) == 4
        assert eventually(lambda: all(map(is_asleep, workers)))
    assert eventually(lambda: workers.isdisjoint(thread_ids()))


def test_concurrent_calls_each_get_their_own_result(saved):
    path, x, _ = saved
    model = rushlight.load(path, threads=2, strict=True)
    inputs = [x * scale for scale in np.linspace(0.5, 2, 6, dtype=np.float32)]
    expected = [model(each) for each in inputs]
    assert_ran_on(model, "native", len(inputs))
    with ThreadPoolExecutor(6) as callers:
        results = list(callers.map(model, inputs * 30))
    for result, wanted in zip(results, expected * 30, strict=True):
        np.testing.assert_array_equal(result, wanted)


def test_the_default_count_follows_the_affinity(saved):
    path, x, _ = saved
    script = (
        "import os, sys, numpy, rushlight\n"
        "os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})\n"
        "before = len(os.listdir('/proc/self/task'))\n"
        "model = rushlight.load(sys.argv[1], strict=True)\n"
        f"model(numpy.zeros({x.shape}, 'float32'))\n"
        "print(len(os.listdir('/proc/self/task')) - before)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "0\n"
