"""A size is either served correctly or refused, and only refused for a reason."""

import pytest
import torch
from torch import nn
from torch.export import Dim, export

import rushlight
from rushlight.compiler.frontend import capture
from tests.harness import Function, assert_matches, check_against_eager, compile_and_load

randn = torch.randn


def accepted_sizes(function, dim, form, tmp_path, example=8):
    """Of 0 to 12, the lengths that run. Each of them must give eager's result."""
    module, args, shapes = Function(function).eval(), (randn(example, 2),), (({0: dim},),)
    if form == "module":
        model = compile_and_load(module, args, backend="reference", dynamic_shapes=shapes)
    else:
        source = export(module, args, dynamic_shapes=shapes)
        if form == "file":
            torch.export.save(source, source := tmp_path / "model.pt2")
        model = compile_and_load(source, backend="reference")
    accepted = []
    for size in range(13):
        x = randn(size, 2)
        try:
            result = model(x.numpy())
        except rushlight.InputError:
            continue
        assert_matches(result, function(x))
        accepted.append(size)
    return accepted


CASES = {
    "unbounded": (lambda x: x + 1, Dim.AUTO, range(13)),
    "declared": (lambda x: x + 1, Dim("n", min=2, max=9), range(2, 10)),
    "divisible": (lambda x: x + 1 if x.shape[0] % 4 == 0 else x, Dim.AUTO, [0, 4, 8, 12]),
    "branch": (lambda x: x + 1 if x.shape[0] <= 10 else x, Dim.AUTO, range(11)),
    "float branch": (lambda x: x + 1 if x.shape[0] * 0.5 > 2.25 else x, Dim.AUTO, range(5, 13)),
    "differences": (lambda x: x[1:] - x[:-1], Dim.AUTO, range(1, 13)),
    "second row": (lambda x: x[1] * 2, Dim.AUTO, range(2, 13)),
    "first two rows": (lambda x: x[:2] * 2, Dim.AUTO, range(2, 13)),
    "maximum": (lambda x: x.amax(0), Dim.AUTO, range(1, 13)),
    "strided": (lambda x: x.as_strided((3, 3), (2, 1)) * 2, Dim.AUTO, range(4, 13)),
    "squeeze": (lambda x: x.squeeze() + 1, Dim.AUTO, [0, *range(2, 13)]),
}


@pytest.mark.parametrize("name", CASES)
def test_the_sizes_that_run(name, tmp_path):
    function, dim, expected = CASES[name]
    assert accepted_sizes(function, dim, "module", tmp_path) == list(expected)


@pytest.mark.filterwarnings("ignore::rushlight.CompileWarning")
@pytest.mark.parametrize("form", ["program", "file"])
@pytest.mark.parametrize("name", ["declared", "divisible", "branch", "float branch", "strided"])
def test_an_exported_program_keeps_its_guards(name, form, tmp_path):
    function, dim, expected = CASES[name]
    assert accepted_sizes(function, dim, form, tmp_path) == [size for size in expected if size > 1]


def test_torchs_own_guards_yield_and_the_users_do_not(tmp_path):
    def fold(x):
        return x.view(4, -1, 2) + (1 if x.shape[0] - 11 == 1 else 0)

    assert accepted_sizes(fold, Dim.AUTO, "module", tmp_path) == [0, 4, 8]


@pytest.mark.parametrize("edge", [0, 1])
def test_a_python_branch_that_export_cannot_see(edge, tmp_path):
    def special(x):
        return x.sum(0) + (5 if x.shape[0] == edge else 0)

    assert accepted_sizes(special, Dim("n"), "module", tmp_path) == list(range(edge + 1, 13))


@pytest.mark.parametrize("dim", [Dim("n"), Dim.DYNAMIC, Dim.AUTO], ids=str)
def test_an_example_of_size_one_stays_dynamic(dim, tmp_path):
    assert accepted_sizes(torch.relu, dim, "module", tmp_path, example=1) == list(range(13))


def test_an_automatic_axis_that_broadcasts_stays_one():
    shapes = ({0: Dim.AUTO}, {0: Dim.AUTO})
    model = compile_and_load(
        torch.add, (randn(2), randn(1)), backend="reference", dynamic_shapes=shapes, check=True
    )
    x, y = randn(5), randn(1)
    assert_matches(model(x.numpy(), y.numpy()), x + y)


def test_a_derived_size_of_one_broadcasts():
    def broadcast(x, y):
        first = x[::4]
        return first + y, first @ y, first.expand(5, 2, 2) * 2, first.squeeze(0)

    calls = [(randn(n, 2, 2), randn(m, 2, 2)) for n, m in ((3, 5), (4, 7))]
    check_against_eager(broadcast, *calls, backend="native", dynamic_shapes=({0: Dim.AUTO},) * 2)


UNCOMPARED = {
    "index_put": lambda x, y: x.index_put((torch.arange(x.shape[0]),), y),
    "slice_scatter": lambda x, y: x.slice_scatter(y[:, :1], 1, 0, 1),
    "select_scatter": lambda x, y: x.select_scatter(y[:, 0], 1, 0),
    "attention": lambda x, y: nn.functional.scaled_dot_product_attention(
        x[None, None], x[None, None], y[None, None]
    ),
}


@pytest.mark.parametrize("name", UNCOMPARED)
def test_sizes_that_torch_never_compared_must_agree(name):
    args, shapes = (randn(5, 2), randn(5, 2)), ({0: Dim.AUTO},) * 2
    model = check_against_eager(UNCOMPARED[name], args, backend="reference", dynamic_shapes=shapes)
    with pytest.raises(rushlight.InputError, match="args_1_0 == args_0_0"):
        model(randn(5, 2).numpy(), randn(3, 2).numpy())


def test_a_dim_of_at_most_two_ties_its_inputs():
    shapes = ({0: Dim("rows", min=1, max=2)},) * 2
    calls = [(randn(rows, 3), randn(rows, 3)) for rows in (2, 1)]
    model = check_against_eager(
        lambda x, y: (x * 2, y * 3), *calls, backend="reference", dynamic_shapes=shapes
    )
    with pytest.raises(rushlight.InputError, match="rows"):
        model(randn(2, 3).numpy(), randn(1, 3).numpy())


def test_a_relation_between_sizes_is_kept():
    shapes = ({0: Dim.AUTO}, {0: Dim.AUTO})
    model = compile_and_load(
        lambda x, y: x + torch.cat([y, y]),
        (randn(6), randn(3)),
        backend="reference",
        dynamic_shapes=shapes,
    )
    assert model(randn(2).numpy(), randn(1).numpy()).shape == (2,)
    with pytest.raises(rushlight.InputError, match="to equal 2"):
        model(randn(5).numpy(), randn(2).numpy())


@pytest.mark.parametrize("is_exported", [False, True])
def test_symbols_are_named_as_the_user_would(is_exported):
    module, args = nn.ReLU().eval(), (randn(3, 4),)
    shapes = ({0: Dim("batch", max=8), 1: Dim.AUTO},)
    if is_exported:
        captured = capture(export(module, args, dynamic_shapes=shapes))
    else:
        captured = capture(module, args, dynamic_shapes=shapes)
    (x,) = captured.module.methods[0].inputs
    symbols = [symbol for dim in x.shape for symbol in dim.symbols]
    assert [(s.name, s.high, s.hint) for s in symbols] == [("batch", 8, 3), ("input_1", None, 4)]
