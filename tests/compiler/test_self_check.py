from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import rushlight
from rushlight.compiler.pipeline import build
from rushlight.runtime.cpu import host_architecture, host_levels, host_platform
from rushlight.runtime.ops import OPERATORS
from tests.compiler.graphs import Net, captured
from tests.support import BACKENDS, compile_program


def checked(source, *args, backend="reference", **options):
    return "\n".join(compile_program(source, args, backend=backend, check=True, **options).notes)


def plant(monkeypatch, op, fault):
    right = OPERATORS[op]
    monkeypatch.setitem(OPERATORS, op, lambda *args: fault(right(*args)))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda y: y * np.float32(1.001), r"output\['y'\] differs by more than"),
        (lambda y: np.where(y == y.max(), np.float32("nan"), y), "it is nan"),
        (lambda y: y.astype("float64"), r"is float64\[8\] where eager's is float32\[8\]"),
        (lambda y: y[:4], r"is float32\[4\]"),
    ],
)
def test_a_planted_fault_is_caught(monkeypatch, fault, message):
    plant(monkeypatch, "aten::sin", fault)
    with pytest.raises(rushlight.MismatchError, match=f"'forward'.*{message}.*check=False"):
        checked(lambda x: {"x": x + 1, "y": x.sin()}, torch.randn(8))


@pytest.mark.parametrize(
    ("function", "place"),
    [
        (lambda m, x: (m.total.copy_(x.sin()), None)[1], "state total"),
        (lambda m, x: (x.sin_(), None)[1], "argument"),
        (lambda m, x: x.sin() * 1e-9, "output"),
        (lambda m, x: (x.sin() * 1000).long(), "output"),
        (lambda m, x: x.sin().topk(2).values, "output"),
        (lambda m, x: (torch.rand(2), x.sin()), r"output\[1\]"),
    ],
)
def test_no_place_hides_a_fault(monkeypatch, function, place):
    plant(monkeypatch, "aten::sin", lambda y: y * np.float32(1.01))
    with pytest.raises(rushlight.MismatchError, match=place):
        checked(Net(function, total=torch.zeros(8)), torch.randn(8))


def test_wrong_indices_are_caught_where_nothing_ties(monkeypatch):
    plant(monkeypatch, "aten::topk", lambda pair: (pair[0], pair[1][::-1]))
    with pytest.raises(rushlight.MismatchError, match="differs in 2 of 2"):
        checked(lambda x: (x * 2).topk(2).indices, torch.arange(8.0))


def test_another_structure_is_caught():
    capture = captured(lambda x: (x + 1, x + 2), (torch.ones(2),), check=True)
    (example,) = capture.examples
    with pytest.raises(rushlight.MismatchError, match="is a tuple where eager's is a list"):
        build(replace(capture, examples=[replace(example, result=list(example.result))]), [])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x - x.mean()).sum(),
        lambda x: nn.functional.layer_norm(x, (300,)).mean(-1),
        lambda x: x.softmax(-1).sum(-1) - 1,
        lambda x: x * 0,
        lambda x: (x.log(), 1 / (x * 0)),
        lambda x: x.gather(1, x.sign().topk(5).indices),
        lambda x: x + torch.randn_like(x),
        lambda x: x[torch.rand(4) > 0.5],
        lambda x: (x.half() @ x.half().T).tanh(),
        lambda x: (x.bfloat16().softmax(-1) @ x.bfloat16().T).float(),
    ],
)
def test_right_programs_are_not_refused(function, backend):
    assert f"on {backend}" in checked(function, torch.randn(4, 300), backend=backend)


def test_what_was_excused_is_said():
    assert "output[1] is random" in checked(lambda x: (x + 1, torch.rand(3)), torch.ones(3))


def test_the_module_and_arguments_are_left_alone():
    net, x = Net(lambda m, x: m.total.add_(x.mul_(2)) + 1, total=torch.ones(3)), torch.ones(3)
    checked(net, x)
    assert net.total.tolist() == x.tolist() == [1, 1, 1]


def test_targets_that_cannot_run_here_are_named():
    foreign = "aarch64-linux:neon" if host_architecture() == "x86_64" else "x86_64-linux:avx2"
    notes = checked(torch.relu, torch.randn(3), backend="native", targets=(foreign,))
    assert "on reference" in notes
    assert f"Not run here: {foreign}" in notes
    own = f"{host_platform()}:{host_levels()[-1]}"
    notes = checked(torch.relu, torch.randn(3), backend="native", targets=(own,))
    assert f"on native ({own})" in notes


def test_an_unchecked_program_says_so():
    program = compile_program(torch.relu, (torch.ones(2),), backend="reference", check=False)
    assert "Not checked" in str(program)


@torch.library.custom_op("self_check::triple", mutates_args=())
def triple(x: torch.Tensor) -> torch.Tensor:
    return x * 3


triple.register_fake(torch.empty_like)


@pytest.mark.parametrize("backend", BACKENDS)
def test_eager_stands_in_for_a_custom_operator(backend):
    assert "Checked forward" in checked(lambda x: triple(x + 1) - 2, torch.ones(3), backend=backend)
