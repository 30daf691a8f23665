"""`compare`, `profile` and `doctor`."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import rushlight
from rushlight.compiler import pipeline
from rushlight.compiler.backends.native import spelling
from rushlight.compiler.ir.builder import nodes_of
from rushlight.compiler.ir.graph import Constant
from rushlight.runtime.xnnpack import VARIABLE
from tests.harness import BACKENDS, TARGETS, Function, compile_program
from tests.quantization.test_limit import Encoder
from tests.vulkan.driver import usual_driver

SOURCE = "net.pt2", "--target", *TARGETS


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU())
        self.body = nn.Sequential(nn.Conv2d(16, 24, 3), nn.BatchNorm2d(24), nn.ReLU())
        self.gate, self.head = Gate(), nn.Linear(24, 5)

    def forward(self, x):
        return self.head(self.gate(self.body(self.stem(x))).mean((2, 3)))


class Gate(nn.Module):
    def forward(self, x):
        return x * x.amax(1, keepdim=True).tanh()


@pytest.fixture
def exported(cli):
    program = torch.export.export(Net().eval(), (torch.randn(1, 3, 12, 12),))
    torch.export.save(program, "net.pt2")
    return program


def test_backends_that_agree_get_a_column_each(cli, exported):
    np.save("x.npy", np.random.randn(1, 3, 12, 12).astype(np.float32))
    out = cli("compare", *SOURCE, "--input", "x.npy", "--backend=native", "--backend=reference").out
    assert out.count("the outputs agree") == 2
    assert "body.0" in out
    assert "diverge" not in out


def test_a_faulty_kernel_is_traced_to_its_module_and_line(cli, exported, monkeypatch):
    monkeypatch.setitem(spelling._VECTORS, "tanh", "rl_erf({0})")
    monkeypatch.setitem(spelling._FLOATS, "tanh", "__builtin_erff({0})")
    with pytest.raises(rushlight.MismatchError, match="rushlight compare"):
        rushlight.compile(exported, targets=TARGETS)
    out = cli("compare", *SOURCE, "--bisect", status=1).out
    line = Gate.forward.__code__.co_firstlineno + 1
    assert f"diverge is aten::mul.Tensor in gate (test_diagnosis.py:{line})" in out
    assert "suspect a kernel" in out


def test_a_faulty_pass_is_found_by_bisection(cli, exported, monkeypatch):
    def spoiled(step):
        def run(module):
            step.run(module)
            (node,) = (node for node in nodes_of(module) if node.origin.module == "body.0")
            node.args[2] = Constant(node.args[2].data + 0.1)

        return replace(step, run=run) if step.name == "batch-norm-folding" else step

    monkeypatch.setattr(pipeline, "GRAPH_PASSES", list(map(spoiled, pipeline.GRAPH_PASSES)))
    out = cli("compare", *SOURCE, "--backend=reference", "--bisect", status=1).out
    assert "diverge is aten::convolution in body.0" in out
    assert "--disable batch-norm-folding" in out


@pytest.mark.parametrize(
    "backend", [*BACKENDS, "xnnpack", "xnnpack+native", "vulkan"], indirect=True
)
@pytest.mark.filterwarnings("ignore:.* is too old to have xnn_")
def test_a_profile_names_modules_and_rates(cli, backend, tmp_path):
    if backend == "vulkan" and usual_driver().controls.is_baseline:
        pytest.skip("Android's baseline promises no clock on the GPU.")
    compile_program(Net(), (torch.randn(1, 3, 40, 40),), backend=backend).save("net.rush")
    report = json.loads(cli("profile", "net.rush", "--runs", 3, "--json", "-o", "trace.json").out)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    rows = [row for row in report["kernels"] if row["backend"] == backend.partition("+")[0]]
    assert any("stem.0" in row["kernel"] for row in rows)
    assert all(row["ms"] >= 0 for row in rows)
    assert max(row["gflops"] for row in rows) > 0 < max(row["gbps"] for row in rows)
    multiply_adds = 38 * 38 * 16 * 27 + 36 * 36 * 24 * 144
    assert 1 <= sum(event["args"]["flops"] for event in events) / (2 * multiply_adds) < 1.2
    assert "GFLOP/s" in cli("profile", "net.rush", "--runs", 1).out


@pytest.mark.parametrize("backend", ["xnnpack+vulkan"], indirect=True)
def test_the_doctor_says_what_works_and_how_to_get_the_rest(cli, backend, monkeypatch):
    assert "missing" not in cli("doctor").out
    monkeypatch.setenv(VARIABLE, "/nowhere/libXNNPACK.so")
    (line,) = (line for line in cli("doctor").out.splitlines() if "missing" in line)
    assert line.split()[0] == "xnnpack"
    assert "unset the variable" in line


def test_compare_agrees_with_the_self_check_on_excuses_and_padding(cli):
    tied = Function(lambda x: (x.sign().topk(5).indices, x + torch.rand_like(x)))
    torch.export.save(torch.export.export(tied, (torch.randn(4, 300),)), "tied.pt2")
    assert "the outputs agree" in cli("compare", "tied.pt2", "--backend=reference").out

    args = torch.randn(2, 5, 64), torch.tensor([[1, 1, 0, 0, 0], [1, 1, 1, 1, 1]])
    torch.export.save(torch.export.export(Encoder(), args), "text.pt2")
    words = "compare", "text.pt2", "--backend=reference", "--quantize=int8"
    assert "the outputs agree" in cli(*words).out
    assert "Quantising moves output" in cli(*words, "--tolerance=1e-4", status=1).out


@pytest.mark.filterwarnings("default::rushlight.CompileWarning")
def test_the_command_line_shows_a_caveat_once(cli):
    torch.export.save(torch.export.export(Function(torch.rand_like), (torch.ones(3),)), "r.pt2")
    printed = cli("compile", "r.pt2", "--backend=reference", "-o", "r.rush")
    assert (printed.out + printed.err).count("is random") == 1
