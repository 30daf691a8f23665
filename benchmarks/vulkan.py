"""Rushlight's Vulkan backend beside ncnn's and PyTorch CUDA, at batch 1, from host to host.

    python -m benchmarks.vulkan [MODEL...]

Weights do not change a GPU's time, so the models are built from their configurations, and nothing
is downloaded. A peer that is missing or cannot take a model is left out, with the reason.
"""

import argparse
import contextlib
import copy
import multiprocessing
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import rushlight
from benchmarks.timing import Runner, median_milliseconds, relative_error
from rushlight.runtime.gpu import open_gpu

TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2}
Case = tuple[torch.nn.Module, tuple[torch.Tensor, ...]]


class FirstOutput(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor, mask: torch.Tensor | None = None) -> Any:
        return (self.model(x) if mask is None else self.model(x, attention_mask=mask))[0]


def _vision(model: torch.nn.Module) -> Case:
    """Unless batch norm is fitted to random weights, every output is all but zero."""
    for name, layer in model.named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.weight.fill_(0.2 if name.endswith("layer.2.normalization") else 0.7)
            layer.bias.uniform_(0.0, 1.0)
    model.train()(torch.randn(4, 3, 224, 224))
    return FirstOutput(model).eval(), (torch.randn(1, 3, 224, 224),)


def resnet() -> Case:
    config = transformers.ResNetConfig(num_labels=1000)
    return _vision(transformers.ResNetForImageClassification(config))


def mobilenet() -> Case:
    config = transformers.MobileNetV2Config(num_labels=1000)
    return _vision(transformers.MobileNetV2ForImageClassification(config))


def dinov2() -> Case:
    config = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6)
    return _vision(transformers.Dinov2Model(config))


def minilm() -> Case:
    sizes = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
    model = transformers.BertModel(transformers.BertConfig(**sizes, use_cache=False))
    mask = (torch.arange(128) < 100).long()[None]
    return FirstOutput(model).eval(), (torch.randint(30000, (1, 128)), mask)


CASES: dict[str, Callable[[], Case]] = {
    "resnet-50": resnet,
    "mobilenet-v2": mobilenet,
    "minilm": minilm,
    "dinov2-small": dinov2,
}


def compile_case(case: Case, precision: str) -> bytes:
    module, inputs = case
    length = {1: torch.export.Dim("length", min=1, max=512)}
    program = rushlight.compile(
        module,
        inputs,
        dynamic_shapes=(length, length) if len(inputs) == 2 else None,
        backends="vulkan",
        quantize="fp16" if precision == "fp16" else None,
        check=False,
    )
    with tempfile.TemporaryDirectory() as folder:
        program.save(path := Path(folder, "model.rush"))
        return path.read_bytes()


def on_rushlight(case: Case, precision: str) -> Runner:
    model = rushlight.load(compile_case(case, precision), allow_native=True, strict=True)
    arrays = [x.numpy() for x in case[1]]
    model(*arrays)
    assert model.region_calls == {"vulkan": 1}, model.region_calls
    return lambda: [model(*arrays)]


def on_ncnn(case: Case, precision: str) -> Runner:
    import ncnn
    import pnnx

    net, is_half = ncnn.Net(), precision == "fp16"
    net.opt.use_vulkan_compute = True
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = is_half
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        torch.jit.trace(*case, check_trace=False).save("model.pt")
        with contextlib.suppress(Exception):  # it also writes Python, and tries to import that
            pnnx.convert("model.pt", case[1], fp16=False)
        if net.load_param("model.ncnn.param") or net.load_model("model.ncnn.bin"):
            raise RuntimeError("ncnn cannot load what pnnx made of it")
    arrays = [x[0].numpy().astype("float32" if x.is_floating_point() else "int32") for x in case[1]]

    def run() -> Sequence[Any]:
        with net.create_extractor() as extractor:
            for number, array in enumerate(arrays):
                extractor.input(f"in{number}", ncnn.Mat(array).clone())
            return [np.array(extractor.extract("out0")[1])[None]]

    return run


def on_cuda(case: Case, precision: str, as_graph: bool = False) -> Runner:
    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True
    dtype, inputs = torch.float16 if precision == "fp16" else torch.float32, case[1]
    module = copy.deepcopy(case[0]).to("cuda", dtype)
    held = [x.to("cuda", dtype if x.is_floating_point() else None) for x in inputs]
    result = [module(*held) for _ in range(3)][-1]
    if as_graph:
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            result = module(*held)

    def run() -> Sequence[Any]:
        for target, source in zip(held, inputs, strict=True):
            target.copy_(source.cuda())
        if as_graph:
            graph.replay()
        return [(result if as_graph else module(*held)).float().cpu().numpy()]

    return run


PEERS: dict[str, Callable[[Case, str], Runner]] = {
    "ncnn": on_ncnn,
    "PyTorch CUDA": on_cuda,
    "PyTorch CUDA graph": partial(on_cuda, as_graph=True),
}


@torch.no_grad()
def measure(name: str, precision: str, rounds: int) -> None:
    torch.manual_seed(0)
    case = CASES[name]()
    expected = [case[0](*case[1]).numpy()]
    runners = {"Rushlight": on_rushlight(case, precision)}
    for peer, prepare in PEERS.items():
        try:
            runners[peer] = prepare(case, precision)
        except Exception as error:
            print(f"{name} {precision}: {peer} is left out: {str(error)[:100]!r}")
    errors = {engine: relative_error(run(), expected) for engine, run in runners.items()}
    if errors["Rushlight"] > TOLERANCES[precision]:
        raise SystemExit(f"{name} in {precision} differs from eager by {errors['Rushlight']:.1e}.")
    for engine, milliseconds in median_milliseconds(runners, rounds).items():
        print(f"{name} {precision}: {engine} {milliseconds:.2f} ms, error {errors[engine]:.0e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(CASES))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(open_gpu().name)
    for name in options.models:
        for precision in TOLERANCES:
            # ncnn does not survive being torn down and set up again in one process.
            job = multiprocessing.get_context("spawn").Process(
                target=measure, args=(name, precision, options.rounds)
            )
            job.start()
            job.join()


if __name__ == "__main__":
    main()
