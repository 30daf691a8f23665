import copy
import random
import re
import warnings
from contextlib import nullcontext
from dataclasses import replace
from itertools import count, cycle
from unittest.mock import patch

import numpy as np
import pytest
import torch
from torch import nn

import rushlight
from rushlight.compiler.backends.native import backend as native
from rushlight.compiler.frontend.eager import EagerOracle
from rushlight.compiler.pipeline import build
from rushlight.compiler.self_check import emulation
from rushlight.format import writer
from rushlight.reference.ops import OPERATORS
from rushlight.runtime.cpu import host_architecture, host_levels, host_platform
from tests.compiler.graphs import Net, captured
from tests.harness import BACKENDS, compile_program, large
from tests.needs import need_program
from tests.operators.test_random import COUNT, draw


def checked(source, *args, backend="reference", **options):
    """The notes, once each caveat among them is seen to have been a warning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", rushlight.CompileWarning)
        program = compile_program(source, args, backend=backend, check=True, **options)
    said = [str(w.message) for w in caught if w.category is rushlight.CompileWarning]
    assert set(program.caveats) <= set(said)
    return "\n".join(program.notes)


def exported_as(wrong, right):
    """A function whose graph is not what eager runs."""
    return lambda *args: (wrong if torch.compiler.is_exporting() else right)(*args)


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
        (lambda m, x: (x.sin_(), None)[1], "argument args_0"),
        (lambda m, x: x.sin() * 1e-9, "output"),
        (lambda m, x: (x.sin() * 1000).long(), "output"),
        (lambda m, x: x.sin().topk(2).values, "output"),
        (lambda m, x: (torch.rand(2), x.sin()), r"output\[1\]"),
    ],
)
def test_no_place_hides_a_fault(monkeypatch, function, place):
    plant(monkeypatch, "aten::sin", lambda y: y * np.float32(1.01))
    with pytest.raises(rushlight.MismatchError, match=f"on reference: {place} differs"):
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


@pytest.mark.slow
@pytest.mark.parametrize("backend", [large("reference"), "native", large("portable")])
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
        lambda x: (x.T @ x[:, :20] * 9).flatten().softmax(0).argsort(),
        lambda x: ((x.T @ x).tanh() * 1000).floor(),
        lambda x: (((x.T @ x * 50).round() @ x.T).sin() * 20).round() @ x[:, :30],
        lambda x: x[x.softmax(-1).sum(-1) >= 1],
        lambda x: x[x.exp() * (-x).exp() >= 1].softmax(0),
        lambda x: (x.sign().median(1), x.round().sort(), x.bfloat16().clamp(min=0.1).float()),
        lambda x: (x.sign().kthvalue(40), x.sign().mode(), x.sign().nanmedian(0)),
        lambda x: torch.linalg.svd(x[:, :5], full_matrices=False),
        lambda x: torch.linalg.cholesky(x[:, :4].abs().diagonal().diag() + 1e-3),
        lambda x: torch.cond(x.softmax(-1).sum() > 4, torch.sin, torch.cos, (x,)),
    ],
)
def test_right_programs_are_not_refused(function, backend):
    assert f"on {backend}" in checked(function, torch.randn(4, 300), backend=backend)


def test_inputs_that_must_be_valid_stay_so():
    def model(m, tokens, mask, edges, covariance, positive, steps):
        _, counted = torch.while_loop(
            lambda left, n: left != 0, lambda left, n: (left - 1, n + 1), (steps, torch.zeros(()))
        )
        pooled = (m.table(tokens) * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        buckets = torch.bucketize(positive, edges)
        return pooled, buckets, torch.linalg.cholesky(covariance), positive.log(), counted

    ids, mask = torch.zeros(2, 5, dtype=torch.long), torch.ones(2, 5, dtype=torch.long)
    args = ids, mask, torch.linspace(0, 1, 9), torch.eye(3) + 1, torch.rand(20), torch.tensor(3.0)
    notes = checked(Net(model, table=nn.Embedding(2, 4)), *args)
    assert "refuses" not in notes
    assert int(re.search(r"in (\d+) calls", notes)[1]) > 1


TABLE = torch.arange(8.0)


@pytest.mark.parametrize(
    ("wrong", "right", "example"),
    [
        (lambda x: x * 3, lambda x: x * 2, torch.zeros(8)),
        (lambda x: x + 0, torch.relu, torch.rand(8)),
        (torch.relu, nn.functional.relu6, torch.zeros(64)),
        (torch.sin, lambda x: x.sin() if x.sum() > 0 else x.cos(), torch.ones(200)),
        (lambda i: TABLE[i * 0], lambda i: TABLE[i], torch.zeros(6, dtype=torch.long)),
        (lambda mask: TABLE + 0, lambda mask: TABLE * mask, torch.ones(8, dtype=torch.bool)),
    ],
)
def test_other_values_show_what_the_example_hides(wrong, right, example):
    with pytest.raises(rushlight.MismatchError, match="with other values"):
        checked(exported_as(wrong, right), example)


def test_another_size_shows_what_the_example_hides():
    function = exported_as(lambda x: x / 8, lambda x: x / len(x))
    with pytest.raises(rushlight.MismatchError, match="with other sizes"):
        checked(function, torch.ones(8), dynamic_shapes=[{0: torch.export.Dim("n")}])


def test_a_later_call_shows_a_stale_state():
    def step(m, x):
        m.count.add_(1)
        return x * (m.count.clamp(max=4) if torch.compiler.is_exporting() else m.count)

    with pytest.raises(rushlight.MismatchError, match="in a later call"):
        checked(Net(step, count=torch.zeros(())), torch.ones(3))


def test_a_method_with_no_state_is_judged_apart_from_those_with_some(monkeypatch):
    counter = Net(lambda m, x: x * m.count.add_(1), count=torch.zeros(()))
    modules = {"encode": Net(lambda _, x: x.sin()), "step": counter}
    methods = {name: torch.export.export(m, (torch.ones(3),)) for name, m in modules.items()}
    plant(monkeypatch, "aten::sin", lambda y: y if (y == y[0]).all() else y + 1)
    replayed, rerun = set(), EagerOracle.rerun

    def noting(oracle, calls, seed):
        replayed.add(tuple(call.method for call in calls))
        return rerun(oracle, calls, seed)

    monkeypatch.setattr(EagerOracle, "rerun", noting)
    with pytest.raises(rushlight.MismatchError, match="'encode'"):
        rushlight.compile(methods, backends="reference")
    assert replayed == {("encode",)}


@pytest.mark.parametrize(
    "outside", [count(1).__next__, cycle([1, 2]).__next__, random.random, np.random.rand]
)
def test_what_comes_from_outside_the_model_is_no_excuse(outside):
    with pytest.raises(rushlight.MismatchError, match=r"outside itself.*in a buffer"):
        checked(lambda x: x * outside(), torch.ones(3))


def beside(excuse, error):
    return exported_as(lambda x: excuse(x, x * error), lambda x: excuse(x, x * 1))


@pytest.mark.parametrize(
    "function",
    [
        beside(lambda x, y: y + 1e-9 * torch.rand_like(x), 1000),
        beside(lambda x, y: y + torch.randn_like(x), 1.01),
        beside(lambda x, y: nn.functional.dropout(y, 0.5, training=True), 1.01),
        beside(lambda x, y: (y, x.bfloat16() * 3), 1.07),
        beside(lambda x, y: (y * x.bfloat16().gt(0), x.half().exp()), 1.002),
        beside(lambda x, y: y.double().exp(), 1.002),
        beside(lambda x, y: y.gather(1, (x.sign() * 2).topk(5).indices), 1.01),
        beside(lambda x, y: torch.cat([(x - x.mean()).sum()[None], y[0] * 1e-5]), 1.5),
        beside(lambda x, y: y[x.exp() * (-x).exp() >= 1], 1.5),
        beside(lambda x, y: y.masked_fill(x > 1, -1e30), 1.01),
        # The third of these is not among the tied.
        exported_as(
            lambda x: x.new_tensor([0, 0, 1, 0]).argmax() + 0 * x.sum().long(),
            lambda x: (x.softmax(-1).sum(-1) * x.new_tensor([1, 1, 0, 1])).argmax(),
        ),
    ],
)
def test_an_excuse_covers_only_what_it_explains(function):
    with pytest.raises(
        rushlight.MismatchError, match="on the example inputs, on reference: output"
    ):
        checked(function, torch.randn(4, 300))


@pytest.mark.parametrize(("choice", "is_tied"), [(0, True), (6, True), (14, True), (7, False)])
def test_a_wide_tie_allows_any_of_its_candidates_and_no_other(choice, is_tied):
    def scores(x):
        return x.softmax(-1).sum(-1) * (torch.arange(16) % 2 == 0)

    function = exported_as(lambda x: scores(x).argmax() * 0 + choice, lambda x: scores(x).argmax())
    with nullcontext() if is_tied else pytest.raises(rushlight.MismatchError, match="it is 7"):
        checked(function, torch.randn(16, 30))


@pytest.mark.parametrize("backend", BACKENDS)
def test_both_sides_draw_the_same_numbers(backend):
    def noisy(x):
        heads = x[:24].view(1, 2, 4, 3)
        attended = nn.functional.scaled_dot_product_attention(heads, heads, heads, dropout_p=0.3)
        dropped = (f(heads, 0.4, True) for f in (nn.functional.alpha_dropout, torch.dropout))
        return draw(x), attended, *dropped, nn.functional.gumbel_softmax(x), x.sigmoid().bernoulli()

    notes = checked(noisy, torch.ones(COUNT), backend=backend)
    assert "same numbers drawn on both sides" in notes


def test_a_loop_that_waits_for_a_draw_ends():
    def until_small(x):
        return torch.while_loop(lambda u: u > 0.05, lambda u: (torch.rand(()),), (x,))

    assert "only its type was compared" in checked(until_small, torch.tensor(1.0))


@pytest.mark.filterwarnings("error::rushlight.CompileWarning")
def test_a_plain_compile_runs_every_level_and_warns_of_nothing():
    program = rushlight.compile(nn.Linear(8, 8).eval(), (torch.randn(2, 8),))
    (library,) = program.file.libraries
    assert all(f"{library.platform}:{level}" in program.notes[0] for level in library.levels)


def spoil(monkeypatch, level_name):
    """Makes tanh wrong in one level's code."""
    right = native.kernel_source

    def source(level, code):
        return right(
            level, code.replace("rl_tanh(", "rl_erf(") if level.name == level_name else code
        )

    monkeypatch.setattr(native, "kernel_source", source)


def test_a_fault_in_a_level_that_this_cpu_would_not_choose_is_caught(monkeypatch):
    spoil(monkeypatch, host_levels()[-1])
    oldest = f"{host_platform()}:{host_levels()[-1]}"
    with pytest.raises(rushlight.MismatchError, match=f"on {oldest}"):
        checked(torch.tanh, torch.randn(64), backend="native", targets=["host", oldest])


def test_a_fault_in_the_level_that_a_bundle_adds_is_caught(monkeypatch, tmp_path):
    spoil(monkeypatch, host_levels()[-1])
    with pytest.raises(rushlight.MismatchError, match=f"on {host_platform()}:{host_levels()[-1]}"):
        compile_program(torch.tanh, [torch.randn(64)], targets="host", check=True).bundle(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "emulator"),
    [("aarch64-linux:neon", "qemu-aarch64"), ("wasm32-wasi:simd128", "node")],
)
def test_another_platform_runs_under_emulation(monkeypatch, target, emulator):
    need_program(emulator)
    net = Net(lambda m, x: {"n": 3, "y": m.total.add_(x.sum()) * x.tanh()}, total=torch.zeros(()))
    options = {"backend": "native", "targets": target}
    notes = checked(net, torch.randn(64), **options)
    assert target in notes.splitlines()[0]
    assert "Not run" not in notes
    spoil(monkeypatch, target.partition(":")[2])
    with pytest.raises(rushlight.MismatchError, match=f"on {target}"):
        checked(net, torch.randn(64), **options)


def test_what_was_excused_is_said():
    assert "output[1] is random" in checked(lambda x: (x + 1, torch.rand(3)), torch.ones(3))


def test_the_module_and_arguments_are_left_alone():
    net, x = Net(lambda m, x: m.total.add_(x.mul_(2)) + 1, total=torch.ones(3)), torch.ones(3)
    checked(net, x)
    assert net.total.tolist() == x.tolist() == [1, 1, 1]


def test_targets_that_cannot_run_here_are_named(monkeypatch):
    foreign = "aarch64-linux:neon" if host_architecture() == "x86_64" else "x86_64-linux:avx2"
    monkeypatch.setattr(emulation.shutil, "which", lambda name, path=None: None)
    notes = checked(torch.relu, torch.randn(3), backend="native", targets=(foreign,))
    assert "on portable" in notes
    assert f"Not run here: {foreign} (qemu-" in notes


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


def test_the_bytes_that_were_checked_are_saved_unless_the_file_has_changed(tmp_path):
    program = compile_program(nn.Linear(3, 2), (torch.ones(1, 3),), backend="portable", check=True)
    changed, path = copy.copy(program), tmp_path / "model.rush"
    changed._encoded = program._encoded
    with patch.object(writer, "_pieces", side_effect=AssertionError("encoded again")):
        program.save(path)
    assert path.read_bytes() == writer.to_bytes(program.file)
    assert writer.write_encoded(program.file, writer.to_memory(program.file), path) == (
        writer.digest_of(program.file)
    )
    changed.file.assets["note"] = b"added later"
    changed.save(path)
    assert b"added later" in path.read_bytes()
