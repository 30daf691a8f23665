"""What the core does for convolutional networks: bands, epilogues, bytes and borders."""

import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from rushlight.format.dtypes import FLOAT32
from rushlight.runtime import cpu
from rushlight.runtime.profiling import profiling
from tests.captures import CapturedOnce
from tests.harness import (
    assert_matches,
    check_against_eager,
    compile_program,
    large,
    save_and_load,
    steps_of,
)
from tests.runtime.assembly import tensor
from tests.safety.assembly import Routine, Steps


class Mobile(nn.Module):
    """A stem and two blocks. No width is a multiple of a vector's, and no image of a run's."""

    def __init__(self, activation):
        super().__init__()

        def block(inputs, wide, size, step, filter_size, stride):
            filtered = nn.Conv2d(wide, wide, filter_size, stride, filter_size // 2, groups=wide)
            expand, project = nn.Conv2d(inputs, wide, size, step, size // 2), nn.Conv2d(wide, 20, 1)
            return nn.Sequential(expand, activation(), filtered, activation(), project)

        self.stem, self.same, self.halving = (
            block(*x) for x in ((3, 60, 3, 2, 3, 1), (20, 60, 1, 1, 5, 1), (20, 76, 1, 1, 3, 2))
        )

    def forward(self, x):
        x = self.stem(x)
        return self.halving(x + self.same(x))


def on_each_level(monkeypatch):
    levels = cpu.runnable_levels()
    for best in range(len(levels)):
        monkeypatch.setattr(cpu, "runnable_levels", lambda best=best: levels[best:])
        yield levels[best]


@pytest.mark.parametrize(
    ("activation", "mode", "tolerance"),
    [
        (nn.Hardswish, None, 1e-5),
        (nn.SiLU, "int8-static", 0.05),
        large(nn.ReLU6, "int8-static", 0.05),
        large(nn.SiLU, "fp16", 0.01),
    ],
)
def test_bands_change_no_bit(activation, mode, tolerance, monkeypatch):
    module, x = Mobile(activation).eval(), torch.randn(2, 3, 74, 66) * 3
    options = {
        "quantize": mode,
        "calibration": [x] if mode == "int8-static" else None,
        "backend": "portable",
    }
    program = compile_program(source := CapturedOnce(module), (x,), **options)
    monkeypatch.setattr("rushlight.compiler.steps.mark_bands", lambda lowered: None)
    apart = compile_program(source, (x,), **options)
    if not mode:
        x[0, 0, 5, 5], x[1, 2, 70, 0] = math.nan, math.inf
    for _ in on_each_level(monkeypatch):
        expected = save_and_load(apart)(x.numpy())
        assert_matches(expected, module(x).detach().numpy(), tolerance)
        for threads in (1, 3):
            with profiling() as timings:
                np.testing.assert_array_equal(
                    save_and_load(program, threads=threads)(x.numpy()), expected
                )
            assert sum("(in bands)" in timing.label for timing in timings) == 3


def on_full_bytes(weights, columns, axes):
    """A product of these panels, by windows that hold only 255. Gives it, and the right sums."""
    rows, taps = math.prod(axes[::7]), math.prod(axes[3::7])
    totals = weights.sum((1, 3), np.int32).ravel()
    steps, routine = Steps(outputs=[tensor("y", rows, columns)]), Routine()
    place = routine.place(0, 0, columns)
    steps.call(
        "byte_product",
        routine=routine.store(place, routine.add("sum", FLOAT32)),
        buffers=steps.arguments,
        left=steps.weight(np.full(axes[1] * axes[2], 255, np.uint8)),
        right=steps.weight(weights.view(np.int32).ravel()),
        left_start=0,
        right_start=0,
        depth=weights.shape[1] // taps,
        columns=columns,
        batches=(),
        axes=axes,
        totals=steps.weight(np.pad(totals, (0, 16))),
        zero_point=5,
    )
    return steps, np.tile(250 * totals[:columns], (rows, 1)).astype(FLOAT32)


def check_method(steps, expected, method, is_used, monkeypatch):
    for level in on_each_level(monkeypatch):
        result, labels = steps.profile()
        np.testing.assert_array_equal(result, expected)
        assert any(method in label for label in labels) == (
            is_used and (level.extends or level).widens_pairs
        )


@pytest.mark.parametrize("last", [32, 33, -32, -33])
def test_quads_are_summed_in_16_bits_only_where_none_can_overflow(last, monkeypatch):
    weights = np.random.default_rng(0).integers(-9, 9, (2, 6, 16, 4), np.int8)
    weights[1, 4:, 7, 2:] = 32 * np.sign(last)
    weights[1, 5, 7, 3] = last
    steps, expected = on_full_bytes(weights, 24, (14, 14, 24, 1, 1, 1, 0))
    check_method(steps, expected, "by quads", abs(last) == 32, monkeypatch)


@pytest.mark.parametrize(
    ("size", "words", "fits"), [(32, 114, True), (32, 116, False), (64, 57, True), (64, 58, False)]
)
def test_winograd_takes_bytes_only_where_no_sum_can_wrap(size, words, fits, monkeypatch):
    weights = np.full((8, 9 * words, 16, 4), size, np.int8)
    weights[1::2] *= -1
    axes = 16, 18, 18 * 4 * words, 3, 1, 1, 0, 16, 18, 4 * words, 3, 1, 1, 0
    check_method(*on_full_bytes(weights, 123, axes), "by Winograd", fits, monkeypatch)


def test_a_large_nest_is_split_where_it_pads_or_pools():
    def padded_and_pooled(x):
        return F.pad(x, (2, 1, 0, 3), value=7), F.max_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 5, 1, 2)

    model = check_against_eager(padded_and_pooled, (torch.randn(2, 9, 63, 65),), backend="portable")
    assert steps_of(model).count("nest") >= 3 * 4
