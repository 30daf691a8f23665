"""Barriers, recordings, images, the least limits, and what a device can do wrong."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional

import rushlight
from rushlight.compiler.backends.vulkan import backend, glslang
from rushlight.format.gpu import DeviceLimits, MemoryAccess, Place
from rushlight.format.vulkan import decode
from rushlight.runtime.gpu import open_gpu as open_device
from tests.compiler.graphs import Net
from tests.harness import assert_matches, check_against_eager, compile_and_load, compile_program

pytestmark = pytest.mark.usefixtures("validated")


def run_wholly(source, *calls, **options):
    model = check_against_eager(source, *calls, backend="vulkan", **options)
    assert +model.region_calls == {"vulkan": len(calls)}
    return model


def payload_of(model):
    return decode(model.program.functions[-1].handle.payload)


def blocks():
    def function(m, x):
        y = functional.max_pool2d(m.first(x).relu(), 2)
        return m.head((m.project(m.depthwise(y).clamp(0, 6)) + y).mean((2, 3)))

    layers = {"first": nn.Conv2d(3, 16, 3, padding=1), "head": nn.Linear(16, 5)}
    layers |= {
        "depthwise": nn.Conv2d(16, 16, 3, padding=1, groups=16),
        "project": nn.Conv2d(16, 16, 1),
    }
    return Net(function, **layers), (torch.randn(2, 3, 10, 12),)


def test_the_layers_object_when_a_barrier_is_removed(validated, monkeypatch):
    from rushlight.runtime.backends.vulkan.barriers import COMPUTE, Barriers

    emit = Barriers.emit
    monkeypatch.setattr(
        Barriers,
        "emit",
        lambda self, *given: given[:2] == ({COMPUTE}, {COMPUTE}) or emit(self, *given),
    )
    compile_and_load(*blocks(), backend="vulkan")
    assert any("SYNC-HAZARD" in message for message in validated)
    validated.clear()


def test_it_records_again_only_when_sizes_outgrow_a_recording(monkeypatch):
    from rushlight.runtime.backends.vulkan.graph import ComputeGraph

    model = run_wholly(nn.Linear(8, 4), (torch.randn(12, 8),), dynamic_shapes=({0: Dim("n")},))
    record, recorded = ComputeGraph.record, []
    monkeypatch.setattr(ComputeGraph, "record", lambda self: recorded.append(self) or record(self))
    for rows in (12, 9, 16, 17, 12, 20):
        assert model(np.ones((rows, 8))).shape == (rows, 4)
    assert len(recorded) == 1


def test_activations_can_live_in_images():
    (plan, *_) = payload_of(run_wholly(*blocks(), vulkan_images=True)).plans
    conversions = [d for d in plan.dispatches if d.label.startswith("image_to_buffer")]
    assert len(conversions) == 2
    for dispatch in conversions:
        bound = [(group.access, plan.values[group.values[0]].place) for group in dispatch.args]
        assert bound == [(MemoryAccess.READ, Place.IMAGE), (MemoryAccess.WRITE, Place.ARENA)]


@pytest.mark.parametrize("images", [False, True])
def test_half_precision(images):
    model = run_wholly(*blocks(), quantize="fp16", vulkan_images=images, tolerance=1e-2, check=True)
    assert any(value.is_half for value in payload_of(model).plans[0].values)


def test_it_runs_within_the_least_limits_with_a_split_weight(monkeypatch):
    small = DeviceLimits(binding_bytes=1 << 16)
    monkeypatch.setattr(backend, "DEVICES", (backend.DEVICES[1], small))
    monkeypatch.setattr(open_device(), "limits", small)

    def function(m, tokens, mask):
        x = m.table(tokens)
        mixed = functional.scaled_dot_product_attention(x, x * 2, m.value(x), mask)
        return m.norm(m.out(mixed) + x) @ m.table.weight.T

    layers = {"value": nn.Linear(32, 32), "out": nn.Linear(32, 32), "norm": nn.LayerNorm(32)}
    net = Net(function, table=nn.Embedding(510, 32), **layers)
    model = run_wholly(net, (torch.tensor([[3, 509, 256, 255, 0]]), torch.ones(5, 5).tril().bool()))
    _, least = payload_of(model).plans
    assert any(value.offset for value in least.values)
    assert any(dispatch.gathered for dispatch in least.dispatches)


def test_int64_is_exact_beyond_32_bits():
    big = torch.tensor([2**40 + 1, -(2**53) - 1, 2**31, -7, 2**62])
    other = torch.tensor([2**33, 3, -(2**31), 2, 2**20 + 1])
    run_wholly(
        lambda a, b: (a + b, a * b, a // b, a % b, a > b, a.max(), a.float(), a.cumsum(0), a.int()),
        (big, other),
    )


def test_a_size_beyond_32_bits_runs_in_bytecode():
    def function(x, n):
        return x + (torch.arange(3) + n * n)

    x = torch.zeros(3, dtype=torch.int64)
    model = compile_and_load(function, (x, 5), backend="vulkan", dynamic_shapes=(None, Dim.DYNAMIC))
    for n in (7, 100_000):
        assert_matches(model(x, n), function(x, n))
    assert model.region_calls["vulkan"] == 1


def test_sines_of_large_angles():
    x = torch.cat([torch.randn(50) * 10.0**power for power in (0, 2, 4, 8, 30)])
    run_wholly(lambda x: (x.sin(), x.cos()), (x,), tolerance=1e-6)


@pytest.mark.parametrize(
    ("status", "message"), [(-4, "was lost.*Load the model again"), (-2, "out of memory")]
)
def test_a_failing_device_is_a_clear_error(status, message, monkeypatch):
    from rushlight.runtime.backends.vulkan import device

    model = compile_and_load(lambda x: x + 1, (torch.ones(2),), backend="vulkan")
    failing = type("Failing", (), {"vkQueueSubmit": lambda *_: status})()
    monkeypatch.setattr(open_device(), "is_lost", False)
    monkeypatch.setattr(device.vk, "lib", failing)
    with pytest.raises(rushlight.ExecutionError, match=message):
        model([1.0, 2.0])
    monkeypatch.undo()


def test_a_real_gpu_is_preferred_unless_the_user_chooses(monkeypatch):
    from rushlight.runtime.backends.vulkan.adapters import VARIABLE, choose_adapter

    own = open_device().adapter
    adapters = [
        replace(own, name=kind, kind=kind) for kind in ("software", "discrete", "integrated")
    ]
    for setting, chosen in (("", "discrete"), ("0", "software"), ("Integ", "integrated")):
        monkeypatch.setenv(VARIABLE, setting)
        assert choose_adapter(adapters).name == chosen


def test_with_no_driver_it_warns_and_pipelines_are_cached_on_disk(tmp_path):
    compile_program(lambda x: x + 1, (torch.ones(2),), backend="vulkan").save(tmp_path / "m.rush")
    script = "import rushlight; print(rushlight.load('m.rush')([1.0, 2.0]))"

    def run(**settings):
        environment = {**os.environ, "RUSHLIGHT_CACHE_DIR": "cache", **settings}
        done = subprocess.run(
            [sys.executable, "-c", script],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            check=True,
        )
        assert done.stdout == "[2. 3.]\n"
        return done.stderr

    assert "there is no Vulkan driver" in run(
        VK_DRIVER_FILES="absent.json", VK_ICD_FILENAMES="absent.json"
    )
    assert "FallbackWarning" not in run()
    assert list((tmp_path / "cache" / "vulkan").iterdir())


def test_another_shader_compiler_may_be_named(monkeypatch, tmp_path):
    spirv = glslang.find_compiler()("#version 450\nvoid main() {}")
    (tmp_path / "made.spv").write_bytes(spirv)
    program = tmp_path / "glslang"
    program.write_text(f'#!/bin/sh\ncp "{tmp_path}/made.spv" kernel.spv\n')
    program.chmod(0o755)
    monkeypatch.setenv(glslang.VARIABLE, str(program))
    assert glslang.find_compiler()("anything") == spirv
    (tmp_path / "made.spv").write_bytes(b"later")
    assert [glslang.find_compiler()(x) for x in ("anything", "else")] == [spirv, b"later"]
    monkeypatch.setenv(glslang.VARIABLE, str(tmp_path / "absent.so"))
    with pytest.raises(rushlight.CompileError, match="neither a glslang program nor"):
        compile_program(lambda x: x + 1, (torch.ones(2),), backend="vulkan")
