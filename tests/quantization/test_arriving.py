"""Models that arrive quantised run on integer kernels, and give eager's answers."""

import sys

import numpy as np
import pytest
import torch
from torch import nn, randn
from torch.ao import quantization
from torch.export import Dim
from torch.nn import functional

import rushlight
from rushlight.compiler.ir.graph import Node, Value
from rushlight.compiler.ir.operators import Concatenate, RoundToBytes
from rushlight.compiler.passes.integers import products
from rushlight.compiler.passes.integers.facts import Facts
from rushlight.compiler.passes.integers.forms import grid_of
from rushlight.format.dtypes import FLOAT32
from tests.compiler.graphs import Net, like, module_of
from tests.harness import (
    BACKENDS,
    assert_matches,
    assert_ran_on,
    compile_program,
    large,
    load_on,
    save_and_load,
    steps_of,
    to_numpy,
)
from tests.needs import need_backend
from tests.quantization.arriving import (
    UNSIGNED,
    Dynamic,
    Layer,
    Static,
    Weight,
    rounded,
    rounded_by_token,
)

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
BATCH = ({0: Dim("batch")},)


def assert_on_integers(program, count):
    is_depthwise = "In float: depthwise (it is depthwise" in str(program)
    assert f"{count} of {count + is_depthwise} run on integers" in str(program)
    steps = steps_of(load_on("portable", program))
    assert "product" not in steps
    assert {"byte_product", "whole_byte_product"} & set(steps)


def with_extremes(kind):
    (x,) = kind.draw_inputs(3)
    spoilt = x.clone()
    spoilt[0, 0, 0], spoilt[1, 1, 1] = torch.nan, torch.inf
    return [(each,) for each in (x, x[:1], x * 1e4, x.abs() + 99, -x.abs() - 99, x * 0, spoilt)]


@pytest.mark.parametrize(
    ("kind", "backend"), [(Static, "native"), (Dynamic, "portable"), large(Dynamic, "native")]
)
def test_extreme_weights_and_inputs_give_eagers_very_numbers(kind, backend):
    net, calls = kind().eval(), with_extremes(kind)
    program = compile_program(net, calls[0], backend=backend, dynamic_shapes=BATCH)
    assert_on_integers(program, kind.LAYERS)
    if kind is Static:  # of ten roundings one is needless, and of two paddings one is even
        assert [str(program).count(op) for op in ("round_to_bytes", "constant_pad")] == [9, 1]
    for tier in BACKENDS if backend == "native" else [backend]:
        model = load_on(tier, program)
        for call in calls:
            assert_matches(model(*to_numpy(call)), net(*call), tolerance=0)
        assert_ran_on(model, tier, len(calls))


@pytest.mark.large
@pytest.mark.parametrize("kind", [Static, Dynamic])
@pytest.mark.parametrize("target", ["x86_64-linux:baseline", "aarch64-linux", "wasm32-wasi"])
def test_other_cpus_saturate_nothing(kind, target):
    program = compile_program(kind(), kind.draw_inputs(2), targets=target, check=True)
    assert_on_integers(program, kind.LAYERS)
    assert program.caveats == []


@pytest.mark.parametrize("backend", [large("xnnpack"), large("xnnpack+native")])
def test_xnnpack_takes_the_convolutions_whose_results_are_rounded(backend):
    need_backend(backend)
    first = Layer(32, 30, 3, 3, window={"padding": 1})
    second = Layer(64, 15, 3, 3, window={"padding": 1, "groups": 2})

    def forward(net, x):
        y, z = net.first(x := rounded(x, 2**-5, 9)), net.second(x)
        return rounded(y.relu(), 2**-3, -128), rounded(z, 2**-2, 100, UNSIGNED)

    net, x = Net(forward, first=first, second=second), randn(1, 30, 20, 20)
    program = compile_program(net, (x,), backend=backend, check=True)
    model = save_and_load(program)
    assert_matches(model(x.numpy()), net(x))
    assert_ran_on(model, backend)
    assert model.program.methods[0].placement[-1].flops >= 2 * 2 * 32 * 30 * 9 * 400


def test_weights_and_activations_are_stored_as_bytes(tmp_path):
    def forward(net, x):
        return net.second(rounded(net.first(rounded_by_token(x)).relu(), 2**-3, -128))

    def memory(**options):
        program = compile_program(net, (randn(64, 64),), backend="portable", **options)
        program.save(tmp_path / "model.rush")
        return max(x.handle.memory.arena_bytes for x in program.file.functions if x.handle)

    net = Net(forward, first=Layer(2048, 64), second=Layer(64, 2048))
    assert memory(disable="integer-layers") > 4 * 64 * 2048 > 3 * memory()
    assert (tmp_path / "model.rush").stat().st_size < 1.4 * 2 * 2048 * 64


def test_frozen_fake_quantisers_with_a_batch_norm():
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(32, 5)
    net = nn.Sequential(quantization.QuantStub(), *layers)
    nn.init.normal_(net[2].weight)
    net.qconfig = quantization.get_default_qat_qconfig("x86", version=0)
    net, x = quantization.fuse_modules_qat(net, ["1", "2", "3"]), randn(2, 3, 4, 4)
    quantization.prepare_qat(net, inplace=True)(x)
    program = compile_program(net.apply(quantization.disable_observer), (x,), backend="portable")
    assert_on_integers(program, 2)
    assert "aten::div" not in str(program)
    model = save_and_load(program)
    for each in (x, x * 9, x.where(x > 0, torch.nan)):
        assert_matches(model(each.numpy()), net(each))


@pytest.mark.large
def test_layers_of_one_shape_keep_their_own_numbers():
    def forward(net, x):
        for layer in net.layers:
            x = layer(rounded(x, 2**-4, 1)).relu()
        return x

    net, x = Net(forward, layers=nn.ModuleList(Layer(16, 16) for _ in range(4))), randn(3, 16)
    assert_matches(save_and_load(compile_program(net, (x,)))(x.numpy()), net(x), 0)


def test_a_product_of_integers_and_a_rounding_that_spreads_nan():
    def forward(net, x):
        steps = (x * 32).round().clamp(-128, 127)
        sums = torch._int_mm(steps.to(torch.int8), net.layer.weight.steps.T)
        return sums.float(), net.layer((steps - 3) * 2**-5)

    net, x = Net(forward, layer=Layer(9, 40)), randn(3, 40)
    program = compile_program(net, (x,), backend="portable")
    assert_on_integers(program, 2)
    x[1, 2] = torch.nan
    assert_matches(save_and_load(program)(x.numpy()), net(x), 0)


@pytest.mark.large
def test_a_deep_graph_with_many_paths_is_read_once():
    def forward(net, x):
        weight = net.weight()
        for _ in range(40):
            weight = torch.maximum(weight, weight.flip(0))
        x = x.round()
        for _ in range(sys.getrecursionlimit() // 2):
            x = x + 1
        return functional.linear(x.clamp(0, 255) * 2**-5, (weight * 2**7).round() * 2**-7)

    net, x = Net(forward, weight=Weight(64, 256)), -999 * torch.rand(2, 256)
    program = compile_program(net, (x,), backend="reference")
    assert "1 of 1 run on integers" in str(program)
    assert_matches(save_and_load(program)(x.numpy()), net(x))


def test_a_long_chain_of_concatenations_keeps_its_grid():
    """Each reads the last one twice, so there are far too many paths to follow."""
    x = Value(FLOAT32, (1, 0))
    nodes = [like(RoundToBytes.op, x, 0.5, 3)]
    for _ in range(sys.getrecursionlimit()):
        nodes.append(Node(Concatenate.op, [[nodes[-1].output] * 2, 1], [Value(x.dtype, x.shape)]))
    facts = Facts(module_of([x], nodes, nodes[-1].outputs))
    facts.apply(lambda *_: None)
    assert grid_of(nodes[-1].output, facts) == (0.5, 3)


def test_a_mask_of_bytes_does_not_make_a_layer_quantised():
    def forward(net, x):
        weight, mask = net.layer.weight, net.mask
        pruned = weight * mask, weight * mask.T.float(), weight.where((mask * 255).bool(), 0)
        return [functional.linear(x, each) for each in pruned]

    net = Net(forward, layer=nn.Linear(8, 8))
    net.register_buffer("mask", (randn(8, 8) > 0).to(torch.uint8))
    assert "on integers" not in str(compile_program(net, (randn(2, 8),), backend="reference"))


def test_what_no_kernel_can_do_stays_in_float_and_the_program_says_why():
    def forward(net, x):
        image, tokens = rounded(x, 2**-5, 0), rounded_by_token(x)
        by_channel = (x * 32).round().clamp(-128, 127).to(torch.int8) * net.spread.scales.flatten()
        return (
            net.weight_only(x),
            net.small_groups(tokens),
            functional.conv_transpose1d(image, net.transposed()),
            functional.linear(by_channel, net.spread()),
            functional.linear(image, net.spread() + 0.001),
        )

    parts = {
        "weight_only": Layer(3, 32),
        "small_groups": Layer(8, 32, groups=4),
        "transposed": Weight(6, 2, 3),
        "spread": Weight(32, 32),
    }
    net, x = Net(forward, **parts), randn(2, 6, 32)
    program = compile_program(net, (x,), backend="reference")
    assert_matches(save_and_load(program)(x.numpy()), net(x))
    assert "0 of 5 run on integers" in str(program)
    for said in (
        "In float: weight_only (its input is not quantised).",
        "In float: small_groups (its weights have a scale for each 8).",
        "(it is transposed).",
        "(its input has a scale for each channel or group).",
        "(its weights are not quantised).",
    ):
        assert said in str(program)


def test_the_self_check_refuses_weights_that_have_moved_by_one_step(monkeypatch):
    def forward(net, x):
        return rounded(net.layer(rounded(x, 0.021, 5)), 0.043, -9)

    pack = products.pack_signed
    monkeypatch.setattr(products, "pack_signed", lambda steps: pack(np.maximum(steps, -127)))
    with pytest.raises(rushlight.MismatchError, match="disagrees with eager"):
        net = Net(forward, layer=Layer(8, 16))
        compile_program(net, (randn(64, 16),), backend="reference", check=True)
