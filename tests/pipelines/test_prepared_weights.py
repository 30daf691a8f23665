"""Models that were quantised, trained for quantisation, pruned or adapted before export."""

import importlib

import pytest
import torch
import torch.ao.quantization.fx._decomposed
from torch import int8, nn, randn
from torch.ao import quantization
from torch.ao.quantization._learnable_fake_quantize import _LearnableFakeQuantize
from torch.export import Dim
from torch.nn import functional
from torch.nn.utils import parametrizations, parametrize, prune

import rushlight
from tests.compiler.graphs import Net
from tests.harness import Function, compile_program, steps_of
from tests.needs import unavailable
from tests.pipelines.sources import check, on_every_backend, on_native

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
decomposed = torch.ops.quantized_decomposed
BYTE = -128, 127, int8
BATCH = {0: Dim("batch")}


def images():
    return [(randn(count, 3, 6, 6),) for count in (2, 1, 3)]


def classifier():
    layers = nn.Conv2d(3, 2, 3), nn.ReLU(), nn.Flatten(), nn.Linear(32, 32), nn.Linear(32, 5)
    return nn.Sequential(*layers).eval()


@on_every_backend
def test_fake_quantisation_round_a_convolution(backend, tmp_path):
    def convolve(net, x):
        scales, zeros = torch.tensor([0.002, 0.001]), torch.tensor([0, 3], dtype=torch.int32)
        weight = torch.fake_quantize_per_channel_affine(net.layer.weight, scales, zeros, 0, -99, 99)
        y = torch.conv2d(torch.fake_quantize_per_tensor_affine(x, 0.02, 128, 0, 255), weight)
        return torch.fake_quantize_per_tensor_affine(y, scales[:1] * 9, zeros[1:], -128, 127)

    net = Net(convolve, layer=nn.Conv2d(3, 2, 3))
    check(net, (randn(2, 3, 6, 6),), (randn(2, 3, 6, 6) * 3,), backend=backend, archive=tmp_path)


def test_halves_go_to_even_and_what_is_not_finite_to_an_end(tmp_path):
    def rounded(x):
        scale, zero = torch.tensor([0.25]), torch.tensor([2.5])
        return (
            torch.fake_quantize_per_tensor_affine(x, 0.25, 3, -8, 7),
            torch._fake_quantize_learnable_per_tensor_affine(
                x.nan_to_num(0, 9, -9), scale, zero, -8, 7
            ),
        )

    x = torch.cat([torch.arange(-30, 30) / 8, torch.tensor([torch.nan, torch.inf, -torch.inf])])
    check(Function(rounded), (x,), backend="native", archive=tmp_path)


LEARNT = quantization.QConfig(
    _LearnableFakeQuantize.with_args(observer=quantization.MovingAverageMinMaxObserver),
    _LearnableFakeQuantize.with_args(observer=quantization.MinMaxObserver),
)
TRAINING = {
    "separate": quantization.get_default_qat_qconfig("x86", version=0),
    "fused": quantization.get_default_qat_qconfig("x86", version=1),
    "learnt": LEARNT,
}


def trained(qconfig):
    net = nn.Sequential(quantization.QuantStub(), nn.Conv2d(3, 2, 3))
    net.qconfig = qconfig
    quantization.prepare_qat(net, inplace=True)(randn(4, 3, 6, 6))
    return net.eval()


@pytest.mark.parametrize("observes", [False, True])
@pytest.mark.parametrize("kind", TRAINING)
def test_the_modules_of_quantisation_aware_training(kind, observes):
    """An observer that is left on moves its range with each call, in eval mode too."""
    net = trained(TRAINING[kind])
    for part in net.modules():
        if isinstance(part, quantization.FakeQuantizeBase):
            part.enable_observer(observes)
    model = check(net, *images(), backend="reference", shapes=(BATCH,))
    (x,) = images()[0]
    first = model(x)
    model(x * 100)
    assert (model(x) == first).all() != observes


def test_an_observer_of_histograms_is_refused_with_the_remedy():
    histogram = quantization.FakeQuantize.with_args(observer=quantization.HistogramObserver)
    net = trained(quantization.QConfig(histogram, quantization.default_weight_fake_quant))
    with pytest.raises(rushlight.CompileError, match=r"0\.activation_post.*disable_observer"):
        compile_program(net, images()[0], backend="reference")


def test_weights_packed_for_pytorchs_kernels_are_refused_with_the_remedy():
    net = quantization.quantize_dynamic(classifier(), {nn.Linear})
    with pytest.raises(rushlight.CompileError, match=r"'3\._packed_params'.*float model"):
        compile_program(net, images()[0], backend="reference")


class Converted(nn.Module):
    """A layer as convert_pt2e leaves it: bytes for each channel, and a range found in each call."""

    def __init__(self, function, *shape):
        super().__init__()
        self.function = function
        self.register_buffer("steps", torch.randint(-127, 128, shape, dtype=int8))
        self.register_buffer("scales", torch.rand(shape[0]) / 500)
        self.register_buffer("zeros", torch.zeros(shape[0], dtype=torch.int64))

    def forward(self, x):
        grid = decomposed.choose_qparams.tensor(x, -128, 127, 2**-12, int8)
        steps = decomposed.quantize_per_tensor.tensor(x, *grid, *BYTE)
        weight = decomposed.dequantize_per_channel(self.steps, self.scales, self.zeros, 0, *BYTE)
        return self.function(decomposed.dequantize_per_tensor.tensor(steps, *grid, *BYTE), weight)


def converted():
    linear = [Converted(functional.linear, *shape) for shape in ((40, 32), (5, 40))]
    return nn.Sequential(Converted(torch.conv2d, 2, 3, 3, 3), nn.Flatten(), *linear).eval()


@on_every_backend
def test_dynamic_int8_for_each_channel(backend, tmp_path):
    check(converted(), *images()[::2], backend=backend, shapes=(BATCH,), archive=tmp_path)


def test_an_exported_converted_graph_takes_one_row_unless_code_surrounds_it(tmp_path):
    x = randn(3, 4)
    graph = torch.export.export(nn.Tanh(), (x,), dynamic_shapes=(BATCH,)).module()
    [tanh] = graph.graph.find_nodes(op="call_function", target=torch.ops.aten.tanh.default)
    with graph.graph.inserting_before(tanh):
        for step in (decomposed.quantize_per_tensor, decomposed.dequantize_per_tensor):
            tanh.args = (graph.graph.call_function(step.default, (*tanh.args, 0.1, 0, *BYTE)),)
    graph.recompile()
    graph.eval = lambda: graph  # an exported module's own raises
    check(graph, (x,), (x[:1],), backend="reference", shapes=(BATCH,), archive=tmp_path)

    around = Net(lambda net, x: net.graph(x) * (100 if x.shape[0] == 1 else 2), graph=graph)
    program = torch.export.export(around, (x,), dynamic_shapes=(({0: Dim.AUTO},),))
    with pytest.warns(rushlight.CompileWarning, match="is 0 or 1"):
        compile_program(program, backend="reference")


@on_native
def test_every_form_of_quantising(backend):
    def forms(x):
        def both_ways(form, *arguments, back=()):
            steps = getattr(decomposed, f"quantize_per_{form}")(x, *arguments)
            return steps, getattr(decomposed, f"dequantize_per_{form}")(steps, *arguments, *back)

        scales, zeros = torch.linspace(0.01, 0.03, 8), torch.arange(8) - 3
        symmetric = decomposed.choose_qparams_symmetric.tensor(x, 0, 255, 1e-6, torch.uint8)
        rows = decomposed.choose_qparams_per_token_asymmetric(x, int8)
        groups = scales.view(4, 2), zeros.view(4, 2)
        return (
            both_ways("tensor", 0.01, 3, *BYTE),
            both_ways("tensor", *symmetric, 0, 255, torch.uint8),
            both_ways("tensor", scales[0], zeros[0], torch.tensor(-8), torch.tensor(7), int8),
            both_ways("channel", scales.double(), zeros, 1, *BYTE),
            both_ways("token", *rows, *BYTE, back=[torch.float32]),
            both_ways("channel_group", *groups, -8, 7, int8, 4, back=[torch.float32]),
            decomposed.choose_qparams_per_token(x, int8)[0],
        )

    calls = [(x,) for x in (randn(4, 8), torch.rand(4, 8) + 1, torch.zeros(4, 8))]
    check(Function(forms), *calls, backend=backend)


class LowRank(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.down, self.up = nn.Parameter(randn(2, width)), nn.Parameter(randn(width, 2))

    def forward(self, weight):
        return weight + self.up @ self.down / 8


def adapted():
    layers = [nn.Linear(8, 8) for _ in range(7)]
    for layer in layers[:2]:
        prune.ln_structured(prune.l1_unstructured(layer, "weight", 0.3), "weight", 0.2, 2, 0)
    prune.remove(layers[1], "weight")
    nn.utils.weight_norm(layers[2])
    nn.utils.spectral_norm(layers[3])
    parametrizations.weight_norm(layers[4])
    parametrizations.spectral_norm(layers[5])
    parametrize.register_parametrization(layers[6], "weight", LowRank(8))
    return nn.Sequential(*layers, parametrizations.orthogonal(nn.Linear(8, 3)))


@on_every_backend
def test_pruned_normalised_and_adapted_layers(backend, tmp_path):
    archive = tmp_path if backend == "native" else None
    check(adapted(), (randn(4, 8),), (randn(4, 8),), backend=backend, archive=archive)


def library(name):
    """These are not among the tests' requirements: transformers would import them everywhere."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        return unavailable(f"{error}. Install torchao and peft.")


@pytest.mark.large
@on_every_backend
@pytest.mark.parametrize("is_dynamic", [False, True])
def test_torchaos_convert_pt2e(is_dynamic, backend):
    flow = library("torchao.quantization.pt2e.quantize_pt2e")
    xnnpack = library("torchao.testing.pt2e._xnnpack_quantizer")
    config = xnnpack.get_symmetric_quantization_config(is_per_channel=True, is_dynamic=is_dynamic)
    graph = torch.export.export(classifier(), images()[0], dynamic_shapes=(BATCH,)).module()
    graph = flow.prepare_pt2e(graph, xnnpack.XNNPACKQuantizer().set_global(config))
    graph(*images()[2])
    graph = flow.convert_pt2e(graph)
    graph.eval = lambda: graph  # an exported module's own raises
    model = check(graph, *images(), backend=backend, shapes=(BATCH,))
    assert ("whole_byte_product" in steps_of(model)) == (backend != "vulkan")


@pytest.mark.large
@on_every_backend
def test_torchaos_tensors_and_training_modules_and_pefts_adapters(backend):
    ao, qat, peft = map(library, ("torchao.quantization", "torchao.quantization.qat", "peft"))
    grouped = ao.Int8DynamicActivationIntxWeightConfig(torch.int4, ao.PerGroup(32))
    for config in (ao.Int8WeightOnlyConfig(), grouped, qat.QATConfig(grouped, step="prepare")):
        ao.quantize_(net := classifier(), config)
        check(net, *images(), backend=backend, shapes=(BATCH,))
    config = peft.LoraConfig(target_modules=["0", "3"], init_lora_weights=False)
    net = peft.get_peft_model(classifier(), config)
    check(net, images()[0], backend=backend)
    check(net.merge_and_unload(), images()[0], backend=backend)
