"""A loaded model keeps its weights, or raises, whatever happens to its file."""

import ctypes
import os
import shutil
import subprocess
import sys
import threading
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import rushlight
from tests.harness import BACKENDS, PARTIAL_BACKENDS, assert_matches, compile_program

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
X = torch.linspace(-1, 1, 256)[None]
SMALL, LARGE = 512, 4200


@cache
def built(outputs, backend, seed):
    torch.manual_seed(seed)
    module = nn.Linear(256, outputs)
    return compile_program(module, (X,), backend=backend), module(X).detach().numpy()


def saved(folder, outputs, backend="native"):
    """A file, its answer, and the bytes of another model of the same size."""
    for seed in range(2):
        built(outputs, backend, seed)[0].save(folder / f"{seed}.rush")
    return folder / "0.rush", built(outputs, backend, 0)[1], (folder / "1.rush").read_bytes()


def overwrite_keeping_times(path, other):
    status = path.stat()
    with path.open("r+b") as file:
        file.write(other)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def patch_one_weight(path, other):
    with path.open("r+b") as file:
        file.seek(len(other) // 2)
        file.write(b"\x01\x02\x03\x44")


def replace(path, other):
    path.with_name("new").write_bytes(other)
    path.with_name("new").rename(path)


HARMFUL = [
    Path.write_bytes,
    lambda path, other: path.write_bytes(other[:9000]),
    lambda path, other: os.truncate(path, 0),
    overwrite_keeping_times,
    patch_one_weight,
]
HARMLESS = [
    lambda path, other: path.touch(),
    lambda path, other: path.chmod(0o600),
    lambda path, other: path.write_bytes(path.read_bytes()),
    replace,
    lambda path, other: path.unlink(),
]


def is_mapped(path):
    return str(path) in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize("backend", [*BACKENDS, *PARTIAL_BACKENDS], indirect=True)
def test_a_small_file_is_copied_and_a_large_one_is_watched(backend, tmp_path):
    for change in HARMFUL:
        path, answer, other = saved(tmp_path, SMALL, backend)
        model = rushlight.load(path, strict=True)
        change(path, other)
        assert_matches(model(X), answer)

        path, answer, other = saved(tmp_path, LARGE, backend)
        model = rushlight.load(path, strict=True)
        assert_matches([model(X.numpy()), model(X.numpy())], [answer] * 2)
        assert is_mapped(path) and set(+model.region_calls) == {backend}
        change(path, other)
        for call in (lambda m: m(X.numpy()), lambda m: m.clone()(input=X), rushlight.Model.reset):
            with pytest.raises(rushlight.FileError, match=r"0\.rush was overwritten.*Load it"):
                call(model)


def test_a_file_may_be_touched_replaced_or_deleted(tmp_path):
    path, answer, other = saved(tmp_path, LARGE)
    model = rushlight.load(path)
    for change in HARMLESS:
        change(path, other)
        assert_matches(model(X), answer)


RACE = """
import os, signal, sys, threading, mmap, numpy, rushlight
path, x = sys.argv[1], numpy.ones((1, 256), numpy.float32)
first = open(path, "rb").read()

def call_until_refused(model, answer):
    try:
        while (model(x) == answer).all(): pass
        os._exit(3)
    except rushlight.FileError: pass

for trial in range(12):
    with open(path, "wb") as file: file.write(first)
    model = rushlight.load(path, threads=2)
    threads = [threading.Thread(target=call_until_refused, args=(model, model(x))) for _ in "ab"]
    for thread in threads: thread.start()
    threading.Event().wait(0.003)
    os.truncate(path, 5000)
    for thread in threads: thread.join()
assert not model.program.weights[0].stored.any()
print("survived", flush=True)

with open(path, "r+b") as file: own = mmap.mmap(file.fileno(), 0)
os.truncate(path, 0)
own[4096]
"""


@pytest.mark.parametrize("backend", BACKENDS)
def test_shortening_it_during_a_call_is_an_error_and_other_faults_still_kill(backend, tmp_path):
    path, *_ = saved(tmp_path, LARGE, backend)
    outcome = subprocess.run([sys.executable, "-c", RACE, path], capture_output=True, text=True)
    assert (outcome.stdout, outcome.stderr, outcome.returncode) == ("survived\n", "", -7)


class Tensor(ctypes.Structure):
    _fields_ = [(x, ctypes.c_void_p) for x in ("data", "shape")]
    _fields_ += [(x, ctypes.c_int32) for x in ("rank", "dtype")]


class Bundled:
    CHANGED = 11

    def __init__(self, folder):
        self.c, self.model = ctypes.CDLL(str(folder / "libmodel.so")), ctypes.c_void_p()
        path = bytes(folder / "model.weights")
        assert self.c.model_create(path, 1, ctypes.byref(self.model)) == 0

    def __call__(self):
        """The answer, or the status."""
        shape, result = np.array(X.shape), Tensor()
        given = Tensor(X.data_ptr(), shape.ctypes.data, 2, 6)
        status = self.c.model_run(self.model, None, ctypes.byref(given), 1, ctypes.byref(result), 1)
        data = ctypes.cast(result.data, ctypes.POINTER(ctypes.c_float))
        return status or np.ctypeslib.as_array(data, (1, LARGE)).copy()


def test_a_bundles_weights(tmp_path):
    program, answer = built(LARGE, "native", 0)
    program.bundle(tmp_path)
    path = tmp_path / "model.weights"
    first = shutil.copy(path, tmp_path / "first").read_bytes()
    other = first[:8] + first[:7:-1]

    for change in HARMFUL:
        path.write_bytes(first)
        model = Bundled(tmp_path)
        assert is_mapped(path)
        change(path, other)
        assert [model(), model.c.model_reset(model.model)] == [model.CHANGED] * 2
        model.c.model_destroy(model.model)

    def call_until_refused():
        while not isinstance(result := model(), int):
            results.append(np.allclose(result, answer, atol=1e-4))
        results.append(result == model.CHANGED)

    for _ in range(10):
        path.write_bytes(first)
        model, results, caller = Bundled(tmp_path), [], threading.Thread(target=call_until_refused)
        caller.start()
        threading.Event().wait(0.003)
        os.truncate(path, 5000)
        caller.join()
        assert results and all(results)
        model.c.model_destroy(model.model)

    with path.open("wb") as writer:
        writer.write(first)
        writer.flush()
        copied = Bundled(tmp_path)  # no lease can be had
        assert not is_mapped(path)
    model = Bundled(tmp_path)
    for change in HARMLESS:
        change(path, other)
        assert_matches([model(), copied()], [answer] * 2)
