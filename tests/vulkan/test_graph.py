"""Barriers, recordings, images, wide numbers and the shader compiler."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim

import rushlight
from rushlight.compiler.backends.vulkan import glslang
from rushlight.format.gpu import MemoryAccess, Place
from tests.harness import assert_matches, check_against_eager, compile_and_load, compile_program
from tests.vulkan.models import blocks

pytestmark = pytest.mark.usefixtures("validated")


def run_wholly(source, *calls, **options):
    model = check_against_eager(source, *calls, backend="vulkan", **options)
    assert +model.region_calls == {"vulkan": len(calls)}
    return model


def test_the_layers_object_when_barriers_are_removed(validated, monkeypatch):
    monkeypatch.setattr(validated.controls, "drops_barriers", True)
    blocks().load()(*blocks().args)
    assert any("SYNC-HAZARD" in message for message in validated.take_complaints())


def test_it_records_again_only_when_sizes_outgrow_a_recording(validated):
    model = run_wholly(nn.Linear(8, 4), (torch.randn(12, 8),), dynamic_shapes=({0: Dim("n")},))
    before = validated.controls.recordings
    for rows in (12, 9, 16, 17, 12, 20):
        assert model(np.ones((rows, 8))).shape == (rows, 4)
    assert validated.controls.recordings == before + 1


def test_activations_can_live_in_images():
    blocks(vulkan_images=True).check()
    (plan, *_) = blocks(vulkan_images=True).plans
    conversions = [d for d in plan.dispatches if d.label.startswith("image_to_buffer")]
    assert len(conversions) == 2
    for dispatch in conversions:
        bound = [(group.access, plan.values[group.values[0]].place) for group in dispatch.args]
        assert bound == [(MemoryAccess.READ, Place.IMAGE), (MemoryAccess.WRITE, Place.ARENA)]


@pytest.mark.parametrize("images", [False, True])
def test_half_precision(images):
    subject = blocks(quantize="fp16", vulkan_images=images, check=True)
    subject.check(tolerance=1e-2)
    assert any(value.is_half for value in subject.plans[0].values)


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
