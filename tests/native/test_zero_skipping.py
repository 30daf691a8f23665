"""Products that follow a ReLU skip its zeros, in the calls where there are enough of them."""

import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim

from rushlight.format.levels import LEVELS
from rushlight.runtime import cpu
from rushlight.runtime.profiling import profiling
from tests.harness import (
    LOWERED_BACKENDS,
    assert_matches,
    assert_ran_on,
    compile_and_load,
    to_numpy,
)

SKIPPING = [
    level.name
    for level in LEVELS["x86_64"]
    if level.skips_zeros and not level.extends and level.name in cpu.host_levels()
]
pytestmark = [
    pytest.mark.skipif(not SKIPPING, reason="this CPU's levels do not skip zeros"),
    pytest.mark.parametrize("backend", LOWERED_BACKENDS),
]


class Residual(nn.Module):
    """Its input decides how many of the ReLU's results are zero."""

    def __init__(self, layer, shortcut):
        super().__init__()
        self.rectifier = nn.ReLU()
        self.layer, self.shortcut = layer, shortcut

    def forward(self, x):
        rest = self.shortcut(x)
        return (self.layer(self.rectifier(x)) + rest).cumsum(-1)


def linear(inputs=150, outputs=237):
    return Residual(nn.Linear(inputs, outputs), nn.Linear(inputs, outputs))


def convolution(inputs, outputs, size, stride=1):
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2)
    return Residual(layer, nn.Conv2d(inputs, outputs, 1, stride))


def mostly_negative(*shape):
    return torch.randn(shape) - 1.3


def run(backend, module, *inputs, **options):
    """Holds each call to eager, and gives its result and whether it skipped zeros."""
    outcomes = []
    with profiling() as timings:
        model = compile_and_load(module, inputs[:1], backend=backend, **options)
        for x in inputs:
            timings.clear()
            result = model(*to_numpy((x,)))
            with torch.no_grad():
                assert_matches(result, module(x))
            outcomes.append((result, any("skipping zeros" in t.label for t in timings)))
    assert_ran_on(model, backend, len(inputs))
    return tuple(zip(*outcomes, strict=True))


@pytest.mark.parametrize("level", SKIPPING, indirect=True)
@pytest.mark.parametrize(
    ("module", "shape"),
    [(linear, (431, 150)), (lambda: convolution(70, 120, 3, stride=2), (2, 70, 13, 18))],
    ids=["linear", "convolution"],
)
def test_skipping_changes_no_bit(module, shape, level, backend):
    module, x, target = module(), mostly_negative(*shape), f"{cpu.host_platform()}:{level}"
    (skipping,), skipped = run(backend, module, x, targets=target)
    (dense,), also_skipped = run(backend, module, x, targets=target, disable="zero-skipping")
    assert (skipped, also_skipped) == ((True,), (False,))
    np.testing.assert_array_equal(skipping, dense)


def test_each_call_chooses_by_its_own_values_and_size(backend):
    calls = [mostly_negative(64, 150), torch.rand(64, 150), torch.zeros(999, 150)]
    _, skipped = run(
        backend, linear(), *calls, mostly_negative(2, 150), dynamic_shapes=({0: Dim.AUTO},)
    )
    assert skipped == (True, False, True, False)


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_the_far_end_of_a_gelu_is_skipped(approximate, backend):
    module, x = linear(), mostly_negative(64, 150)
    module.rectifier = nn.GELU(approximate)
    assert run(backend, module, 20 * x, x)[1] == (True, False)


@pytest.mark.parametrize("quantize", [None, "fp16"])
def test_skipping_takes_over_from_winograd(quantize, backend):
    module, shape = convolution(64, 128, 3).half().float(), (1, 64, 10, 10)
    _, skipped = run(backend, module, mostly_negative(*shape), torch.rand(shape), quantize=quantize)
    assert skipped == (True, False)


def test_what_is_not_finite_is_not_skipped(backend):
    module, x = linear(), mostly_negative(64, 150)
    module.shortcut = nn.Sequential(nn.Threshold(math.inf, 0), module.shortcut)
    x[3, 149], x[9, 0] = math.nan, math.inf
    assert run(backend, module, x)[1] == (True,)


def test_zeros_are_kept_for_an_infinite_weight(backend):
    module = linear()
    module.layer.weight.data[200, 7] = math.inf
    assert run(backend, module, mostly_negative(64, 150))[1] == (False,)
