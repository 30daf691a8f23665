"""The schedules that are chosen by shape: Winograd's method, bands, and sums in place."""

import math

import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional as F

from rushlight.compiler.backends.native.schedules.depthwise import TotalledDepthwise
from rushlight.compiler.backends.native.schedules.fixed_tile import FixedTile
from rushlight.compiler.backends.native.schedules.tile import Tile
from rushlight.compiler.loops.buffers import Home
from rushlight.compiler.loops.templates.steps import Depthwise
from rushlight.runtime import cpu
from rushlight.runtime.profiling import profiling
from tests.captures import CapturedOnce
from tests.harness import LOWERED_BACKENDS, check_against_eager, compile_program, steps_of

on_both = pytest.mark.parametrize("backend", LOWERED_BACKENDS)


class Block(nn.Module):
    """Expand, filter each channel, project."""

    def __init__(self, size, stride=1, dilation=1, pad=(0, 0, 0, 0), squeezes=False):
        super().__init__()
        padding = 0 if any(pad) else size // 2 * dilation
        self.expand, self.project = nn.Conv2d(12, 76, 1), nn.Conv2d(76, 12, 1)
        self.filter = nn.Conv2d(76, 76, size, stride, padding, dilation, groups=76)
        self.pad, self.squeezes = pad, squeezes

    def forward(self, x):
        y = F.silu(self.filter(F.pad(F.relu6(self.expand(x)), self.pad)))
        y = self.project(y * y.mean((2, 3), keepdim=True) if self.squeezes else y)
        return x + y if y.shape[3] == x.shape[3] else y


def check_winograd(module, *calls, backend, kernels, **options):
    """The core chooses in each call, so only the first must be large enough."""
    with profiling() as timings:
        check_against_eager(module, *calls, backend=backend, **options)
    if backend == "native":
        assert "Winograd" in kernels
    else:
        assert any("(by Winograd)" in timing.label for timing in timings)


@on_both
@pytest.mark.parametrize(
    ("channels", "padding", "quantize"),
    [((70, 41), 1, None), ((48, 150), (0, 2), None), ((64, 64), 1, "fp16")],
)
def test_winograd_at_any_size(channels, padding, quantize, backend, kernels):
    layer = nn.Conv2d(*channels, 3, padding=padding).half().float()
    calls = [
        (torch.randn(n, channels[0], *size),) for n, *size in ((2, 23, 30), (1, 3, 3), (3, 9, 61))
    ]
    dynamic = (dict.fromkeys((0, 2, 3), Dim.DYNAMIC),)
    module = nn.Sequential(layer, nn.PReLU(channels[1]))
    options = {"dynamic_shapes": dynamic, "quantize": quantize, "tolerance": 1e-5}
    check_winograd(module, *calls, backend=backend, kernels=kernels, **options)


@on_both
def test_winograd_does_not_smear_what_is_not_finite(backend, kernels):
    x = torch.randn(1, 48, 16, 16)
    x[0, 3, 5, 5], x[0, 7, 12, 0] = math.inf, math.nan
    check_winograd(nn.Conv2d(48, 48, 3, padding=1), (x,), backend=backend, kernels=kernels)


@pytest.mark.parametrize(
    "options",
    [
        {"size": 3},
        {"size": 3, "stride": 2, "pad": (0, 1, 0, 1)},
        {"size": 5, "dilation": 2, "squeezes": True},
        {"size": 2, "stride": 3},
        {"size": 9},
    ],
    ids=str,
)
@on_both
def test_a_band_of_any_filter_and_height(options, backend, kernels):
    calls = [(torch.randn(n, 12, height, 33),) for n, height in ((2, 37), (1, 3), (1, 90))]
    dynamic = ({0: Dim.AUTO, 2: Dim.AUTO},)
    with profiling() as timings:
        check_against_eager(Block(**options), *calls, backend=backend, dynamic_shapes=dynamic)
    if backend == "native":
        assert "Band" in kernels
        assert Depthwise.__name__ not in kernels
    else:
        assert any("(in bands)" in timing.label for timing in timings)


class Excited(nn.Module):
    """A stem, a filter whose means gate it, a sum over its residual, and a classifier."""

    def __init__(self):
        super().__init__()
        self.stem, self.filter = nn.Conv2d(3, 37, 3, 2, 1), nn.Conv2d(37, 37, 3, 1, 1, groups=37)
        self.project, self.again = nn.Conv2d(37, 37, 1), nn.Conv2d(37, 37, 1)
        self.gate, self.head = nn.Conv2d(37, 37, 1), nn.Linear(37, 150)

    def forward(self, x):
        y = F.hardswish(self.filter(x := self.stem(x).relu()))
        y = self.project(y * self.gate(y.mean((2, 3), keepdim=True)).sigmoid())
        y = self.again(y) + x
        return y.cumsum(3), self.head(y[:, :, -1, -1])


@pytest.mark.parametrize("quantize", [None, pytest.param("fp16", marks=pytest.mark.large)])
def test_a_mobile_block_has_fixed_tiles_line_totals_and_gated_weights(
    quantize, kernels, monkeypatch
):
    tiles, finish = [], FixedTile.finish
    monkeypatch.setattr(FixedTile, "finish", lambda *both: tiles.append(both[0]) or finish(*both))
    x, spoilt = torch.randn(2, 1, 3, 25, 33)
    spoilt[0, 1, 24, 32] = math.nan
    check_against_eager(
        Excited().half().float(), (x,), (spoilt,), backend="native", quantize=quantize
    )
    assert TotalledDepthwise.__name__ in kernels
    if "avx2" in cpu.host_levels():
        assert any(tile.height == 1 for tile in tiles) == (cpu.host_levels()[0] == "avx2")
        homes = {tile.step.right.buffer.home for tile in tiles if tile.height > 1}
        assert quantize or Home.TEMPORARY in homes


def test_fixed_tiles_at_any_batch_and_height():
    weight = torch.randn(16, 8, 3, 3)

    def convolved(x):
        return F.conv2d(x, weight), F.conv2d(x, weight[:, :, :1, :1], stride=2)

    calls = [(torch.randn(n, 8, height, 27),) for n, height in ((2, 9), (3, 4))]
    dynamic = ({0: Dim.AUTO, 2: Dim.AUTO},)
    check_against_eager(convolved, *calls, backend="native", dynamic_shapes=dynamic)


def test_a_band_whose_products_see_its_pixels_as_one_line(kernels):
    layers = nn.Conv1d(5, 72, 1), nn.Unflatten(2, (31, 33)), nn.Conv2d(72, 72, 3, groups=72)
    module = nn.Sequential(*layers, nn.Flatten(2), nn.Conv1d(72, 5, 1))
    check_against_eager(module, (torch.randn(1, 5, 31 * 33),), backend="native")
    assert "Band" in kernels


def test_only_a_sum_of_whole_channels_reads_line_totals(kernels):
    weight = torch.randn(9, 1, 3, 3)
    sums = (
        lambda y: y.sum(3),
        lambda y: y[:, :, 1:].sum((2, 3)),
        lambda y: y.sum((0, 2, 3)),
        lambda y: y.amax((2, 3)),
        lambda y: (y * y.flip(2)).sum((2, 3)),
        lambda y: y.flip(1).sum((2, 3)),
    )

    def pooled(x):
        return [total(F.conv2d(x, weight + n, groups=9)).cumsum(0) for n, total in enumerate(sums)]

    check_against_eager(pooled, (torch.randn(2, 9, 6, 11),), backend="native")
    assert kernels.count(TotalledDepthwise.__name__) == 1


@on_both
def test_depthwise_filters_at_any_width(backend):
    """Runs of pixels meet both edges, and the core has a kernel for each common filter."""
    shapes = (3, 1, 1), (3, 2, 1), (5, 1, 1), (5, 2, 1), (7, 1, 1), (4, 3, 2)
    filters = [(torch.randn(21, 1, size, size), stride, gap) for size, stride, gap in shapes]

    def filtered(x):
        return [F.conv2d(x, w, None, stride, 3, gap, 21).relu() for w, stride, gap in filters]

    calls = [(torch.randn(2, 21, 5, width),) for width in (30, 6, 7, 8, 14, 15, 45)]
    model = check_against_eager(filtered, *calls, backend=backend, dynamic_shapes=({3: Dim.AUTO},))
    assert steps_of(model).count("depthwise") == len(filters)


def test_a_band_keeps_its_wide_tensors_out_of_the_arena():
    block, inputs = CapturedOnce(Block(3)), (torch.randn(1, 12, 40, 40),)

    def arena(**options):
        file = compile_program(block, inputs, **options).file
        return file.functions[-1].handle.memory.arena_bytes

    assert arena() < arena(disable="loop-fusion") / 4


class Tower(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(40, 40, bias=n != 2) for n in range(7))

    def forward(self, x):
        first, query, key, value, own, shifted, last = self.layers
        x = first(x)
        x = x + own(F.scaled_dot_product_attention(query(x), key(x), value(x)))
        y = x + own(x)  # reads its residual as its input too
        z = y.roll(1, 1) + shifted(x)  # and this one reads it at another place
        return (z + last(x)).cumsum(1)


@on_both
def test_projections_merge_and_only_a_spent_residual_is_overwritten(backend):
    inputs = (torch.randn(2, 33, 40),)
    check_against_eager(module := CapturedOnce(Tower()), inputs, backend=backend)
    merged = "float32[2, 33, 120]"
    assert merged in str(compile_program(module, inputs))
    assert merged not in str(compile_program(module, inputs, disable="projection-merging"))


class Shallow(nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.first, self.second = nn.Linear(9, outputs), nn.Linear(23, outputs)

    def forward(self, x, y):
        return (self.first(x).relu() + self.second(y)).cumsum(1)


@on_both
@pytest.mark.parametrize(("outputs", "quantize"), [(5, None), (128, "fp16"), (149, None)])
def test_a_shallow_product_finishes_in_registers(outputs, quantize, backend, monkeypatch):
    tiles, source = [], Tile.source
    monkeypatch.setattr(Tile, "source", lambda *both: tiles.append(both[0]) or source(*both))
    calls = [(torch.randn(rows, 9), torch.randn(rows, 23)) for rows in (200, 2, 6, 53)]
    options = {"dynamic_shapes": ({0: Dim.DYNAMIC},) * 2, "quantize": quantize}
    check_against_eager(Shallow(outputs).half().float(), *calls, backend=backend, **options)
    assert backend != "native" or any(tile.is_inline for tile in tiles)


class Patches(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.first = nn.Conv2d(3, 20, 4, 4), nn.Parameter(torch.randn(1, 1, 20))

    def forward(self, x):
        return torch.cat([self.first, self.embed(x).flatten(2).transpose(1, 2)], 1).softmax(2)


def test_patches_become_tokens_without_changing_places():
    inputs = (torch.randn(1, 3, 12, 16),)
    check_against_eager(module := CapturedOnce(Patches()), inputs, backend="native")
    assert "float32[1, 13, 20] = aten::cat" in str(compile_program(module, inputs))


def test_reflection_padding_keeps_channels_last():
    module = nn.Sequential(nn.Conv2d(3, 20, 3), nn.ReflectionPad2d(1), nn.Conv2d(20, 4, 3))
    inputs = (torch.randn(1, 3, 9, 12),)
    check_against_eager(module := CapturedOnce(module), inputs, backend="native")
    assert "[1, 20, 9, 12] order[0, 2, 3, 1]" in str(compile_program(module, inputs))
