"""A .ptl file compiles to a .rush file that gives what it gave, or is refused."""

import numpy as np
import pytest
import torch

import rushlight
from rushlight.cli import main
from tests.harness import LOWERED_BACKENDS, assert_matches, assert_ran_on, compile_and_load, large
from tests.ptl.calls import load_calls
from tests.ptl.files import FIXTURES, at_version, calls_path, from_source

NETWORKS = [
    *("sensor-scripted", "style-traced-optimized", "transformer-scripted-optimized"),
    *map(large, ("sensor-traced-optimized", "style-scripted", "transformer-traced")),
    "classifier-scripted-optimized.v4",
    *("recurrent-scripted", "embedding-scripted", "accumulating-traced", "dividing-scripted"),
]


@pytest.fixture(autouse=True)
def _no_stack_traces(monkeypatch):
    """Export spends a sixth of its time on them, and here they hold only our own interpreter."""
    monkeypatch.setattr(torch.fx.config, "do_not_emit_stack_traces", True)


def migrate(name, backend="native", **options):
    path = FIXTURES / f"{name}.ptl"
    calls = [call for call in load_calls(calls_path(path)) if call.method == "forward"]
    return compile_and_load(path, calls[0].args, backend=backend, check=True, **options), calls


def written(source, tmp_path, version=10):
    path = tmp_path / "model.ptl"
    path.write_bytes(at_version(from_source(f"def forward(self, x):\n    {source}\n"), version))
    return path


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.slow
def test_a_network_migrates(name):
    model, calls = migrate(name)
    for _, args, result in calls:
        assert_matches(model(*args), result)
    assert_ran_on(model, "native", len(calls))


def test_it_migrates_to_xnnpack_with_its_extra_files_and_a_dynamic_batch():
    model, calls = migrate(
        "classifier-traced", "xnnpack", dynamic_shapes=({0: torch.export.Dim("n")},)
    )
    assert_matches(model(calls[1].args[0][:1]), calls[1].result[:1])
    assert_ran_on(model, "xnnpack")
    assert "labels.txt" in model.extra_files


@pytest.mark.parametrize("backend", LOWERED_BACKENDS)
@pytest.mark.parametrize("name", ["branching-scripted", large("branching-scripted-optimized")])
def test_branches_and_loops_on_data_stay(name, backend):
    model, calls = migrate(name, backend)
    for _, args, result in calls[:5]:
        assert_matches(model(*args), result)
    assert_ran_on(model, backend, 5)
    # A size and an argument that were fixed decide the last two.
    for _, args, _ in calls[5:]:
        with pytest.raises(rushlight.InputError):
            model(*args)


def test_an_exception_on_data_stays(tmp_path):
    path = written(
        "if x.min() < 0:\n        raise ValueError('negative')\n    return x.sqrt()", tmp_path
    )
    model = compile_and_load(path, (torch.ones(2),))
    assert_matches(model([4.0, 9.0]), torch.tensor([2.0, 3.0]))
    with pytest.raises(rushlight.ExecutionError, match="negative"):
        model([4.0, -9.0])


@pytest.mark.filterwarnings("ignore:Only forward")
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("collecting-scripted", "changes a list"),
        ("writing-scripted", "writes in place"),
        ("stateful-scripted", "changes an attribute"),
        ("layouts-scripted", "shares its memory"),
    ],
)
def test_what_a_graph_cannot_hold_is_refused(name, cause):
    with pytest.raises(rushlight.CompileError, match=f"cannot be migrated.*{cause}"):
        migrate(name)


def test_a_write_through_a_tensor_that_a_branch_chose_is_refused(tmp_path):
    source = "y = x * 2\n    z = y if x.sum() > 0 else -y\n    z.add_(1)\n    return y"
    with pytest.raises(rushlight.CompileError, match="passed on"):
        compile_and_load(written(source, tmp_path), (torch.ones(2),))


def test_the_command_line_migrates_the_upgraded_bytecode_from_shapes(tmp_path):
    path, output = written("return x / 2", tmp_path, version=3), tmp_path / "model.rush"
    options = ["--shape", "4:int64", "--dynamic", "x:0=n", "-o", str(output)]
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["compile", str(path), *options])
    assert_matches(rushlight.load(output)(np.array([7, -7])), np.array([3, -3]))
