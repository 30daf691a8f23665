"""How each engine builds a model and runs it, in float32 with static shapes."""

import contextlib
import copy
import hashlib
import io
import os
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch.utils import _pytree

import rushlight
from benchmarks.models import Workload
from benchmarks.timing import Runner
from rushlight.format.atomic import atomic_write

BUILD = Path(__file__).resolve().parent.parent / "build" / "benchmarks"
CURRENT_XNNPACK = BUILD.parent / "xnnpack/executorch/lib/libexecutorch_backend_xnnpack.so"
"""The Makefile fetches it."""
ONNX_OPERATOR_SET = 20
"""It keeps GELU and layer norm whole."""


class Engine(Protocol):
    def runner(self, threads: int) -> Runner: ...


def cached(name: str, workload: Workload, suffix: str, build: Callable[[], bytes]) -> Path:
    """A peer's export, made again when the weights, the shapes or the libraries change."""
    shapes = {key: tuple(tensor.shape) for key, tensor in workload.inputs.items()}
    digest = hashlib.sha256(f"{shapes}{version('torch')}{version('transformers')}".encode())
    for parameter in workload.module.parameters():
        digest.update(parameter.detach().contiguous().numpy())
    path = BUILD / f"{name}-{digest.hexdigest()[:12]}{suffix}"
    if not path.exists():
        BUILD.mkdir(parents=True, exist_ok=True)
        contents = build()
        with atomic_write(path) as file:
            file.write(contents)
    return path


def onnx_file(name: str, workload: Workload) -> Path:
    def build() -> bytes:
        try:
            program = torch.onnx.export(
                workload.module,
                kwargs=workload.inputs,
                opset_version=ONNX_OPERATOR_SET,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError:
            return _traced_to_onnx(workload)
        return bytes(program.model_proto.SerializeToString())

    return cached(name, workload, ".onnx", build)


def _positional(workload: Workload) -> Any:
    """A copy of the module that can be traced."""

    class Positional(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.module = copy.deepcopy(workload.module)

        def forward(self, *inputs: torch.Tensor) -> Any:
            named = dict(zip(workload.inputs, inputs, strict=True))
            return _pytree.tree_leaves(self.module(**named))

    return Positional().eval()


def _traced_to_onnx(workload: Workload) -> bytes:
    """PyTorch's older exporter takes some models that the current one refuses."""
    positional, file = _positional(workload), io.BytesIO()
    if hasattr(positional.module, "set_experts_implementation"):
        # ONNX has no grouped product, so a mixture loops over its experts.
        positional.module.set_experts_implementation("eager")
    torch.onnx.export(
        positional,
        tuple(workload.inputs.values()),
        file,
        input_names=list(workload.inputs),
        opset_version=ONNX_OPERATOR_SET,
        dynamo=False,
    )
    return file.getvalue()


def load_portable(path: Path, threads: int) -> rushlight.Model:
    """A file as a stranger would run it. Nothing else may pass for the portable tier."""
    model = rushlight.load(path, threads=threads, allow_native=False, strict=True)
    placed = {share.backend for method in model.program.methods for share in method.placement}
    if others := (model.bound_backends | placed & {"reference"}) - {"portable"}:
        raise ValueError(f"Part of {path.name} runs on {', '.join(sorted(others))}, not portable.")
    return model


class Rushlight:
    def __init__(
        self, name: str, workload: Workload, backends: Sequence[str], *, dynamic: bool = False
    ) -> None:
        self.arrays = workload.arrays
        self.path = BUILD / f"{name}{'-dynamic' if dynamic else ''}.rush"
        BUILD.mkdir(parents=True, exist_ok=True)
        start = time.perf_counter()
        if dynamic:
            program = rushlight.compile(workload.dynamic_source, backends=backends)
        else:
            program = rushlight.compile(workload.module, kwargs=workload.inputs, backends=backends)
        program.save(self.path)
        self.compile_seconds = time.perf_counter() - start

    def runner(self, threads: int) -> Runner:
        return self._bind(rushlight.load(self.path, threads=threads, strict=True))

    def portable_runner(self, threads: int) -> Runner:
        model = load_portable(self.path, threads)
        run = self._bind(model)
        run()
        if set(model.region_calls) != {"portable"}:
            raise ValueError(f"{self.path.name} ran {dict(model.region_calls)}, not only portable.")
        return run

    def _bind(self, model: rushlight.Model) -> Runner:
        (method,) = (each for each in model.program.methods if each.name == "forward")
        self.flops = sum(share.flops for share in method.placement)
        return partial(model, *(self.arrays[str(name)] for name in method.arguments.keys))


class Eager:
    def __init__(self, name: str, workload: Workload) -> None:
        self.workload = workload

    def runner(self, threads: int) -> Runner:
        torch.set_num_threads(threads)
        return self.workload.run_eagerly


class OnnxRuntime:
    def __init__(self, name: str, workload: Workload) -> None:
        self.arrays = workload.arrays
        self.path = onnx_file(name, workload)

    def runner(self, threads: int) -> Runner:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.intra_op_num_threads = threads
        options.inter_op_num_threads = 1
        session = onnxruntime.InferenceSession(self.path, options, ["CPUExecutionProvider"])
        used = {each.name: self.arrays[each.name] for each in session.get_inputs()}
        return partial(session.run, None, used)


def import_openvino() -> Any:
    """It sends no telemetry when it cannot import this package, and nor does NNCF."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino


class OpenVino:
    def __init__(self, name: str, workload: Workload) -> None:
        self.arrays = workload.arrays
        self.path = onnx_file(name, workload)

    def runner(self, threads: int) -> Runner:
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": threads,
            # Otherwise it uses fewer threads than it was given where cores share hardware.
            "ENABLE_HYPER_THREADING": True,
        }
        model = import_openvino().Core().compile_model(self.path, "CPU", settings)
        request = model.create_infer_request()
        return lambda: request.infer(self.arrays, share_inputs=True, share_outputs=True).to_tuple()


class Ncnn:
    """For models of one image and one output."""

    def __init__(self, name: str, workload: Workload) -> None:
        def convert() -> bytes:
            import pnnx

            inputs = tuple(workload.inputs.values())
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                torch.jit.trace(_positional(workload), inputs, check_trace=False).save("model.pt")
                with contextlib.suppress(Exception):  # it also writes Python, and imports that
                    pnnx.convert("model.pt", inputs, fp16=False)
                cached(f"{name}-ncnn", workload, ".bin", Path("model.ncnn.bin").read_bytes)
                return Path("model.ncnn.param").read_bytes()

        (self.image,) = workload.arrays.values()
        self.path = cached(f"{name}-ncnn", workload, ".param", convert)

    def runner(self, threads: int) -> Runner:
        import ncnn

        net = ncnn.Net()
        net.opt.num_threads, net.opt.use_vulkan_compute = threads, False
        net.opt.use_fp16_storage = net.opt.use_bf16_storage = False
        if net.load_param(str(self.path)) or net.load_model(str(self.path.with_suffix(".bin"))):
            raise RuntimeError("ncnn cannot load what pnnx made of it")

        def run() -> Any:
            with net.create_extractor() as extractor:
                extractor.input("in0", ncnn.Mat(self.image[0]).clone())
                return np.array(extractor.extract("out0")[1])[None]

        return run


class ExecuTorch:
    def __init__(self, name: str, workload: Workload) -> None:
        self.inputs = list(workload.inputs.values())
        self.path = cached(name, workload, ".pte", partial(self._lower, workload))

    @staticmethod
    def _lower(workload: Workload) -> bytes:
        from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
        from executorch.exir import to_edge_transform_and_lower

        edge = to_edge_transform_and_lower(workload.export(), partitioner=[XnnpackPartitioner()])
        return bytes(edge.to_executorch().buffer)

    def runner(self, threads: int) -> Runner:
        from executorch.extension.pybindings import portable_lib

        portable_lib._unsafe_reset_threadpool(threads)
        program: Any = portable_lib._load_for_executorch(str(self.path))
        return lambda: [output.numpy() for output in program.forward(self.inputs)]


PEERS: dict[str, Callable[[str, Workload], Engine]] = {
    "onnxruntime": OnnxRuntime,
    "openvino": OpenVino,
    "ncnn": Ncnn,
    "eager": Eager,
    "executorch": ExecuTorch,
}
