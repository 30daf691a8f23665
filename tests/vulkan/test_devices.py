"""Devices unlike this machine's: their limits, features, memory and watchdogs."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from torch import nn

import rushlight
from rushlight.cli import main
from rushlight.compiler.backends.vulkan import backend
from rushlight.format.steps import WIDEST_HEAD
from rushlight.format.tiles import Tiling
from rushlight.runtime.gpu import DEVICE_VARIABLE, open_gpu
from tests.compiler.graphs import Net
from tests.harness import assert_matches
from tests.vulkan.driver import KINDS
from tests.vulkan.models import Subject, adder, blocks, transformer

PHONE = {"is_baseline": True, "kinds": ["integrated"], "memory": "incoherent"}
ROOMY = {"is_baseline": False}


def test_models_run_on_androids_baseline(pose):
    driver = pose(**PHONE)
    transformer().check()
    assert any(dispatch.gathered for dispatch in transformer().plans[-1].dispatches)
    blocks(quantize="fp16", vulkan_images=True, check=True).check(tolerance=1e-2)
    assert driver.is_robust
    assert driver.pipelines_keeping_nan == driver.pipelines_with_matrices == 0


def test_robust_access_is_enabled_only_where_it_is_reported(pose):
    driver = pose(lacks="robustBufferAccess")
    adder().check()
    assert not driver.is_robust


def test_the_widest_attention_fits_the_least_shared_memory(pose):
    pose(**PHONE)
    attend = Net(lambda _, x: nn.functional.scaled_dot_product_attention(x, x, x))
    subject = Subject.of(attend, torch.randn(1, 5, WIDEST_HEAD))
    subject.check()
    assert len(subject.plans[-1].dispatches) == 1


def test_a_weight_past_the_largest_binding_is_split(pose, monkeypatch):
    small = replace(backend.DEVICES[-1], binding_bytes=1 << 16)
    monkeypatch.setattr(backend, "DEVICES", (backend.DEVICES[1], small))
    net = Net(lambda m, i: m.table(i) @ m.table.weight.T, table=nn.Embedding(510, 32))
    subject = Subject.of(net, torch.tensor([3, 509, 256, 255, 0]))
    pose(**PHONE, most_bound_bytes=small.binding_bytes)
    subject.check()
    assert any(value.offset for value in subject.plans[-1].values)


def test_memory_is_cut_into_allocations_that_the_device_allows(pose):
    layers = nn.Sequential(*(nn.Linear(64, 64) for _ in range(6)))
    subject = Subject.of(layers, torch.randn(3, 64))
    driver = pose(most_allocated_bytes=40_000)
    model = subject.check()
    assert driver.allocations >= 6
    model.close()

    pose(most_allocated_bytes=40_000, most_allocations=5)
    with pytest.warns(rushlight.FallbackWarning, match="out of memory"):
        model = subject.load(strict=False)
    assert_matches(model(*subject.args), *subject.expected())


@pytest.mark.parametrize(
    ("kind", "memory", "is_staged"),
    [
        ("discrete", "discrete", True),
        ("integrated", "incoherent", False),
        ("integrated", "own", False),
    ],
)
@pytest.mark.parametrize("gpu", ["checked", "unchecked"])
def test_tensors_are_staged_only_where_the_gpus_memory_is_apart(pose, kind, memory, is_staged, gpu):
    driver = pose(**ROOMY, kinds=[kind], memory=memory)
    model = transformer().check(gpu=gpu)
    assert_matches(model.clone()(*transformer().args), transformer().expected(3)[-1])
    assert_matches(rushlight.DeviceArray(mask := np.eye(9, dtype=bool)).numpy(), mask)
    assert bool(driver.copies) == is_staged
    assert bool(driver.flushes) == bool(driver.invalidations) == (memory == "incoherent")


def test_every_kind_of_shader_can_run_in_slices(pose):
    driver = pose(**PHONE)
    open_gpu().facts.limits.submission_work = 1 << 13
    model = transformer().check()
    blocks(vulkan_images=True).check()
    assert driver.slices > 100 < driver.submissions
    tokens, mask = transformer().args
    with pytest.raises(rushlight.ExecutionError, match="510 is out of range"):
        model(tokens.where(torch.arange(150).view(3, 50) < 149, 510), mask)


def test_no_submission_is_long_enough_to_wake_a_phones_watchdog(pose):
    """The product takes 17 billion operations."""
    subject = Subject.of(nn.Linear(1024, 1024), torch.ones(8192, 1024))
    driver = pose(**PHONE, skips_work=True)
    subject.load()(*subject.args)
    assert 0 < 4 * driver.most_workgroups <= driver.workgroups


def test_a_gpu_with_no_clock_is_profiled_as_a_whole(pose, tmp_path, capsys):
    pose(**PHONE)
    adder().program.save(path := tmp_path / "adder.rush")
    with pytest.raises(SystemExit, match="0"):
        main(["profile", str(path), "--runs", "1", "--json"])
    assert [row["backend"] for row in json.loads(capsys.readouterr().out)["kernels"]] == ["vulkan"]


def test_a_real_gpu_is_preferred_unless_the_user_chooses(pose, monkeypatch):
    driver = pose(kinds=["software", "discrete", "integrated"], skips_validation=True)
    for setting, chosen in (("", "discrete"), ("0", "software"), ("Integ", "integrated")):
        monkeypatch.setenv(DEVICE_VARIABLE, setting)
        adder().check()
        assert driver.opened_kind == KINDS[chosen]


@pytest.mark.parametrize("lacks", ["", "VK_KHR_shader_float_controls"])
def test_nan_is_kept_on_vulkan_1_1_wherever_the_extension_is_offered(pose, lacks):
    driver = pose(**ROOMY, minor_version=1, lacks=lacks)
    adder().check()
    assert (driver.pipelines, driver.pipelines_keeping_nan) == (1, not lacks)


@pytest.mark.filterwarnings("ignore:.*failed with error:rushlight.FallbackWarning")
def test_cooperative_matrices_get_full_subgroups_and_checks_get_their_scope(pose):
    """The driver holds each pipeline to those rules, even if it then cannot build it."""
    subject = transformer(quantize="fp16")
    driver = pose(**ROOMY, claims_matrices=True)
    assert_matches(subject.load(strict=False)(*subject.args), *subject.expected(), 1e-2)
    assert driver.pipelines > driver.pipelines_with_matrices > 0


@pytest.mark.parametrize(
    "lacks",
    [
        *("shaderFloat16", "cooperativeMatrix", "computeFullSubgroups", "vulkanMemoryModel"),
        *("vulkanMemoryModelDeviceScope", "VK_KHR_shader_float16_int8"),
        *("VK_KHR_vulkan_memory_model", "VK_EXT_subgroup_size_control"),
    ],
)
def test_without_all_that_cooperative_matrices_need_it_does_without_them(pose, lacks):
    driver = pose(**ROOMY, claims_matrices=True, lacks=lacks, skips_validation=True)
    half_layer().check(tolerance=1e-2)
    assert driver.pipelines_with_matrices == 0


@cache
def half_layer():
    subject = Subject.of(nn.Linear(32, 32), torch.randn(16, 32), quantize="fp16")
    assert subject.plans[0].dispatches[-1].tiling is Tiling.COOPERATIVE
    return subject
