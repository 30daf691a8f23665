"""Moves to the GPU and back, DeviceArrays, and state that stays on the GPU."""

import os
import pickle
import re

import numpy as np
import pytest
import torch
from torch import nn

import rushlight
from rushlight import DeviceArray
from rushlight.runtime.gpu import DEVICE_VARIABLE
from tests.checkpoints import save_text_model
from tests.compiler.graphs import Net
from tests.harness import assert_matches, compile_and_load, compile_program, save_and_load
from tests.tasks.support import compiled

pytestmark = pytest.mark.usefixtures("validated")
X = torch.randn(3, 8)
BLOCKED = {"backend": "vulkan", "disable": ["vulkan-transfers"]}


def printed_operators(function, **options):
    program = compile_program(function, (X,), **{"backend": "vulkan", **options})
    assert program.file.methods[0].requires_transfers == ("disable" in options)
    return re.findall(r"= \w+::(\w+)", str(program))


def test_a_sum_is_an_upload_an_add_and_a_download():
    assert printed_operators(lambda x: x + x) == ["upload", "add", "download"]
    assert printed_operators(lambda x: x + x, **BLOCKED) == ["add"]


@pytest.mark.parametrize(
    "backend", ["vulkan", "vulkan+native", "vulkan+portable", "vulkan+reference"]
)
def test_only_what_the_cpu_reads_crosses_a_boundary(backend):
    def function(x):
        kept, sent = x.exp(), x.sin()
        return kept * sent.double().float()

    assert printed_operators(function, backend=backend) == [
        *("upload", "exp", "sin", "download", "_to_copy", "_to_copy", "upload", "mul", "download")
    ]
    model = compile_and_load(function, (X,), backend=backend)
    assert_matches(model(X), function(X))
    assert model.region_calls["vulkan"] == 2


def test_two_models_chain_without_touching_the_host(pose):
    driver = pose(kinds=["integrated"], memory="incoherent")
    first, second = nn.Linear(8, 5), lambda y: (y.relu(), y > 0)
    models = (
        compile_and_load(first, (X,), check=True, **BLOCKED),
        compile_and_load(second, (first(X),), **BLOCKED),
    )
    assert all(model.requires_transfers for model in models)
    # The host reads one word after each submission, to see that it ran.
    on_device, reads = DeviceArray(X), driver.invalidations - driver.submissions
    results = models[1](models[0](on_device))
    models[1](models[0](DeviceArray(-X)))
    assert driver.invalidations - driver.submissions == reads
    assert all(isinstance(result, DeviceArray) for result in results)
    assert_matches(tuple(map(np.asarray, results)), second(first(X)))
    assert_matches(pickle.loads(pickle.dumps(on_device)).numpy(), X)
    with pytest.raises(rushlight.InputError, match=r"rushlight\.DeviceArray"):
        models[0](X.numpy())


def test_without_transfers_the_cpu_may_still_come_first_and_last():
    def function(x):
        return (x.double().sin().float() * x).double().sin()

    model = compile_and_load(function, (X,), **BLOCKED)
    assert_matches(model(DeviceArray(X)).numpy(), function(X))
    assert model.region_calls["vulkan"] == 1


def accumulator():
    def function(m, rows):
        m.total.add_(m.table[rows].sum(0))
        return m.total + 0

    return Net(function, total=torch.ones(8), table=X)


def test_state_stays_on_the_gpu_and_a_refused_call_leaves_it():
    model = compile_and_load(accumulator(), (torch.tensor([0, 1]),), backend="vulkan")
    assert [state.is_on_device for state in model.program.states] == [True, False]
    model([0, 1])
    twin = model.clone()
    with pytest.raises(rushlight.ExecutionError, match=f"index {2**32} is out of range"):
        model([0, 2**32])
    for each in (model, twin):
        assert_matches(each([2, 2]), 1 + X[0] + X[1] + 2 * X[2])
    model.reset()
    assert_matches(model([1, 1]), 1 + 2 * X[1])
    assert +model.region_calls == {"vulkan": 4}


def test_with_no_device_it_falls_back_with_its_state_and_its_device_arrays(monkeypatch):
    monkeypatch.setenv(DEVICE_VARIABLE, "no such device")
    program = compile_program(accumulator(), (torch.tensor([0, 1]),), check=True, **BLOCKED)
    assert "vulkan regions were checked without it" in str(program)
    with pytest.warns(rushlight.FallbackWarning, match=f"{DEVICE_VARIABLE}.*0: "):
        model = save_and_load(program, strict=False)
    for calls in (1, 2):
        assert_matches(model(DeviceArray(np.array([2, 2]))).numpy(), 1 + 2 * calls * X[2])
    assert set(+model.region_calls) == {"portable"}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_fork_there_is_a_clear_error():
    model = compile_and_load(lambda x: x + 1, (X,), backend="vulkan")
    if not (child := os.fork()):
        try:
            model(X.numpy())
        except rushlight.RushlightError as error:
            os._exit("spawn" not in str(error))
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def test_a_task_is_neither_checked_nor_answered_without_transfers(tmp_path):
    save_text_model(folder := tmp_path / "bert")
    model = compiled(folder, backends="vulkan", disable=["vulkan-transfers"], dynamic_shapes={})
    with pytest.raises(rushlight.InputError, match="takes only DeviceArrays"):
        rushlight.predict(model, "the cat")
