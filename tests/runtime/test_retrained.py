"""Kernels that the app brings serve any file that would have the same code, and no other."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import rushlight
from examples.c_operator.curve import register
from examples.c_operator.export import Graded, build_library
from rushlight.format.layouts import Panels
from rushlight.format.sizes import Formula
from rushlight.format.writer import to_bytes
from rushlight.runtime import custom_ops
from tests.harness import assert_matches, compile_program
from tests.needs import need_program

X = torch.randn(2, 3, 8, 8)
ANY_BATCH = ({0: torch.export.Dim("n", min=2, max=64)},)


def trained(seed, activation=nn.ReLU, **options):
    torch.manual_seed(seed)
    layers = nn.Conv2d(3, 16, 3), activation(), nn.Flatten(), nn.Linear(576, 16)
    module = nn.Sequential(*layers).eval()
    return module, compile_program(module, (X,), dynamic_shapes=ANY_BATCH, **options)


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder = tmp_path_factory.mktemp("app")
    program = trained(0)[1]
    program.save(folder / "first.rush", kernels=folder / "kernels.so")
    return program.file, folder / "kernels.so"


def test_a_retrained_model_binds_though_nobody_trusts_its_file(app):
    module, program = trained(1, version="2")
    model = rushlight.load(to_bytes(program.file), kernels=app[1], strict=True)
    assert_matches(model(X), module(X))
    assert model.region_calls == {"native": 1}


def test_an_altered_model_runs_portable(app):
    module, program = trained(0, nn.Tanh)
    with pytest.warns(rushlight.FallbackWarning, match="other code"):
        model = rushlight.load(to_bytes(program.file), kernels=app[1])
    assert_matches(model(X), module(X))
    assert model.region_calls == {"portable": 1}


def with_input(handle, **changes):
    (spec,) = handle.signature.inputs
    return replace(handle, signature=replace(handle.signature, inputs=(replace(spec, **changes),)))


def unbounded(handle):
    symbols = (replace(handle.signature.symbols[0], high=None),)
    return replace(handle, signature=replace(handle.signature, symbols=symbols))


LIES = {
    "size": lambda h: with_input(h, shape=(*h.signature.inputs[0].shape[:3], 4)),
    "formula": lambda h: with_input(
        h, shape=(Formula("//", (h.signature.symbols[0].name, 2)), 3, 8, 8)
    ),
    "dtype": lambda h: with_input(h, dtype=np.dtype("uint8")),
    "order": lambda h: with_input(h, order=(0, 2, 3, 1)),
    "bounds": unbounded,
    "blocks": lambda h: replace(h, memory=replace(h.memory, block_count=h.memory.block_count + 1)),
    "parameters": lambda h: replace(h, parameters=h.parameters[::-1]),
    "fewer parameters": lambda h: replace(h, parameters=h.parameters[:-1]),
}


def backends_of(file, kernels):
    with pytest.warns(rushlight.FallbackWarning, match="other code"):
        return rushlight.load(to_bytes(file), kernels=kernels).bound_backends


@pytest.mark.parametrize("lie", LIES)
def test_a_file_that_borrows_the_hash_must_also_give_the_kernel_its_memory(app, lie):
    file, kernels = app
    functions = (replace(f, handle=LIES[lie](f.handle)) if f.handle else f for f in file.functions)
    assert backends_of(replace(file, functions=tuple(functions)), kernels) == {"portable"}


def test_so_must_its_weights(app):
    file, kernels = app
    first = next(weight for weight in file.weights if weight.layout == Panels())
    fewer = first.to_array()[:, :1]
    smaller = replace(first, shape=fewer.shape, stored=Panels().pack(fewer))
    weights = tuple(smaller if weight is first else weight for weight in file.weights)
    assert backends_of(replace(file, weights=weights), kernels) == {"portable"}


def test_a_kernel_keeps_its_guards_though_the_file_drops_them(tmp_path):
    free = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    x, y, kernels = torch.randn(4, 3), torch.randn(2, 6), tmp_path / "kernels.so"
    program = compile_program(
        lambda x, y: x.flatten() + y.flatten(), (x, y), dynamic_shapes=(free, free)
    )
    program.save(tmp_path / "sum.rush", kernels=kernels)
    unguarded = replace(program.file, methods=(replace(program.file.methods[0], guards=()),))
    model = rushlight.load(to_bytes(unguarded), kernels=kernels, strict=True)
    assert_matches(model(x, y), x.flatten() + y.flatten())
    with pytest.raises(rushlight.ExecutionError, match="stricter rules on sizes"):
        model(torch.randn(400, 300), y)


def test_a_kernel_that_calls_an_object_binds_only_to_the_same_object(tmp_path, monkeypatch):
    need_program("cc")
    monkeypatch.setattr(custom_ops, "_c_operators", {})
    register(build_library(tmp_path))
    module, x, kernels = Graded().eval(), torch.rand(8, 3), tmp_path / "kernels.so"
    program = compile_program(module, (x,), dynamic_shapes=ANY_BATCH)
    program.save(tmp_path / "graded.rush", kernels=kernels)
    model = rushlight.load(to_bytes(program.file), kernels=kernels, strict=True)
    assert_matches(model(x), module(x))
    assert model.region_calls["native"] == 1

    functions = [
        replace(f, handle=unbounded(f.handle)) if f.handle and f.handle.backend == "custom" else f
        for f in program.file.functions
    ]
    assert "native" not in backends_of(replace(program.file, functions=tuple(functions)), kernels)
