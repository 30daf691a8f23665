import warnings

import numpy as np
import pytest
import torch
from torch.export import Dim

import rushlight
from rushlight.runtime import custom_ops
from tests.harness import BACKENDS, Function, assert_matches, compile_and_load, compile_program


@torch.library.custom_op("programs::bounds", mutates_args=())
def bounds(x: torch.Tensor, margin: float = 0.5, *, axis: int = 1) -> list[torch.Tensor]:
    return [x.amin(axis) - margin, x.amax(axis) + margin]


@bounds.register_fake
def _(x, margin=0.5, *, axis=1):
    return [x.sum(axis), x.sum(axis)]


@torch.library.custom_op("programs::positives", mutates_args=())
def positives(x: torch.Tensor) -> torch.Tensor:
    return x[x > 0]


@positives.register_fake
def _(x):
    return x.new_empty(torch.library.get_ctx().new_dynamic_size())


@torch.library.custom_op("programs::increment", mutates_args=("x",))
def increment(x: torch.Tensor) -> None:
    x.add_(1)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_application_supplies_the_operator(backend, monkeypatch):
    monkeypatch.setattr(custom_ops, "_registered", {})

    def spread(x):
        low, high = bounds(x * 2)
        return high - low

    shapes = ({0: Dim("rows")},)
    model = compile_and_load(
        spread, (torch.randn(3, 4),), backend=backend, dynamic_shapes=shapes, check=True
    )
    rushlight.register_op(bounds, lambda x, m, axis: (x.min(axis) - m, x.max(axis) + m))
    x = torch.randn(5, 4)
    assert_matches(model(x.numpy()), spread(x))
    assert backend == "reference" or model.region_calls[backend] == 2


@pytest.mark.parametrize("backend", BACKENDS)
def test_its_size_may_depend_on_data(backend):
    model = compile_and_load(
        lambda x: positives(x) * 2, (torch.randn(4),), backend=backend, check=True
    )
    x = np.array([1, -2, 3, -4], np.float32)
    with pytest.raises(rushlight.ExecutionError, match="programs::positives"):
        model(x)
    with custom_ops.temporary_ops({"programs::positives": lambda x: x[x > 0]}):
        assert model(x).tolist() == [2, 6]
    assert backend == "reference" or model.region_calls[backend] == 1


@pytest.mark.parametrize("backend", BACKENDS)
def test_one_that_mutates_returns_the_new_value(backend):
    def mutate(x):
        y = x * 2
        increment(y[1:])
        increment(x)
        return y

    model = compile_and_load(mutate, (torch.randn(3),), backend=backend, check=True)
    x = np.ones(3, np.float32)
    with custom_ops.temporary_ops({"programs::increment": lambda x: x + 1}):
        assert model(x).tolist() == [2, 3, 3]
    assert x.tolist() == [2, 2, 2]
    assert set(+model.region_calls) == {"reference", backend}


def test_what_is_unsupported_beside_it_is_still_listed():
    def narrow(x):
        return bounds(x.to(torch.float8_e5m2).float())

    with pytest.raises(rushlight.UnsupportedOperatorError) as caught:
        compile_program(narrow, (torch.randn(3, 2),), backend="reference")
    for words in ("float8_e5m2", "test_custom_operators.py:"):
        assert words in str(caught.value)


def test_compile_says_what_the_device_must_register():
    with pytest.warns(rushlight.CompileWarning, match=r"register_op\('programs::positives'"):
        compile_program(lambda x: positives(x), (torch.randn(4),), backend="reference")
    supplied = {"programs::positives": lambda x: x[x > 0]}
    with custom_ops.temporary_ops(supplied), warnings.catch_warnings():
        warnings.simplefilter("error", rushlight.CompileWarning)
        compile_program(lambda x: positives(x), (torch.randn(4),), backend="reference")


def test_a_missing_operator_of_pytorchs_own_is_refused_unless_registered():
    with torch.library._scoped_library("torchaudio", "FRAGMENT") as library:
        library.define("louder(Tensor x) -> Tensor")
        library.impl("louder", lambda x: x * 2, "CompositeExplicitAutograd")
        louder, x = torch.ops.torchaudio.louder, torch.randn(4)
        with pytest.raises(rushlight.UnsupportedOperatorError, match="torchaudio::louder"):
            compile_program(louder, (x,), backend="reference")
        with custom_ops.temporary_ops({"torchaudio::louder": lambda x: x * 2}):
            assert_matches(compile_and_load(louder, (x,), backend="reference")(x), x * 2)


def test_one_that_is_made_of_others_needs_nothing_whenever_it_was_defined(tmp_path):
    compile_program(torch.neg, (x := torch.randn(4),), backend="reference")
    with torch.library._scoped_library("late", "DEF") as library:
        library.define("twice(Tensor x) -> Tensor")
        library.impl("twice", lambda x: x * 2, "CompositeImplicitAutograd")
        program = torch.export.export(Function(torch.ops.late.twice), (x,))
        assert_matches(compile_and_load(program, backend="reference")(x), x * 2)
        torch.export.save(program, tmp_path / "late.pt2")
    with pytest.raises(rushlight.CompileError, match=r"late::twice.*Import the package"):
        compile_program(tmp_path / "late.pt2", backend="reference")
