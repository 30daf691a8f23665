"""The operator table and quantised models, at each of Arm's levels and on both tiers.

One file serves all six ways, and each makes all its calls in one process.
"""

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.utils._pytree import tree_leaves

from tests.arm.devices import PLATFORM, devices
from tests.bundles.test_platforms import ROWS, check_rows
from tests.checkpoints import save_language_model
from tests.compiler.graphs import Net
from tests.harness import assert_matches, compile_program, large, load_on, to_numpy
from tests.operators.checking import exported
from tests.quantization.arriving import Dynamic, Static
from tests.quantization.test_arriving import BATCH, with_extremes
from tests.quantization.test_modes import Mobile, Residual, Text

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore:The method .* refuses calls"
)
PARTS = 4


@pytest.mark.parametrize(
    "rows",
    [
        pytest.param(ROWS[13::26], id="slice"),
        *(large(ROWS[part::PARTS], id=f"part{part}") for part in range(PARTS)),
    ],
)
def test_the_operator_table(rows, tmp_path):
    methods = {f"row{number}": exported(row) for number, row in enumerate(rows)}
    for device in devices(compile_program(methods, targets=PLATFORM), tmp_path):
        assert f"row0 runs {device.tier}\n" in device.runner.start("--help").stdout
        check_rows(device.runner, rows)


def check_quantised(program, mode, calls, folder):
    """Against the NumPy operators. Each level must use the instructions that it is there for."""
    reference = load_on("reference", program)
    expected = tree_leaves([reference.run(method, *inputs) for method, inputs in calls])
    for device in devices(program, folder):
        results, kinds = device.trace(calls, "--threads", 2)
        pairs = zip(tree_leaves(results), expected, strict=True)
        errors = np.concatenate([np.abs(x - y).ravel() / np.abs(y).max() for x, y in pairs])
        assert bool(kinds) == (device.level != "neon"), device
        assert not kinds or ("halves" if mode == "fp16" else device.level) in kinds, device
        # Now and then an activation lies on the edge between two bytes, and rounds the other way.
        assert np.median(errors) < (1e-3 if "halves" in kinds else 1e-5), device
        assert errors.max() < 0.05, device


@pytest.mark.large
@pytest.mark.parametrize("quantize", ["int8", "int4", "fp16"])
def test_a_text_model(quantize, tmp_path):
    options = {"quantize": quantize, "targets": PLATFORM, "dynamic_shapes": ({0: Dim("length")},)}
    program = compile_program(Text(), [torch.arange(7)], **options)
    calls = [("forward", [np.random.randint(50, size=count)]) for count in (1, 7, 29)]
    check_quantised(program, quantize, calls, tmp_path)


@pytest.mark.large
@pytest.mark.parametrize("quantize", ["int8", "int4", "fp16"])
def test_a_decoder_with_its_cache(quantize, tmp_path):
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4}
    save_language_model(tmp_path / "llama", **sizes)
    options = {"context": 32, "quantize": quantize, "targets": PLATFORM}
    program, calls = compile_program(f"hf:{tmp_path / 'llama'}", **options), []
    for tokens in np.random.randint(256, size=(10, 7)):
        calls += [("prefill", [tokens[:6], 0]), ("decode", [tokens[6:], 6])]
    check_quantised(program, quantize, calls, tmp_path)


@pytest.mark.large
@pytest.mark.parametrize(("kind", "shape"), [(Residual, (2, 3, 18, 18)), (Mobile, (2, 4, 33, 31))])
def test_a_static_network(kind, shape, tmp_path):
    x = torch.randn(shape)
    options = {"quantize": "int8-static", "calibration": [x], "targets": PLATFORM}
    calls = [("forward", to_numpy([x * factor])) for factor in (1, 3)]
    check_quantised(compile_program(kind(), [x], **options), "int8-static", calls, tmp_path)


@pytest.mark.large
@pytest.mark.parametrize("kind", [Static, Dynamic])
def test_a_model_that_arrives_quantised(kind, tmp_path):
    net, calls = kind().eval(), with_extremes(kind)
    program = compile_program(net, calls[0], dynamic_shapes=BATCH, targets=PLATFORM)
    expected = [tree_leaves(net(*call)) for call in calls]
    for device in devices(program, tmp_path):
        results = device.runner.call_in_turn([("forward", to_numpy(call)) for call in calls])
        assert_matches(results, expected, 0)


@pytest.mark.large
def test_a_depthwise_convolution_whose_bias_is_not_dense():
    def forward(net, x):
        return net.layer(x) + net.terms.weight[:, :1, None]

    net = Net(forward, layer=nn.Conv2d(8, 8, 3, groups=8, bias=False), terms=nn.Linear(2, 8))
    options = {"targets": "aarch64-linux:neon", "disable": "constant-folding", "check": True}
    assert compile_program(net, (torch.randn(1, 8, 5, 9),), **options).caveats == []
