"""What XNNPACK would get wrong, or could not keep in bytes, runs elsewhere."""

import pytest
import torch
from torch import nn

import rushlight
from rushlight.format.xnnpack import Kind, decode
from tests.compiler.graphs import Net
from tests.harness import assert_matches, compile_program, save_and_load
from tests.needs import need_backend


@pytest.fixture(autouse=True)
def _library():
    need_backend("xnnpack")


def long_sum():
    """XNNPACK starts from the bias, beside which each term is too small to count."""
    layer = nn.Linear(16384, 2).requires_grad_(False)
    layer.weight.fill_(2e-4)
    layer.bias.fill_(4096)
    return layer


@pytest.mark.parametrize(
    ("more", "given", "ran"),
    [(nn.Linear(2, 3), "no sum of over 8192", {"xnnpack"}), (nn.Identity(), "no part", set())],
)
def test_a_sum_that_it_rounds_too_much_goes_elsewhere(more, given, ran):
    module, x = nn.Sequential(long_sum(), more), torch.ones(1, 16384)
    with pytest.warns(rushlight.CompileWarning, match=f"XNNPACK is given {given}") as caught:
        model = save_and_load(compile_program(module, (x,), backend="xnnpack", check=True))
    assert len(caught) == 1
    assert_matches(model(x), module(x))
    assert set(+model.region_calls) == {"portable", *ran}


def static(module, x, **options):
    options |= {"quantize": "int8-static", "calibration": [x], "check": True}
    model = save_and_load(compile_program(module.eval(), (x,), backend="xnnpack", **options))
    assert_matches(model(x), module(x), 0.04)
    return model


def test_a_model_that_cannot_bear_results_in_bytes_goes_elsewhere():
    """The other channels are far smaller than a step of the grid that they share with the first."""
    layers = {name: nn.Conv2d(32, 32, 3).requires_grad_(False) for name in ("first", "second")}
    for layer in layers.values():
        layer.weight[0] *= 1000
    net = Net(lambda m, x: (m.first(x)[:, 1:], m.second(x)[:, 1:]), **layers)
    with pytest.warns(rushlight.CompileWarning, match="XNNPACK is given no part"):
        model = static(net, torch.randn(1, 32, 6, 6))
    assert set(model.region_calls) == {"portable"}


def late_clamp(m, x):
    y, z = m.first(x), m.second(x.cumsum(1))
    return z.relu() + y.relu()


def unusual_clamp(m, x):
    return m.first(x).clamp(min=x[:, :1] - 9) + m.second(x).clamp(min=1e-42)


@pytest.mark.parametrize(("function", "in_bytes"), [(late_clamp, 2), (unusual_clamp, 1)])
def test_an_int8_convolution_is_never_stored_as_floats(function, in_bytes):
    layers = {name: nn.Conv2d(32, 32, 3, padding=1) for name in ("first", "second")}
    model = static(Net(function, **layers), torch.randn(1, 32, 6, 6))
    handles = [f.handle for f in model.program.functions if f.handle]
    graphs = [decode(x.payload) for x in handles if x.backend == "xnnpack"]
    results = [g.values[n.output] for g in graphs for n in g.nodes if n.kind is Kind.CONVOLUTION]
    assert [bool(result.grid) for result in results] == [True] * in_bytes
    assert sum(weight.stored.nbytes for weight in model.program.weights) < 1.2 * 2 * 32 * 32 * 9
    assert model.region_calls["xnnpack"]
