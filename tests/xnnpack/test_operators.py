"""What XNNPACK takes runs wholly on it, from one file, on an old library and on a current one."""

from functools import cache

import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional

from tests.compiler.graphs import Net
from tests.harness import as_module, assert_matches, compile_program, save_and_load

IMAGE, LINE, ROWS = (2, 6, 9, 11), (2, 6, 13), (3, 5, 6)


def residual(m, x):
    y = m.first(x).relu()
    return functional.hardtanh(m.second(y) + y, 0, 6).mean((2, 3))


ROWS_BY_NAME = {
    "convolution": (lambda: nn.Conv2d(6, 5, (3, 2), (2, 1), (1, 0), (1, 2)), IMAGE),
    "grouped": (lambda: nn.Conv2d(6, 9, 3, groups=3, bias=False), IMAGE),
    "depthwise": (lambda: nn.Conv2d(6, 12, 5, 2, 2, groups=6), IMAGE),
    "transposed": (lambda: nn.ConvTranspose2d(6, 4, 3, 2, 1, 1, groups=2), IMAGE),
    "one-dimensional": (lambda: nn.Conv1d(6, 4, 3, 2, 1), LINE),
    "transposed-one-dimensional": (lambda: nn.ConvTranspose1d(6, 4, 4, 2, 1), LINE),
    "padded": (lambda: nn.Sequential(nn.ZeroPad2d((0, 1, 2, 0)), nn.Conv2d(6, 3, 3)), IMAGE),
    "linear": (lambda: nn.Sequential(nn.Linear(6, 7), nn.ReLU(), nn.Linear(7, 3, False)), ROWS),
    "residual": (
        lambda: Net(residual, first=nn.Conv2d(6, 8, 1), second=nn.Conv2d(8, 8, 3, padding=1)),
        IMAGE,
    ),
    "max-pool": (lambda: nn.MaxPool2d(3, 2, 1), IMAGE),
    "max-pool-ceil": (lambda: nn.MaxPool2d(2, ceil_mode=True), IMAGE),
    "average-pool": (lambda: nn.AvgPool2d(3, 2, 1), IMAGE),
    "average-pool-uncounted": (lambda: nn.AvgPool2d(3, 2, 1, count_include_pad=False), IMAGE),
    "global-pool": (lambda: nn.AdaptiveAvgPool2d(1), IMAGE),
    "resize": (lambda: nn.Upsample(scale_factor=2, mode="bilinear"), IMAGE),
    "resize-corners": (lambda: nn.Upsample((5, 20), mode="bilinear", align_corners=True), IMAGE),
    "pad": (lambda: lambda x: functional.pad(x, (1, 2, 0, 3), value=1.5), ROWS),
    "softmax": (lambda: lambda x: (x.softmax(-1), (x - 300).softmax(-1)), ROWS),
    "softmax-of-channels": (lambda: nn.Sequential(nn.Conv2d(6, 5, 1), nn.Softmax(1)), IMAGE),
    "reshape": (lambda: lambda x: (x * 2).reshape(5, -1).softmax(1), ROWS),
    "binary": (lambda: lambda x: torch.sub(x * x, x / (x.abs() + 1), alpha=-3).maximum(x), ROWS),
    "broadcast": (
        lambda: Net(lambda m, x: (x * m.gain).minimum(x), gain=torch.rand(6, 1, 1)),
        IMAGE,
    ),
    "rounding": (lambda: lambda x: (x.floor(), x.ceil(), (x * 4).round(), -x, x**2), ROWS),
    "activations": (
        lambda: nn.Sequential(nn.ELU(0.7), nn.LeakyReLU(0.2), nn.Hardswish(), nn.Sigmoid()),
        ROWS,
    ),
    "disjoint-clamps": (lambda: lambda x: (x + 1).clamp(0, 1).clamp(2, 3), ROWS),
}


@cache
def compiled(name, dynamic=False):
    make, shape = ROWS_BY_NAME[name]
    module = as_module(make())
    sizes = dict.fromkeys([0, len(shape) - 1] if len(shape) == 4 else [0], Dim.DYNAMIC)
    shapes = torch.export.ShapesCollection()
    shapes[x := torch.randn(shape)] = sizes if dynamic else {}
    exported = torch.export.export(module, (x,), dynamic_shapes=shapes.dynamic_shapes(module, (x,)))
    return module, compile_program(exported, backend="xnnpack")


def check(model, module, x):
    model.region_calls.clear()
    with torch.no_grad():
        assert_matches(model(x), module(x))
    assert set(+model.region_calls) == {"xnnpack"}


@pytest.mark.parametrize("name", ROWS_BY_NAME)
def test_it_runs_wholly_on_xnnpack(name, xnnpack_library):
    module, program = compiled(name)
    model = save_and_load(program, strict=True, threads=2)
    assert not model.program.libraries
    for _ in range(2):
        check(model, module, torch.randn(ROWS_BY_NAME[name][1]))


@pytest.mark.parametrize("name", ["convolution", "transposed", "linear", "residual", "resize"])
def test_shapes_vary_past_the_cache_of_runtimes(name, xnnpack_library):
    module, program = compiled(name, dynamic=True)
    model = save_and_load(program, strict=True)
    _, *middle, last = ROWS_BY_NAME[name][1]
    for size in (2, 3, 4, 5, 6, 7, 2, 7):
        check(model, module, torch.randn(size, *middle, last + size * (len(middle) == 2)))


@pytest.mark.parametrize("value", [float("nan"), float("inf"), 3e38])
def test_values_that_its_clamps_would_lose_run_on_its_steps(value, xnnpack_library):
    module, program = compiled("binary")
    model, x = save_and_load(program), torch.randn(ROWS)
    x[1, 2, 3] = value
    assert_matches(model(x), module(x))
    assert model.region_calls["portable"]
    assert not model.region_calls["reference"]
    check(model, module, torch.randn(ROWS))
