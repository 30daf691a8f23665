"""The GPU is checked and timed against the CPU, and what is found is remembered."""

from contextlib import nullcontext

import pytest
import torch
from torch import nn

from rushlight import BackendError, ExecutionError, FallbackWarning
from tests.compiler.graphs import Net
from tests.harness import assert_matches
from tests.vulkan.models import Subject, adder, counter, ranker, transformer

WRONG = "gave another answer than the CPU"


def notes_in(folder):
    return sorted((folder / "cache/vulkan").glob("*.gpu"))


@pytest.mark.parametrize("subject", [adder, counter])
def test_a_wrong_answer_or_state_is_replaced_and_remembered_for_that_driver(pose, subject):
    subject, driver = subject(), pose(miscompiles=True)

    def assert_falls_back():
        model = subject.load(gpu="checked", strict=False)
        with pytest.warns(FallbackWarning, match=WRONG):
            answers = [model(*subject.args) for _ in range(3)]
        assert_matches(answers, subject.expected(3))
        assert +model.region_calls == {"portable": 3}

    assert_falls_back()
    workgroups = driver.workgroups
    assert_falls_back()
    assert driver.workgroups == workgroups > 0
    with pytest.raises(BackendError, match=WRONG):
        subject.load(gpu="checked", strict=True)(*subject.args)

    unchecked = subject.load(gpu="unchecked")
    assert [unchecked(*subject.args) for _ in range(2)][1][1] != subject.expected(2)[1][1]
    pose(driver_version=1)
    subject.check(gpu="checked")


def test_a_call_to_warm_up_does_not_acquit_a_gpu(pose):
    pose(miscompiles=True)
    model = adder().load(gpu="checked", strict=False)
    assert not model(torch.zeros(8), torch.zeros(8)).any()
    with pytest.warns(FallbackWarning, match=WRONG):
        assert_matches(model(*adder().args), *adder().expected())


def test_a_call_to_warm_up_does_not_condemn_one(pose):
    driver = pose(miscompiles=True)
    model = adder().load(gpu="checked")
    for _ in range(4):
        assert_matches(model(torch.ones(8), torch.ones(8)), torch.full((8,), 2.0))
    driver.miscompiles = False
    adder().check(gpu="checked")


@pytest.mark.parametrize("strikes", [2, 3])
def test_only_a_third_wrong_answer_counts_against_other_inputs(pose, strikes):
    driver = pose(miscompiles=True, skips_validation=True)
    for x in torch.randn(strikes, 8):
        with pytest.warns(FallbackWarning, match=WRONG):
            assert_matches(adder().load(gpu="checked", strict=False)(x, x), 2 * x)
    driver.miscompiles = False
    with pytest.raises(BackendError, match=WRONG) if strikes == 3 else nullcontext():
        adder().check(gpu="checked", strict=True)


def beside_a_mask(m, x, y):
    return (x + y).masked_fill(torch.arange(8) > 6, -1e9)


def into_a_cache(m, x, y):
    m.cache[3] = x + y
    return x > 0


@pytest.mark.parametrize("function", [beside_a_mask, into_a_cache])
def test_neither_huge_elements_nor_many_untouched_ones_hide_a_wrong_one(pose, function):
    subject = Subject.of(Net(function, cache=torch.zeros(128, 8)), *torch.randn(2, 8))
    pose(miscompiles=True)
    model = subject.load(gpu="checked", strict=False)
    with pytest.warns(FallbackWarning, match=WRONG):
        answers = [model(*subject.args) for _ in range(3)]
    assert_matches(answers, subject.expected(3))
    assert +model.region_calls == {"portable": 3}


def test_a_cap_on_memory_that_only_the_gpu_can_keep_leaves_it_untried(pose):
    layers = nn.Sequential(nn.Conv2d(1, 64, 1), nn.ReLU(), nn.Conv2d(64, 1, 3))
    subject = Subject.of(layers, torch.randn(1, 1, 128, 128))
    pose()
    with pytest.raises(ExecutionError, match="max_memory"):
        subject.load(allow_native=False, max_memory=2 << 20)(*subject.args)
    subject.check(gpu="checked", max_memory=2 << 20)


@pytest.mark.parametrize(
    ("subject", "tolerance", "has_ties"),
    [
        (adder, 1e-3, False),
        (lambda: transformer(quantize="fp16"), 3e-2, False),
        (ranker, 1e-3, True),
    ],
    ids=["single", "half", "discrete"],
)
def test_a_sound_gpu_passes_a_check_as_close_as_its_arithmetic(pose, subject, tolerance, has_ties):
    payload = subject().payload
    assert (payload.tolerance, payload.has_ties) == (pytest.approx(tolerance), has_ties)
    pose(skips_validation=True)
    subject().check(gpu="checked", tolerance=1e-2)


def test_a_right_gpu_is_not_checked_again(pose):
    """It turns wrong under the same name, which only another check would show."""
    driver = pose()
    adder().check(gpu="checked")
    driver.miscompiles = True
    x, y = adder().args
    assert_matches(adder().load(gpu="checked")(x, y), x - y)


def test_a_slower_gpu_is_left_quietly_and_only_if_asked(pose):
    driver = pose(delay_milliseconds=10)
    for is_first in (True, False):
        model, before = adder().load(gpu="if_faster"), driver.workgroups
        for _ in range(2):
            assert_matches(model(*adder().args), *adder().expected())
        assert model.region_calls["vulkan"] <= is_first
        assert (driver.workgroups > before) == is_first
    adder().check(gpu="checked")


def test_a_faster_gpu_is_kept_and_not_timed_again(pose):
    subject = Subject.of(nn.Linear(512, 512), torch.randn(64, 512))
    driver = pose(kinds=["discrete"], memory="discrete", skips_repeats=True, skips_validation=True)
    subject.check(gpu="if_faster")
    driver.skips_repeats, driver.delay_milliseconds = False, 10
    subject.check(gpu="if_faster")


@pytest.mark.parametrize(
    "damage",
    [lambda x: x[:-1], lambda x: x[:3], lambda x: x[:-1] + bytes([x[-1] ^ 0x17]), lambda _: b""],
    ids=["cut", "stump", "changed", "empty"],
)
def test_pipelines_are_cached_and_a_damaged_note_never_reaches_the_driver(pose, tmp_path, damage):
    driver = pose(skips_validation=True)
    adder().check(gpu="checked")
    assert driver.cached_bytes == 0
    adder().check(gpu="checked")
    assert (cached := driver.cached_bytes) > 0
    whole = {path: path.read_bytes() for path in notes_in(tmp_path)}
    assert len(whole) == 2
    for path, data in whole.items():
        path.write_bytes(damage(data))
    adder().check(gpu="checked")
    assert driver.cached_bytes == cached
    assert {path: len(path.read_bytes()) for path in notes_in(tmp_path)} == {
        path: len(data) for path, data in whole.items()
    }
