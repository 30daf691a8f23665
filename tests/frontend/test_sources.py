import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim, export

import rushlight
from rushlight.compiler import frontend
from tests.harness import Function, assert_matches, save_and_load

randn = torch.randn


def build(source, *args, **options):
    return save_and_load(rushlight.compile(source, *args, backends=("reference",), **options))


def small_net():
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.LayerNorm(4)).eval()


@pytest.mark.parametrize("form", ["tensor", "list", "array", "program", "decomposed", "path"])
def test_each_form_of_source(form, tmp_path):
    net, x = small_net(), randn(2, 3)
    if form in ("tensor", "list", "array"):
        model = build(net, {"tensor": x, "list": [x], "array": (x.numpy(),)}[form])
    else:
        source = export(net, (x,))
        if form == "decomposed":
            source = source.run_decompositions()
        if form == "path":
            torch.export.save(source, source := tmp_path / "net.pt2")
        model = build(source)
    assert_matches(model(x.numpy()), net(x))


def test_inputs_given_with_a_program_are_its_example():
    program = export(small_net(), (randn(2, 3),), dynamic_shapes=({0: Dim("batch")},))
    (example,) = frontend.capture(program, (), {"input": randn(5, 3)}).examples
    assert example.result.shape == (5, 4)


def test_a_program_that_was_exported_for_another_device():
    """PyTorch traces the lazy device as it does CUDA, and every build has it."""
    module, x = Function(lambda x: F.linear(y := x.to("lazy"), y).cpu()).eval(), randn(2, 3)
    assert_matches(build(export(module, (x,)), check=False)(x.numpy()), x @ x.T)


class Branching(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


def twice():
    x = randn(2)
    return export(Function(torch.sub), (x, x))


REFUSED = {
    "Cannot compile a function": lambda: (lambda x: x, randn(2)),
    "There is no file": lambda: ("missing.pt2", ()),
    "is damaged": lambda: (__file__, ()),
    "is empty": lambda: ({}, ()),
    "not an ExportedProgram": lambda: ({"a": small_net()}, ()),
    "do not fit": lambda: (small_net(), ()),
    "args must be a tuple": lambda: (small_net(), {"input": randn(2, 3)}),
    "meta": lambda: (small_net().to("meta"), randn(2, 3)),
    "sparse": lambda: (small_net(), randn(2, 3).to_sparse()),
    "(?s)test_sources.py:.*torch.cond": lambda: (Branching().eval(), randn(2)),
    "separate tensors": lambda: (twice(), ()),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_sources_are_explained(message, capfd):
    with pytest.raises(rushlight.CompileError, match=message):
        build(*REFUSED[message]())
    assert capfd.readouterr() == ("", "")


def test_an_exported_program_takes_no_dynamic_shapes():
    with pytest.raises(rushlight.CompileError, match="already exported"):
        build(export(small_net(), (randn(2, 3),)), dynamic_shapes=({0: Dim("batch")},))


def test_a_missing_torch_names_the_extra(monkeypatch):
    monkeypatch.setattr(frontend, "find_spec", lambda name: None)
    with pytest.raises(rushlight.MissingDependencyError, match="`compile` extra"):
        frontend.capture(None)


def test_one_strided_tensor_may_be_both_example_inputs():
    x = randn(3, 2).t()
    model = build(Function(torch.sub).eval(), (x, x))
    a, b = randn(2, 3), randn(2, 3)
    assert_matches(model(a.numpy(), b.numpy()), a - b)


class Restless(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(2))
        self.register_buffer("view", torch.arange(12.0).view(3, 4)[1:, ::2].t())
        self.calls, self.log = 0, []

    def forward(self, x):
        self.calls += 1
        self.log.append("called")
        self.total += x.mul_(2)
        return self.total @ self.view + torch.rand(2) * 0


def test_compiling_and_the_module_leave_each_other_alone():
    module, x = Restless().eval(), torch.ones(2)
    random_state = torch.get_rng_state()
    program = rushlight.compile(module, (x,), backends=("reference",))
    assert (module.calls, module.log) == (0, [])
    assert module.total.tolist() == x.tolist() == [1, 1]
    assert torch.equal(torch.get_rng_state(), random_state)

    expected = module(x)
    module.view.zero_()
    assert_matches(save_and_load(program)(np.ones(2, np.float32)), expected)


def test_overlapping_buffers_that_change_are_refused():
    module = Restless().eval()
    module.view = module.total.expand(2, 2)
    with pytest.raises(rushlight.CompileError, match="shares memory"):
        build(module, torch.ones(2))


class Dropping(nn.Module):
    def forward(self, x):
        return F.dropout(x, 0.5, self.training)


@pytest.mark.parametrize("is_exported", [False, True])
@pytest.mark.parametrize("make", [nn.Dropout, lambda: nn.BatchNorm1d(3), Dropping])
def test_training_mode_is_refused_where_it_matters(make, is_exported):
    module, x = nn.Sequential(make()), randn(2, 3)
    with pytest.raises(rushlight.CompileError, match=r"\.eval\(\)"):
        build(export(module, (x,)) if is_exported else module, x)


def test_training_mode_is_only_a_warning_elsewhere():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        build(nn.Sequential(nn.Linear(3, 3), nn.ReLU()), randn(2, 3))
    assert [".eval()" in str(warning.message) for warning in caught] == [True]


def test_dropout_that_is_meant_stays_random():
    def noisy(x):
        q = x.view(1, 1, 100, 10)
        return F.dropout(x, 0.25, True), F.scaled_dot_product_attention(q, q, q, dropout_p=0.5)

    model, x = build(Function(noisy).eval(), torch.ones(1000)), np.ones(1000, np.float32)
    (dropped, attended), (_, again) = model(x), model(x)
    assert np.unique(dropped).tolist() == pytest.approx([0, 4 / 3])
    assert dropped.mean() == pytest.approx(1, abs=0.15)
    assert attended.mean() == pytest.approx(1, abs=0.15)
    assert not np.array_equal(attended, again)


@pytest.mark.parametrize("example", [randn(3), randn(3, 4, 2), 3], ids=["less", "more", "number"])
def test_an_example_of_another_rank_than_a_dynamic_programs_is_refused(example):
    shapes = torch.export.ShapesCollection()
    shapes[x := randn(3, 4)] = {0: Dim("batch")}
    program = export(Function(lambda x: x.sum(1)).eval(), (x,), dynamic_shapes=shapes)
    with pytest.raises((rushlight.CompileError, rushlight.MismatchError), match="example inputs"):
        build(program, (example,))


def test_threads_may_compile_at_once():
    modules, x = [nn.Linear(3, 2).eval() for _ in range(3)], randn(4, 3)
    with ThreadPoolExecutor(len(modules)) as threads:
        models = list(threads.map(lambda module: build(module, (x,)), modules))
    assert_matches([model(x) for model in models], [module(x) for module in modules])
