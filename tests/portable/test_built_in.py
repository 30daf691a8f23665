"""The core's built-in kernels serve every shape and every kind of weight, in little code."""

import pytest
import torch
from torch import nn
from torch.export import Dim

from rushlight.compiler.self_check.halves import computes_in_halves
from rushlight.core.built import library_path
from rushlight.runtime import cpu
from tests.captures import CapturedOnce
from tests.harness import (
    assert_matches,
    assert_ran_on,
    compile_and_load,
    compile_program,
    save_and_load,
)
from tests.native.workloads import mobile, perceptron, sparse


class Heads(nn.Module):
    def __init__(self, widths):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(64, width) for width in widths)

    def forward(self, x):
        return [layer(x) for layer in self.layers]


def check_each_level(module, inputs, monkeypatch, **options):
    """Against the NumPy operators, which define what each mode of quantisation gives."""
    source, levels = CapturedOnce(module), cpu.runnable_levels()
    program = compile_program(source, inputs[:1], backend="portable", **options)
    reference = compile_and_load(source, inputs[:1], backend="reference", **options)
    for best in range(len(levels)):
        monkeypatch.setattr(cpu, "runnable_levels", lambda best=best: levels[best:])
        model = save_and_load(program)
        is_rough = options.get("quantize") == "fp16" and computes_in_halves("portable")
        for x in inputs:
            assert_matches(model(x.numpy()), reference(x.numpy()), 2e-3 if is_rough else 1e-4)
        assert_ran_on(model, "portable", len(inputs))


@pytest.mark.parametrize("mode", [None, "fp16", "int8", "int4", "int8-static"])
def test_tiles_of_every_height_and_width(mode, monkeypatch):
    module, x = Heads((68, 72, 75, 80, 96, 101, 112, 125)), torch.randn(53, 64)
    calibration = [x] if mode == "int8-static" else None
    options = {"quantize": mode, "calibration": calibration, "dynamic_shapes": ({0: Dim.AUTO},)}
    check_each_level(module, [x[:rows] for rows in (53, *range(1, 8))], monkeypatch, **options)


@pytest.mark.parametrize("mode", [None, "fp16", "int4"])
def test_a_few_rows_by_weights_that_outgrow_the_cache(mode, monkeypatch):
    module, x = nn.Sequential(nn.Linear(512, 2107), nn.SiLU()), torch.randn(7, 512)
    options = {"quantize": mode, "dynamic_shapes": ({0: Dim.AUTO},)}
    check_each_level(module, [x, x[:1], x[:3]], monkeypatch, **options)


def test_floats_become_integers_of_any_size(monkeypatch):
    small = torch.linspace(-(2.0**30), 2.0**30, 37) / torch.arange(1, 38) ** 5
    inputs = [small, *(torch.cat([small[1:], torch.tensor([x])]) for x in (2.0**31, -3e12))]
    check_each_level(lambda x: x.long(), inputs, monkeypatch)


@pytest.mark.parametrize("workload", [mobile, sparse])
def test_each_way_to_convolve_takes_halves(workload, monkeypatch):
    check_each_level(*workload(), monkeypatch, quantize="fp16")


def test_the_library_is_small_enough_for_an_app():
    compile_and_load(*perceptron(), backend="portable")  # which builds it, in a checkout
    assert library_path(cpu.host_platform()).stat().st_size < 850_000
