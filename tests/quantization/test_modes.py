"""Each mode on each backend, held to the NumPy operators that define it and to eager."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from torch import nn

import rushlight
from rushlight.compiler.quantization import dynamic
from rushlight.compiler.quantization.carrying import Carrier, samples_of
from rushlight.compiler.quantization.rounding import to_bounded_int8
from rushlight.compiler.self_check.halves import computes_in_halves
from rushlight.format.packing import (
    BLOCK,
    HALF_BLOCK_NORM,
    HALF_WEIGHTS_NORM,
    ROUNDING_NORM,
    unpack_unsigned,
)
from rushlight.reference.ops.quantization import half_norms, in_blocks
from rushlight.runtime.cpu import host_levels
from tests.captures import CapturedOnce
from tests.compiler.graphs import Net, weight_bytes
from tests.harness import (
    LOWERED_BACKENDS,
    assert_matches,
    assert_ran_on,
    compile_and_load,
    compile_program,
    large,
    save_and_load,
    steps_of,
)

LOSSES = {"int8": 0.03, "int4": 0.2, "fp16": 2e-3}


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(50, 72)
        self.body = nn.Sequential(nn.Linear(72, 330), nn.ReLU(), nn.Linear(330, 160, bias=False))
        self.head = nn.Linear(160, 19)

    def forward(self, tokens):
        return self.head(self.body(self.embedding(tokens)))


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2))
        self.block = nn.Sequential(
            nn.ZeroPad2d((0, 2, 2, 0)),
            nn.Conv2d(16, 16, 3, groups=16),
            nn.ReLU6(),
            nn.Conv2d(16, 16, 1),
        )
        self.head = nn.Conv2d(16, 22, 3, stride=2, dilation=2, groups=2)

    def forward(self, x):
        x = self.stem(x)
        return self.head((x + self.block(x)).relu())


@pytest.mark.parametrize("backend", [*LOWERED_BACKENDS, "vulkan"], indirect=True)
@pytest.mark.parametrize("quantize", LOSSES)
def test_weights_shrink_and_results_stay_close(quantize, backend):
    module, length = Text().eval(), torch.export.Dim("length")
    options = {"quantize": quantize, "dynamic_shapes": ({0: length},)}
    model = compile_and_load(module, [torch.arange(7)], backend=backend, **options)
    for count in (1, 2, 29):
        tokens = torch.randint(50, (count,))
        assert_matches(model(tokens.numpy()), module(tokens), LOSSES[quantize])
    assert_ran_on(model, backend, calls=3)
    full = sum(parameter.nbytes for parameter in module.parameters())
    assert weight_bytes(model) < full * {"int8": 0.33, "int4": 0.24, "fp16": 0.57}[quantize]
    with pytest.raises(rushlight.ExecutionError, match="index 50 is out of range"):
        model(np.array([3, 50]))


@pytest.mark.parametrize("backend", [*LOWERED_BACKENDS, "vulkan"], indirect=True)
@pytest.mark.parametrize("quantize", ["int8", "int4"])
def test_integer_products_do_not_saturate(quantize, backend):
    layer = nn.Linear(100, 37)
    layer.weight.data = layer.weight.sign().detach()
    layer.weight.data[:2] = torch.tensor([[1.0], [-1.0]])
    x = torch.cat([torch.ones(1, 100), -torch.ones(1, 100), torch.zeros(1, 100), layer.weight[5:9]])
    x = x.detach()
    source = CapturedOnce(layer)
    model, reference = (
        compile_and_load(source, [x], backend=name, quantize=quantize)
        for name in (backend, "reference")
    )
    assert_matches(model(x.numpy()), reference(x.numpy()))
    assert_matches(model(x.numpy()), layer(x), 0.02)
    assert_ran_on(model, backend, calls=2)


def aligned_with_its_inputs():
    """Weights as trained ones are, but for a few rows whose half blocks reach the bound."""
    layer, signs = nn.Linear(100, 37, bias=False), torch.tensor([1.0, -1.0]).repeat(50)
    weight = layer.weight.data.normal_()
    weight[-4:] = torch.stack([signs, -signs, signs**2, -(signs**2)])
    weight[-5] *= torch.arange(100) % 4 < 2
    return layer, torch.cat([weight[-9:], torch.zeros(1, 100)])


@pytest.mark.parametrize("backend", [*LOWERED_BACKENDS, large("vulkan")], indirect=True)
def test_half_blocks_do_not_pass_16_bits(backend):
    layer, x = aligned_with_its_inputs()
    source, options = CapturedOnce(layer), {"dynamic_shapes": ({0: torch.export.Dim("rows")},)}
    model, reference = (
        compile_and_load(source, [x], backend=name, quantize="int8", **options)
        for name in (backend, "reference")
    )
    calls = x, x[:1], x[2:5], x * 1e30, x * 1e-25
    for rows in calls:
        assert_rounds_alike(model(rows.numpy()), reference(rows.numpy()))
    assert_matches(model(x.numpy()), layer(x), 0.02)
    x[1, 7], x[2, 99] = torch.inf, torch.nan
    assert np.isfinite(model(x.numpy())).all(1).tolist() == x.isfinite().all(1).tolist()
    assert_ran_on(model, backend, calls=len(calls) + 2)
    assert "bounded_product" in steps_of(model)


def test_a_bounded_layer_loses_no_more_on_inputs_like_its_example():
    def error():
        program = compile_program(source, [x[:16]], backend="reference", quantize="int8")
        model = save_and_load(program)
        unseen = np.concatenate([model(rows.numpy()) for rows in x[16:].split(16)])
        return "bounded_linear" in str(program), np.std(unseen - layer(x[16:]).detach().numpy())

    layer, x = nn.Linear(300, 200), torch.randn(80, 300) + 2 * torch.randn(300)
    layer.weight.data.normal_()
    source = CapturedOnce(layer)
    is_bounded, bounded = error()
    with patch.object(dynamic, "_MOST_BOUNDING_COST", 0):
        assert is_bounded and bounded < 0.9 * error()[1]


def test_carrying_errors_takes_no_half_block_past_its_bound():
    """Each row's last block is at the bound, and the samples ask far too much of it."""
    rows, inputs = torch.randn(2, 500, 64).sign().numpy()
    rows[:, :32] *= torch.rand(500, 32).numpy()
    inputs[:, 32:], inputs[0], inputs[8, 0], inputs[16, 0] = rows[0, 32:] / 100, 0, np.nan, np.inf
    samples = 100 * samples_of(inputs)
    rounded = to_bounded_int8(rows, np.ones(64), Carrier(samples))
    assert np.isfinite(samples).all() and np.isfinite(rounded.error)
    assert half_norms(in_blocks(unpack_unsigned(rounded.words, 8) * 1.0)).max() <= HALF_WEIGHTS_NORM


def test_a_weight_that_also_multiplies_a_single_row_is_not_bounded():
    layer, x = aligned_with_its_inputs()
    net = Net(lambda net, x: (net.layer(x), net.layer(x[0] + 1)), layer=layer)
    assert "bounded" not in str(compile_program(net, [x], backend="reference", quantize="int8"))


def test_the_norms_of_half_blocks_keep_their_products_within_16_bits():
    assert (HALF_BLOCK_NORM + ROUNDING_NORM + 0.1) * HALF_WEIGHTS_NORM < 2**15
    assert np.linalg.norm(np.full(BLOCK // 2, 0.5)) == ROUNDING_NORM


def static(backend):
    module, images = Residual().eval(), torch.randn(5, 2, 3, 18, 18)
    options = {"quantize": "int8-static", "calibration": list(images), "check": True}
    model = compile_and_load(module, [images[0]], backend=backend, **options)
    x = images[1:3].mean(0)  # new, but within the calibrated ranges
    assert_matches(model(x.numpy()), module(x), 0.04)
    return model


@pytest.mark.parametrize("backend", [*LOWERED_BACKENDS, "vulkan"], indirect=True)
def test_static_int8(backend):
    assert_ran_on(static(backend), backend)


def assert_rounds_alike(actual, expected):
    """Now and then an activation lies on the edge between two bytes, and rounds the other way."""
    errors = np.abs(actual - expected) / np.abs(expected).max()
    assert np.median(errors) < 1e-5
    assert errors.max() < 0.02


class Mobile(nn.Module):
    """Wide enough for a band. Its sums start from bytes and from floats, and end in both."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(4, 12, 1), nn.Hardtanh(-0.3, 0.4))
        wide = nn.Conv2d(12, 72, 1), nn.ReLU6(), nn.Conv2d(72, 72, 3, padding=1, groups=72)
        self.block = nn.Sequential(*wide, nn.ReLU6(), nn.Conv2d(72, 12, 1))
        self.side, self.gated = nn.Conv2d(12, 24, 1), nn.Conv2d(12, 24, 1)
        self.head = nn.Conv2d(24, 5, 3, padding=1)

    def forward(self, x):
        x = self.stem(x)
        x = x + self.block(x)
        return self.head((nn.functional.silu(self.gated(x)) + self.side(x)).relu())


@pytest.mark.parametrize("backend", LOWERED_BACKENDS, indirect=True)
def test_static_int8_round_a_depthwise_layer_is_what_numpy_defines(backend):
    source, x = CapturedOnce(Mobile().eval()), torch.randn(2, 4, 33, 31)
    options = {"quantize": "int8-static", "calibration": [x]}
    model, reference = (
        compile_and_load(source, [x], backend=name, **options) for name in (backend, "reference")
    )
    beyond = 3 * x.numpy()  # the calibrated ranges
    assert_rounds_alike(model(beyond), reference(beyond))
    assert_ran_on(model, backend)


@pytest.mark.parametrize("backend", LOWERED_BACKENDS, indirect=True)
@pytest.mark.parametrize("channels", [12, 16], ids=["pairs", "quads"])
def test_static_products_do_not_saturate(channels, backend):
    layer, x = nn.Conv2d(channels, 19, 3, padding=1), torch.ones(1, channels, 5, 5)
    sizes = torch.empty_like(layer.weight).uniform_(0.97, 1)
    layer.weight.data = sizes * torch.randn(19, 1, 1, 1).sign()
    model = compile_and_load(layer, [x], backend=backend, quantize="int8-static", calibration=[x])
    assert_matches(model(x.numpy()), layer(x), 0.005)
    assert_ran_on(model, backend)


class FewChannels(nn.Module):
    def __init__(self):
        super().__init__()
        self.frames = nn.Conv1d(1, 402, 400, 160)
        self.stereo = nn.Conv1d(2, 64, 101, 3, padding=7, dilation=2, bias=False)
        self.patches = nn.Conv2d(3, 64, 16, 16, padding=2)
        self.tall = nn.Conv2d(1, 64, (39, 3), (4, 1), padding=(19, 1))
        self.volume = nn.Conv3d(1, 32, (3, 8, 5), padding=1)

    def forward(self, sound, image):
        grey, stack = image[:, :1], image[:, None]
        inputs = sound[:, :1], sound, image, grey, stack
        # Without a clamp, XNNPACK's grid for a result would clip a rare extreme.
        return [layer(x).clamp(-1.5, 1.5) for layer, x in zip(self.children(), inputs, strict=True)]


@pytest.mark.parametrize("backend", [*LOWERED_BACKENDS, "xnnpack+native", "vulkan"], indirect=True)
def test_static_int8_stores_a_byte_a_weight_however_few_the_channels(backend):
    module, length = FewChannels().eval(), torch.export.Dim("length", min=1000)
    example = torch.randn(1, 2, 2000), torch.randn(1, 3, 32, 32)
    options = {"quantize": "int8-static", "calibration": [example], "check": True}
    shapes = {2: length}, None
    program = compile_program(module, example, backend=backend, dynamic_shapes=shapes, **options)
    model, shorter = save_and_load(program), (example[0][..., :1333], example[1])
    for sound, image in (example, shorter):
        assert_matches(model(sound.numpy(), image.numpy()), module(sound, image), 0.04)
    assert_ran_on(model, backend, calls=2)
    assert weight_bytes(model) < 1.12 * sum(x.numel() for x in module.parameters())


@pytest.mark.parametrize("level", host_levels(), indirect=True)
@pytest.mark.parametrize("mode", [*LOSSES, "int8-static"])
def test_each_level_of_the_core_computes_what_numpy_defines(mode, level):
    if mode == "int8-static":
        module, x = Residual(), torch.randn(2, 3, 18, 18)
    else:
        module, x = Text(), torch.randint(50, (29,))
    options = {"quantize": mode, "calibration": [x] if mode == "int8-static" else None}
    model = compile_and_load(module, [x], backend="portable", **options)
    expected = compile_and_load(module, [x], backend="reference", **options)(x)
    if mode == "fp16" and computes_in_halves("portable"):
        assert_matches(model(x), expected, LOSSES[mode])
    else:
        assert_rounds_alike(model(x), expected)
    assert_ran_on(model, "portable")
    assert {"int8-static": "byte_product", "fp16": "half_product"}.get(
        mode, "block_product"
    ) in steps_of(model)


def test_static_int8_stays_in_bytes_on_xnnpack(xnnpack_library):
    from rushlight.format.xnnpack import Kind, decode

    model = static("xnnpack")
    assert model.region_calls["xnnpack"] == 1
    (graph,) = (decode(f.handle.payload) for f in model.program.functions if f.handle)
    inner = graph.nodes[1:-1]
    assert [graph.nodes[0].kind, graph.nodes[-1].kind] == [Kind.CONVERT] * 2
    assert all(graph.values[node.output].grid for node in inner)
    assert [node.kind for node in inner].count(Kind.CONVOLUTION) == 4


def test_the_report_says_what_was_saved_and_lost_and_modules_can_stay_in_float():
    module, tokens = Text().eval(), torch.arange(9)
    source = CapturedOnce(module)
    options = {"backend": "reference", "quantize": "int8", "check": True}
    notes = "\n".join(compile_program(source, [tokens], **options).notes)
    for part in ("Quantised 4 weights", "saved", "lose most: embedding", "error against fp32"):
        assert part in notes
    kept = compile_program(source, [tokens], keep_float=["body", "embed*"], **options)
    assert "Quantised 1 weights" in kept.notes[0]
    assert_matches(save_and_load(kept)(tokens.numpy()), module(tokens), 0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantize": "int3"}, "one of int8"),
        ({"quantize": "int8-static"}, "needs `calibration`"),
        ({"calibration": []}, "need `quantize`"),
        ({"quantize": "int8", "keep_float": "tail"}, "no module of this model"),
        ({"quantize": "int8-static", "calibration": []}, "holds no inputs"),
        ({"quantize": "int8-static", "calibration": [torch.ones(3)]}, "calibration input 1"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(rushlight.CompileError, match=message):
        compile_program(nn.Conv2d(4, 4, 1), [torch.ones(1, 4, 2, 2)], **options)
