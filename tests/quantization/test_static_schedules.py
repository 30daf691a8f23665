"""The ways through an int8-static network that are chosen by shape, held to NumPy's numbers."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional as F

from rushlight.compiler.backends.native import byte_pixels
from rushlight.compiler.backends.native.schedules import byte_winograd
from rushlight.compiler.loops.context import Context
from rushlight.format.dtypes import UINT8
from rushlight.runtime.cpu import runnable_levels
from rushlight.runtime.profiling import profiling
from tests.captures import CapturedOnce
from tests.compiler.graphs import Net
from tests.harness import (
    LOWERED_BACKENDS,
    assert_matches,
    assert_ran_on,
    compile_and_load,
    large,
)
from tests.quantization.test_modes import assert_rounds_alike

with_shorts = pytest.mark.skipif(
    not runnable_levels()[0].dot_costs, reason="This CPU has no dot products of 16-bit numbers."
)


def watch(monkeypatch, owner, name):
    """Gives a list that gains the arguments of each call."""
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: (calls.append(args), original(*args))[1])
    return calls


def with_reference(module, x, backend="native", **options):
    source, options = CapturedOnce(module.eval()), {"calibration": [x], **options}
    return [
        compile_and_load(source, [x], backend=name, quantize="int8-static", **options)
        for name in (backend, "reference")
    ]


@with_shorts
@pytest.mark.parametrize(("channels", "padding"), [((134, 93), 1), large((84, 150), (0, 2))])
@pytest.mark.parametrize("backend", LOWERED_BACKENDS)
def test_winograd_gives_the_direct_sums_at_any_size(channels, padding, backend, monkeypatch):
    written = watch(monkeypatch, byte_winograd.ByteWinograd, "write")
    sizes = (2, 23, 32), (1, 3, 3), (3, 9, 61)
    calls = [torch.randn(n, channels[0], *size) for n, *size in sizes]
    module = nn.Sequential(nn.Conv2d(*channels, 3, padding=padding), nn.PReLU(channels[1]))
    dynamic = (dict.fromkeys((0, 2, 3), Dim.DYNAMIC),)
    with profiling() as timings:
        model, reference = with_reference(module, calls[0], backend, dynamic_shapes=dynamic)
    for x in (*calls, 99 * calls[0]):
        assert_matches(model(x.numpy()), reference(x.numpy()), 1e-6)
    if backend == "native":
        assert written
    elif runnable_levels()[0].widens_pairs:
        assert any("(by Winograd)" in timing.label for timing in timings)
    assert_ran_on(model, backend, calls=4)


@with_shorts
@pytest.mark.parametrize(("channels", "fits"), [(464, True), large(472, False)])
def test_winograd_is_used_only_where_no_sum_can_wrap(channels, fits, monkeypatch):
    written = watch(monkeypatch, byte_winograd.ByteWinograd, "write")
    monkeypatch.setattr(byte_winograd, "_MOST_COST", 9)
    layer = nn.Conv2d(channels, 16, 3, bias=False)
    weight, checks = layer.weight.data, (-1) ** torch.arange(9.0).view(3, 3)
    weight[0], weight[1], weight[2], weight[3] = 1, -1, checks, -checks
    weight[4:6] = 0
    weight[4, ::8], weight[5, ::8] = 1, -1  # as large as a weight can be
    # Full, and the patterns that each of the patches' transforms magnifies most.
    lines = torch.tensor([[1] * 6, [1, 0, -1, 0, 1, 0], [0, -1, -1, 1, 1, 0], [0, 1, -1, -1, 1, 0]])
    x = (lines[:, None, :, None] * lines[None, :, None, :] > 0).float().view(16, 1, 6, 6)
    x = x.repeat(1, channels, 1, 1)
    model, reference = with_reference(layer, x)
    assert_matches(model(9 * x.numpy()), reference(9 * x.numpy()), 1e-6)
    assert bool(written) == fits
    assert_ran_on(model, "native")


def test_an_image_is_rounded_a_line_at_a_time(monkeypatch):
    written = watch(monkeypatch, byte_pixels.BytePixels, "write_line")
    x = torch.randn(2, 3, 5, 53)
    layer, dynamic = nn.Conv2d(3, 5, 3, padding=(1, 2)), ({3: Dim.DYNAMIC},)
    model, reference = with_reference(layer, x, dynamic_shapes=dynamic)
    x[0, 0, 0, 20:23] = torch.tensor([torch.nan, torch.inf, -torch.inf])
    for width in (53, 46, 2):
        own = np.ascontiguousarray(x[..., :width])
        assert_matches(model(own), reference(own), 1e-6)
    assert written
    assert_ran_on(model, "native", calls=3)


def neck(net, x):
    """A detector's: it pools, enlarges and joins, and one part has a reader of its own."""
    fine = F.silu(net.fine(x))
    coarse = F.silu(net.coarse(fine))
    pooled = F.max_pool2d(coarse, 3, 1, 1)
    coarse = net.pooled(torch.cat([coarse, pooled, F.max_pool2d(pooled, 3, 1, 1)], 1))
    return net.merged(torch.cat([F.interpolate(coarse, scale_factor=2), fine], 1))


@pytest.mark.parametrize("backend", [*LOWERED_BACKENDS, large("vulkan")], indirect=True)
def test_bytes_stay_bytes_through_pooling_upsampling_and_concatenation(backend, monkeypatch):
    allocated = watch(monkeypatch, Context, "allocate")
    layers = {"fine": nn.Conv2d(4, 12, 1), "coarse": nn.Conv2d(12, 20, 2, 2)}
    net = Net(neck, **layers, pooled=nn.Conv2d(60, 8, 1), merged=nn.Conv2d(20, 3, 1))
    x = torch.randn(2, 4, 10, 14)
    model, reference = with_reference(net, x, backend)
    result = model(x.numpy())
    assert_rounds_alike(result, reference(x.numpy()))
    assert_matches(result, net(x), 0.04)
    assert_ran_on(model, backend)
    floats = {shape[1] for _, dtype, shape, *_ in allocated if dtype != UINT8 and len(shape) == 4}
    assert floats == {3} or backend == "vulkan"
