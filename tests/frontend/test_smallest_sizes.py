"""Export assumes that no size is 0 or 1. Such sizes are served only where they are shown right."""

import itertools
import math
import warnings

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim, export

import rushlight
from tests.harness import (
    BACKENDS,
    Function,
    assert_matches,
    check_against_eager,
    compile_and_load,
    to_numpy,
)

randn = torch.randn


def served(model, eager, calls):
    """The keys of the calls that run. Each of them must give eager's result."""
    found = []
    for key, args in calls.items():
        try:
            result = model(*to_numpy(args))
        except rushlight.InputError:
            continue
        assert_matches(result, eager(*args))
        found.append(key)
    return found


def served_rows(source, eager, **options):
    model = compile_and_load(source, **{"backend": "reference", **options})
    return served(model, eager, {rows: (randn(rows, 2),) for rows in range(6)})


def exported(module, dim, form, tmp_path, rows=4):
    shapes = ({0: dim},)
    is_function = isinstance(module, Function)
    program = export(
        module.eval(), (randn(rows, 2),), dynamic_shapes=(shapes,) if is_function else shapes
    )
    if form == "program":
        return program
    torch.export.save(program, tmp_path / "model.pt2")
    return tmp_path / "model.pt2"


def louder_alone(x):
    return x * 100 if x.shape[0] == 1 else x * 2


class Branching(nn.Module):
    def forward(self, x):
        return x * 100 if x.shape[0] == 1 else x * 2


class Helped(nn.Module):
    def forward(self, x):
        return louder_alone(x) + 1


class Idle(nn.Module):
    def forward(self, x):
        return x * 100 if x.shape[0] == 1 else x


class Counting(nn.Module):
    def forward(self, x):
        return x * (x.shape[0] == 1)


class Overriding(nn.Conv1d):
    def _conv_forward(self, x, weight, bias):
        return louder_alone(x)


def hooked():
    net = nn.Sequential(nn.Linear(2, 2))
    net[0].register_forward_hook(lambda layer, inputs, output: louder_alone(output))
    return net


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(2, 2), nn.Sequential(nn.Linear(2, 4), nn.GELU())])
        self.shortcut = None

    def forward(self, x):
        for layer in self.layers:
            x = F.relu(layer(x))
        if self.shortcut is not None:
            x = x + self.shortcut
        return torch.tanh(x.view(x.size(0), 2, 2)).sum(1)


@pytest.mark.parametrize(
    ("form", "dim", "backend"),
    [
        ("program", Dim.AUTO, "native"),
        ("program", Dim("n", min=1, max=9), "reference"),
        ("file", Dim("n"), "reference"),
    ],
)
def test_an_exported_branch_on_one_row_is_refused(form, dim, backend, tmp_path):
    source = exported(Branching(), dim, form, tmp_path)
    with pytest.warns(rushlight.CompileWarning, match="compile the nn.Module itself"):
        model = compile_and_load(source, backend=backend)
    assert served(model, Branching(), {n: (randn(n, 2),) for n in range(5)}) == [2, 3, 4]
    with pytest.raises(rushlight.InputError, match=r"compile the nn\.Module itself"):
        model(randn(1, 2).numpy())


@pytest.mark.filterwarnings("ignore::rushlight.CompileWarning")
@pytest.mark.parametrize(
    "make",
    [
        Helped,
        Counting,
        hooked,
        lambda: Overriding(1, 1, 1),
        lambda: nn.Sequential(nn.Linear(2, 2), Idle()),
    ],
)
def test_a_branch_may_hide_anywhere_behind_a_program(make, tmp_path):
    module = make()
    assert served_rows(exported(module, Dim("n"), "program", tmp_path), module) == [2, 3, 4, 5]


@pytest.mark.filterwarnings("ignore::rushlight.CompileWarning")
def test_a_guard_of_torchs_may_answer_the_models_own_question(tmp_path):
    module = Function(lambda x: louder_alone(x[::3] + 1))
    assert served_rows(exported(module, Dim.AUTO, "program", tmp_path), module) == [4, 5]


@pytest.mark.parametrize("form", ["program", "file"])
def test_code_that_tests_no_size_serves_every_one(form, tmp_path):
    module = Plain()
    source = exported(module, Dim("n"), form, tmp_path)
    with warnings.catch_warnings(action="error", category=rushlight.CompileWarning):
        assert served_rows(source, module) == list(range(6))


@pytest.mark.parametrize(
    ("function", "form", "rows", "expected"),
    [
        (louder_alone, "program", 4, [2, 3, 4, 5]),
        (torch.sin, "program", 4, [1, 2, 3, 4, 5]),
        (torch.sin, "file", 1, [1, 2, 3, 4, 5]),
    ],
)
def test_an_export_that_assumed_less_shows_more(function, form, rows, expected, tmp_path):
    with torch.fx.experimental._config.patch(backed_size_oblivious=True):
        source = exported(Function(function), Dim.AUTO, form, tmp_path, rows)
    assert served_rows(source, function) == expected


HIDDEN = {
    "zeros": louder_alone,
    "relu": lambda x: louder_alone(x[:, 0]).relu() + louder_alone(x[:, 1]).clamp(max=0),
    "logarithm": lambda x: louder_alone(x).log(),
    "random": lambda x: louder_alone(x) + 1e-9 * torch.rand_like(x),
    "failing graph": lambda x: x[torch.tensor([0 if x.shape[0] == 1 else 1])],
}


@pytest.mark.parametrize("name", HIDDEN)
def test_nothing_hides_a_modules_branch(name):
    options = {"args": (torch.zeros(4, 2),), "dynamic_shapes": ({0: Dim("n")},)}
    assert served_rows(HIDDEN[name], HIDDEN[name], **options) == [2, 3, 4, 5]


def test_a_state_of_zeros_hides_no_branch():
    class Total(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(2))

        def forward(self, x):
            self.total.mul_(0.5 if x.shape[0] == 1 else 1).add_(x.sum(0))
            return self.total.clone()

    shapes = ({0: Dim("n")},)
    model = compile_and_load(Total(), (randn(3, 2),), backend="reference", dynamic_shapes=shapes)
    assert served(model, Total(), {n: (randn(n, 2),) for n in (1, 2, 3)}) == [2, 3]


@pytest.mark.parametrize("backend", BACKENDS)
def test_sizes_that_are_wrong_only_together(backend):
    def special(x):
        a, b, c = x.shape
        return x.sum() + (5 if (a == 1 and c == 1 and b > 1) or (a == 0 and b == 1) else 0)

    shapes = (dict.fromkeys(range(3), Dim.AUTO),)
    model = compile_and_load(special, (randn(2, 3, 4),), backend=backend, dynamic_shapes=shapes)
    calls = {shape: (randn(shape),) for shape in itertools.product((0, 1, 3), repeat=3)}
    assert {(1, 3, 3), (3, 1, 1), (1, 1, 3), (0, 3, 3)} <= set(served(model, special, calls))


def test_a_derived_size_of_one_is_tried():
    def halved(x):
        return louder_alone(x[::2] + 1)

    options = {"args": (randn(5, 2),), "dynamic_shapes": ({0: Dim.AUTO},)}
    assert served_rows(halved, halved, **options) == [0, 3, 4, 5]


def test_an_automatic_axis_that_is_squeezed_stays_one():
    options = {"args": (randn(1, 2),), "dynamic_shapes": ({0: Dim.AUTO},)}
    assert served_rows(torch.squeeze, torch.squeeze, **options) == [1]


def test_no_trial_crashes_in_a_kernel_that_trusts_its_offsets():
    bags = nn.EmbeddingBag(9, 2, mode="max")
    args, shapes = (torch.arange(8), torch.tensor([0, 2, 7])), ({0: Dim.DYNAMIC},) * 2
    model = compile_and_load(bags, args, backend="reference", dynamic_shapes=shapes)
    calls = {n: (torch.arange(n), torch.tensor([0])) for n in (1, 5)}
    assert served(model, bags, calls) == [1, 5]


def test_an_int_argument_beside_a_size_of_one():
    def step(x, position):
        return x * 100 if x.shape[0] == 1 and position == 0 else x + position

    shapes = ({0: Dim.AUTO}, Dim.AUTO)
    model = compile_and_load(step, (randn(3), 5), backend="reference", dynamic_shapes=shapes)
    calls = {(n, p): (randn(n), p) for n in (1, 2) for p in (0, 1, 7)}
    assert served(model, step, calls) == [key for key in calls if key != (1, 0)]


def test_an_empty_axis_does_not_make_a_trial_of_huge_sizes_look_cheap():
    extents = []

    def add(long, block):
        if not torch.compiler.is_exporting():
            record(math.prod(max(size, 1) for size in block.shape))
        return long.sum() + block.sum(0)

    record = extents.append
    shapes = ({0: Dim.AUTO}, dict.fromkeys(range(3), Dim.AUTO))
    calls = [(torch.randn(8000), torch.randn(rows, 10, 5)) for rows in (5, 0)]
    check_against_eager(add, *calls, backend="reference", dynamic_shapes=shapes)
    assert 0 < max(extents) <= 1 << 24
