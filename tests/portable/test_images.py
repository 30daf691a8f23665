"""What the core does for convolutional networks: bands, plain epilogues, and products by quads."""

import math

import numpy as np
import pytest
import torch
from torch import nn

from rushlight.format.dtypes import FLOAT32
from rushlight.runtime import cpu
from rushlight.runtime.profiling import profiling
from tests.harness import assert_matches, compile_program, save_and_load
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
    [(nn.Hardswish, None, 1e-5), (nn.SiLU, "int8-static", 0.05), (nn.ReLU6, "int8-static", 0.05)],
)
def test_bands_change_no_bit(activation, mode, tolerance, monkeypatch):
    module, x = Mobile(activation).eval(), torch.randn(2, 3, 74, 66) * 3
    options = {"quantize": mode, "calibration": [x] if mode else None, "backend": "portable"}
    program = compile_program(module, (x,), **options)
    monkeypatch.setattr("rushlight.compiler.steps.mark_bands", lambda lowered: None)
    apart = compile_program(module, (x,), **options)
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


@pytest.mark.parametrize(
    ("first", "are_small"), [(32, True), (33, False), (-32, True), (-33, False)]
)
def test_the_core_sums_quads_in_16_bits_only_where_none_can_overflow(first, are_small, monkeypatch):
    rows, depth, columns = 14, 6, 24
    weights = np.random.default_rng(0).integers(-9, 9, (2, depth, 16, 4), np.int8)
    weights[1, 4:, 7, 2:] = 32 * np.sign(first)
    weights[1, 5, 7, 3] = first
    matrix = weights.transpose(1, 3, 0, 2).reshape(4 * depth, 32)[:, :columns].astype(np.int32)
    steps, routine = Steps(outputs=[tensor("y", rows, columns)]), Routine()
    place = routine.place(0, 0, columns)
    steps.call(
        "byte_product",
        routine=routine.store(place, routine.add("sum", FLOAT32)),
        buffers=steps.arguments,
        left=steps.weight(np.full(rows * 4 * depth, 255, np.uint8)),
        right=steps.weight(weights.view(np.int32).ravel()),
        left_start=0,
        right_start=0,
        depth=depth,
        columns=columns,
        batches=(),
        axes=(rows, rows, 4 * depth, 1, 1, 1, 0),
        totals=steps.weight(np.pad(matrix.sum(0, np.int32), (0, 16))),
        zero_point=5,
    )
    for level in on_each_level(monkeypatch):
        result, labels = steps.profile()
        np.testing.assert_array_equal(result, np.tile(250 * matrix.sum(0), (rows, 1)))
        assert any("by quads" in label for label in labels) == (are_small and level.widens_pairs)
