"""The kernels that decode: a few rows give the bits that each gives alone, on any threads."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn.functional import scaled_dot_product_attention
from torch.utils._pytree import tree_leaves

from rushlight.format.levels import LEVELS
from rushlight.runtime import cpu
from rushlight.sdk import targets
from tests.arm.devices import PLATFORM, devices
from tests.captures import CapturedOnce
from tests.harness import (
    assert_matches,
    compile_program,
    large,
    load_on,
    steps_of,
    to_numpy,
)

pytestmark = pytest.mark.filterwarnings("ignore:The method .* refuses calls")

CAPACITY = 300


class CachedAttention(nn.Module):
    """`past` is there for its length, the position of the first query."""

    def __init__(self, window=None):
        super().__init__()
        self.window = window

    def forward(self, query, past, keys, values, key_scales, value_scales):
        position, count = past.shape[0], query.shape[2]
        stop = position + count
        torch._check(stop <= CAPACITY)
        key, value = (x[:, :, :stop].float() for x in (keys, values))
        if keys.dtype == torch.int8:
            key, value = key * key_scales[:, :, :stop], value_scales[:, :, :stop] * value
        behind, ahead = torch.arange(stop), torch.arange(count)[:, None] + position
        mask = behind <= ahead
        if self.window:
            mask = mask & (behind > ahead - self.window)
        return scaled_dot_product_attention(query, key, value, mask, enable_gqa=True)


def cache(dtype, depth, features):
    spread = 40 if dtype == torch.int8 else 1
    rows = (torch.randn(1, 2, CAPACITY + 1, n) * spread for n in (depth, features))
    scales = (torch.rand(1, 2, CAPACITY + 1, 1) / spread for _ in range(2))
    return *(x.clamp(-127, 127).to(dtype) for x in rows), *scales


def each_way(program, monkeypatch):
    """On one thread and on three: the native code, and each level of the core."""
    levels = cpu.runnable_levels()
    for tier, best in [("native", 0), *(("portable", n) for n in range(len(levels)))]:
        monkeypatch.setattr(cpu, "runnable_levels", lambda best=best: levels[best:])
        models = [load_on(tier, program, threads=threads) for threads in (1, 3)]
        yield models
        assert all(set(+model.region_calls) == {tier} for model in models)


@pytest.mark.parametrize(
    ("dtype", "group", "depth", "features", "window"),
    [
        (torch.float16, 3, 64, 43, None),
        (torch.int8, 4, 19, 40, None),
        (torch.float32, 1, 5, 3, 100),
        large(torch.float16, 7, 128, 128, 140),
    ],
)
def test_attention_reads_a_cache_where_it_lies(dtype, group, depth, features, window, monkeypatch):
    module, stored = CachedAttention(window), cache(dtype, depth, features)
    query = torch.randn(1, 2 * group, 170, depth)

    def arguments(position, first, stop):
        return query[:, :, first:stop].contiguous(), torch.zeros(position + first), *stored

    def run(model, *place):
        return model(*(x.numpy() for x in arguments(*place)))

    dynamic = {2: Dim("count", max=200)}, {0: Dim("position", max=CAPACITY)}, *[None] * 4
    program = compile_program(module, arguments(7, 0, 20), dynamic_shapes=dynamic)
    for one, several in each_way(program, monkeypatch):
        for position, count in (0, 1), (125, 5), (254, 8), (0, 9), (110, 170):
            together = run(several, position, 0, count)
            assert_matches(together, module(*arguments(position, 0, count)))
            np.testing.assert_array_equal(run(one, position, 0, count), together)
            if count <= 8:
                alone = [run(several, position, n, n + 1) for n in range(count)]
                np.testing.assert_array_equal(np.concatenate(alone, 2), together)
    before = steps_of(one)[: steps_of(one).index("attend")]
    assert window or "nest" not in before, "neither the cache nor the mask is copied"


class Gated(nn.Module):
    """Its last layer reads results from other columns, so it must wait for them."""

    def __init__(self, depth, wide):
        super().__init__()
        self.gate, self.up, self.turned = (nn.Linear(depth, wide) for _ in range(3))
        self.narrow = nn.Linear(depth, 21)

    def forward(self, x):
        narrow, gated = self.narrow(x), nn.functional.silu(self.gate(x)) * self.up(x)
        return narrow, self.turned(x) + gated.flip(-1)


@pytest.mark.parametrize(("mode", "depth", "wide"), [("int4", 200, 4500), ("int8", 70, 1203)])
def test_a_few_rows_stream_their_weights(mode, depth, wide, monkeypatch, kernels):
    x, dynamic = torch.randn(8, depth), ({0: Dim("rows", max=8)},)
    program = compile_program(Gated(depth, wide), (x,), quantize=mode, dynamic_shapes=dynamic)
    assert (kernels.count("StreamedProducts"), kernels.count("BlockProduct")) == (1, 1)
    rows = x.numpy()
    expected = load_on("reference", program)(rows)
    for one, several in each_way(program, monkeypatch):
        assert_matches(whole := one(rows), expected)
        for count in range(1, 9):
            for part, all_rows in zip(several(rows[-count:]), whole, strict=True):
                np.testing.assert_array_equal(part, all_rows[-count:])


def test_the_widest_tiles_with_more_threads_than_panels(monkeypatch):
    """With no flags, so that any CPU can run them."""
    wide = replace(LEVELS["x86_64"][1], name=cpu.host_levels()[-1], features=(), options=())
    monkeypatch.setattr(targets, "levels_of", lambda _: (wide,))
    x = torch.randn(1, 64)
    program = compile_program(Gated(64, 1203), (x,), quantize="int8", targets=cpu.host_platform())
    model = load_on("native", program, threads=3)
    assert_matches(model(x.numpy()), load_on("reference", program)(x.numpy()))
    assert set(+model.region_calls) == {"native"}


def test_many_rows_share_unpacked_nibbles_a_chunk_at_a_time(monkeypatch):
    layer, x = nn.Linear(1100, 293), torch.randn(133, 1100)
    program = compile_program(layer, (x,), quantize="int4", dynamic_shapes=({0: Dim("rows")},))
    expected = load_on("reference", program)(x.numpy())
    for one, several in each_way(program, monkeypatch):
        assert_matches(whole := one(x.numpy()), expected)
        for count in (3, 19, 20, 21):
            np.testing.assert_array_equal(several(x[:count].numpy()), whole[:count])


@pytest.fixture(scope="module")
def methods():
    """Each with its arguments for so many rows, which begin with those for any fewer."""
    query, x = torch.randn(1, 4, 30, 72), torch.randn(30, 200)
    dynamic = {2: Dim.AUTO}, *[None] * 5

    def attending(stored):
        return lambda rows: (query[:, :, : max(rows, 2)].contiguous(), torch.zeros(125), *stored)

    halves, bytes_ = (attending(cache(dtype, 72, 83)) for dtype in (torch.float16, torch.int8))
    gated = Gated(200, 1403).requires_grad_(False)
    sources = {
        "halves": (CachedAttention(), halves, dynamic),
        "bytes": (CachedAttention(), bytes_, dynamic),
        "few": (gated, lambda rows: (x[: min(rows, 8)],), ({0: Dim("few", max=8)},)),
        "many": (gated, lambda rows: (x[:rows],), ({0: Dim("many", max=30)},)),
    }
    exported = {
        name: torch.export.export(module, arguments(5), dynamic_shapes=shapes)
        for name, (module, arguments, shapes) in sources.items()
    }
    return CapturedOnce(exported), {name: source[1] for name, source in sources.items()}


def check_machine(program, arguments, call_in_turn):
    calls = [(name, to_numpy(of(rows))) for name, of in arguments.items() for rows in (1, 7, 30)]
    reference, results = load_on("reference", program), call_in_turn(calls)
    assert_matches(results, [tree_leaves(reference.run(name, *x)) for name, x in calls])
    for one, few in zip(results[::3], results[1::3], strict=True):
        np.testing.assert_array_equal(one[-1][..., 0, :], few[-1][..., 0, :])


@pytest.mark.large
def test_on_arm(methods, tmp_path):
    program = compile_program(methods[0], quantize="int4", targets=PLATFORM)
    for device in devices(program, tmp_path):
        check_machine(program, methods[1], device.runner.call_in_turn)
