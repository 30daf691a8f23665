"""Models among threads, processes, signals and full disks."""

import copy
import multiprocessing
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

import rushlight
from tests.harness import (
    BACKENDS,
    LOWERED_BACKENDS,
    PARTIAL_BACKENDS,
    assert_matches,
    assert_ran_on,
    compile_program,
    large,
)
from tests.memory import resident_bytes
from tests.native.workloads import Counter
from tests.ptl.calls import load_calls
from tests.ptl.files import FIXTURES

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, and forks")
ONES = np.ones((1, 4), np.float32)


@pytest.fixture
def path(tmp_path):
    compile_program(Counter(), (torch.ones(1, 4),)).save(tmp_path / "model.rush")
    return tmp_path / "model.rush"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "calls"),
    [
        *((backend, 1250) for backend in BACKENDS),
        *((backend, 125) for backend in PARTIAL_BACKENDS),
        *(large(backend, 1250) for backend in PARTIAL_BACKENDS),
    ],
    indirect=["backend"],
)
def test_eight_threads_get_right_answers_in_flat_memory_and_then_idle(backend, calls, tmp_path):
    module, inputs = nn.Sequential(nn.Linear(64, 160), nn.ReLU()), torch.randn(8, 16, 64)
    compile_program(module, (inputs[0],), backend=backend).save(tmp_path / "model.rush")
    model = rushlight.load(tmp_path / "model.rush", threads=2, strict=True)
    arrays, expected = inputs.numpy(), module(inputs).detach().numpy()

    def worst_error(thread, calls):
        return max(np.abs(model(arrays[thread]) - expected[thread]).max() for _ in range(calls))

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(worst_error, range(8), [25] * 8))
        before = resident_bytes()
        assert max(threads.map(worst_error, range(8), [calls] * 8)) < 1e-4 * expected.max()
        # A call that kept its result would add 10 KB.
        assert resident_bytes() - before < 800 * 8 * calls
    assert set(+model.region_calls) == {backend}
    time.sleep(0.3)
    used = time.process_time()
    time.sleep(0.3)
    assert time.process_time() - used < 0.03


@pytest.mark.parametrize("tier", LOWERED_BACKENDS)
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_model_pickles_by_path_with_its_state(path, start, tier):
    model = rushlight.load(path, threads=2, allow_native=None if tier == "native" else False)
    assert model(ONES)[0, 0] == 11
    assert len(pickle.dumps(model)) < 1000
    with multiprocessing.get_context(start).Pool(1) as pool:
        assert pool.apply(model, (ONES,))[0, 0] == 12
    twin = copy.deepcopy(model)
    assert twin(ONES)[0, 0] == model(ONES)[0, 0] == 12
    assert_ran_on(twin, tier)


def test_a_ptl_model_pickles():
    model = rushlight.load(path := FIXTURES / "dividing-scripted.ptl")
    method, args, result = load_calls(path.with_suffix(".npz"))[0]
    assert_matches(pickle.loads(pickle.dumps(model)).run(method, *args), result)


def test_saving_over_a_loaded_file_leaves_its_model_and_refuses_its_pickle(path):
    model = rushlight.load(path)
    pickled = pickle.dumps(model)
    with pytest.raises(rushlight.StateError, match="loaded from bytes"):
        pickle.dumps(rushlight.load(path.read_bytes()))
    compile_program(torch.neg, (torch.ones(1, 4),)).save(path)
    assert model(ONES)[0, 0] == 11
    with pytest.raises(rushlight.FileError, match="has changed"):
        pickle.loads(pickled)


SAVING = """
import resource, signal, sys
from rushlight.format.reader import read_program
from rushlight.format.writer import write_program
program = read_program(sys.argv[1])
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
write_program(program, sys.argv[1])
"""


@pytest.mark.parametrize(("action", "status"), [("SIG_IGN", 1), ("SIG_DFL", -signal.SIGXFSZ)])
def test_no_room_or_a_kill_during_a_save_leaves_the_earlier_file(path, action, status):
    earlier = path.read_bytes()
    outcome = subprocess.run([sys.executable, "-c", SAVING, path, action], capture_output=True)
    assert outcome.returncode == status
    assert (b"FileError: Cannot write" in outcome.stderr) == (status == 1)
    assert path.read_bytes() == earlier


@pytest.mark.parametrize("backend", LOWERED_BACKENDS)
def test_the_prepared_call_still_checks_and_converts(backend, tmp_path):
    module, x = nn.Embedding(5, 3), torch.tensor([[1, 4], [0, 2]])
    compile_program(module, (x,), backend=backend).save(tmp_path / "model.rush")
    model = rushlight.load(tmp_path / "model.rush")
    for given in (x.numpy(), x.numpy(), x.int().numpy(), np.asfortranarray(x.numpy()), x):
        assert_matches(model(given), module(x))
    assert not np.shares_memory(model(x.numpy()), model(x.numpy()))
    assert_ran_on(model, backend, calls=7)
    with pytest.raises(rushlight.ExecutionError, match="index 5 is out of range"):
        model(x.numpy() + 1)
    with pytest.raises(rushlight.InputError):
        model(x.numpy().ravel())
    model.close()
    with pytest.raises(rushlight.StateError):
        model(x.numpy())
