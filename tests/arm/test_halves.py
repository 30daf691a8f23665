"""Products in float16 arithmetic: which layers use it, and how right it is under emulation."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim

from tests.arm.devices import PLATFORM, devices
from tests.harness import assert_matches, compile_program, save_and_load, steps_of, to_numpy

ONE_ROUNDING = 2.1e-4
"""The root mean square of the share that a number loses on becoming a half."""


def with_half_weights(module):
    """Eager then shows what the arithmetic alone loses."""
    for parameter in module.parameters():
        parameter.data = parameter.data.half().float()
    return module.eval()


def compile_for_rows(module, x, axis=0):
    options = {"quantize": "fp16", "targets": f"{PLATFORM}:dotprod"}
    return compile_program(module, [x], dynamic_shapes=({axis: Dim.AUTO},), **options)


def roundings_lost(actual, expected, axis=None):
    error, size = (np.square(x, dtype=np.float64).mean(axis) for x in (actual - expected, expected))
    return np.sqrt(error / size) / ONE_ROUNDING


class Layers(nn.Module):
    """Sums of whole runs, of lone terms and of several chunks, and more than a group of strips.

    The last layer's totals overflow, and its first input hardly counts.
    """

    def __init__(self):
        super().__init__()
        sizes = (32, 33), (45, 275), (301, 40)
        self.layers = nn.ModuleList(nn.Linear(*size, bias=False) for size in (*sizes, (140, 32)))
        self.layers[-1].weight.data.uniform_(-10, 60)[:, 0] = 1e-7

    def forward(self, x):
        return [layer(x[:, : layer.in_features]) for layer in self.layers]


def hard_rows():
    x = torch.randn(14, 301)
    x[:5] *= torch.tensor([1e30, 1e5, 1e-6, 1e-30, 1e-37])[:, None]
    x[5, 128:] *= 1e9
    x[6] = x[6].abs()
    x[7], x[7, 0] = x[7] * 1e-4, 1e4
    x[8, 1::2] *= 1e-12
    x[9], x[10, 3], x[11, 200], x[12, 7:9] = 0, torch.inf, torch.nan, -torch.inf
    return x


def test_linear_layers_on_rows_of_any_size(tmp_path):
    module = with_half_weights(Layers())
    x = torch.cat([hard_rows(), torch.randn(65, 301)])
    calls = [("forward", to_numpy([x[:count]])) for count in (79, 11, 10, 9, 8)]
    expected, seen = to_numpy(module(x)), []
    for device in devices(compile_for_rows(module, x), tmp_path, ["dotprod"]):
        (whole, *parts), kinds = device.trace(calls, "--threads", 1 + 2 * len(seen))
        assert "halves" in kinds
        for got, wanted in zip(whole, expected, strict=True):
            is_usual = np.isfinite(wanted).all(1) & wanted.any(1)
            np.testing.assert_array_equal(got[9:13][~is_usual[9:13]], wanted[~is_usual])
            assert roundings_lost(got[is_usual], wanted[is_usual], axis=1).max() < 8
            assert roundings_lost(got[14:], wanted[14:]) < 4.2
        # No bit depends on the other rows, the threads or the tier.
        for results in (*parts, *seen):
            for few, got in zip(results, whole, strict=True):
                np.testing.assert_array_equal(few, got[: len(few)])
        seen.append(whole)


class Windows(nn.Module):
    """A chunk is several taps, ragged or not, or a part of one. The last three make a band."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(
            [
                nn.Conv2d(3, 48, 7, 3, 3),
                nn.Conv2d(36, 40, 3, 4, 1),
                nn.Conv2d(40, 33, 3, 4, 2, dilation=2),
                nn.Conv2d(136, 32, 2, 5, 1),
                nn.Conv2d(8, 70, 5, 4, 2, groups=2),
            ]
        )
        wide = nn.Conv2d(32, 72, 1), nn.ReLU6(), nn.Conv2d(72, 72, 3, 2, 1, groups=72)
        self.band = nn.Sequential(*wide, nn.SiLU(), nn.Conv2d(72, 35, 1))

    def forward(self, x):
        return [*(layer(x[:, : layer.in_channels]) for layer in self.layers), self.band(x[:, :32])]


@pytest.mark.large
def test_convolutions(tmp_path):
    module, x = with_half_weights(Windows()), torch.randn(2, 136, 33, 31)
    for device in devices(compile_for_rows(module, x), tmp_path, ["dotprod"]):
        (results,), kinds = device.trace([("forward", to_numpy([x[:1]]))], "--threads", 2)
        assert "halves" in kinds
        for got, wanted in zip(results, to_numpy(module(x[:1])), strict=True):
            assert 0.5 < roundings_lost(got, wanted) < 6


@pytest.mark.large
def test_a_long_sum_loses_no_more_than_a_short_one(tmp_path):
    """In the second, all the terms have one sign, and a sum of halves would soon stop growing."""
    layer, x = nn.Linear(40_000, 32, bias=False), torch.randn(4, 40_000)
    layer.weight.data[16:].abs_()
    x[2:].abs_()
    wanted = to_numpy(with_half_weights(layer)(x))
    for device in devices(compile_for_rows(layer, x), tmp_path, ["dotprod"]):
        (got,) = device.runner(x.numpy())
        assert 1 < roundings_lost(got[:, :16], wanted[:, :16]) < 5
        assert roundings_lost(got[2:, 16:], wanted[2:, 16:]) < 1


class Kinds(nn.Module):
    def __init__(self):
        super().__init__()
        self.dense, self.pruned, self.kept = (nn.Linear(32, 32) for _ in range(3))
        self.thin, self.pruned.weight.data[:, 5], self.dense.weight.data[3] = (
            nn.Linear(32, 31),
            0,
            0,
        )
        self.in_half = nn.Linear(32, 32).half()

    def forward(self, x):
        others = self.pruned(x), self.kept(x), self.thin(x), self.in_half(x.half())
        return self.dense(x), *others


@pytest.mark.parametrize(("quantize", "count"), [("fp16", 1), (None, 0)])
def test_only_large_dense_layers_under_fp16_may(quantize, count):
    options = {"quantize": quantize, "keep_float": "kept" if quantize else ()}
    module, x = Kinds(), torch.randn(3, 32)
    model = save_and_load(compile_program(module, [x], backend="portable", **options))
    assert steps_of(model).count("half_product") == count
    assert_matches(model(x.numpy()), module(x), 2e-3)


@pytest.mark.filterwarnings("ignore:.*Eager's moves as much")
def test_halves_give_way_if_only_they_break_the_limit():
    """These weights are exact in float16, but the bias leaves little of their sums."""
    module, x = nn.Sequential(nn.Linear(64, 32)), 1000 + torch.randn(5, 64) / 8
    layer = with_half_weights(module)[0]
    layer.bias.data = -1000 * layer.weight.sum(1).detach()
    program = compile_program(module, [x], backend="portable", quantize="fp16", check=True)
    assert "1 to fp16" in program.notes[0]
    assert "so Arm computes in float32 too" in "\n".join(program.notes)
    assert "half_product" not in steps_of(save_and_load(program))


@pytest.mark.large
def test_the_self_check_passes_each_level_by_what_it_may_lose():
    module = with_half_weights(nn.Sequential(nn.Linear(200, 64), nn.GELU(), nn.Linear(64, 32)))
    options = {"quantize": "fp16", "targets": PLATFORM, "check": True}
    program = compile_program(module, [torch.randn(7, 200)], **options)
    assert program.file.libraries[0].levels == ("dotprod", "neon")
    assert f"{PLATFORM}:dotprod under emulation" in "\n".join(program.notes)
