"""Operators that the application writes in C, through the example's tone curve."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import rushlight
from examples.c_operator import export
from examples.c_operator.curve import register
from rushlight.format.writer import to_bytes
from rushlight.runtime import custom_ops
from rushlight.runtime.binding import externals
from rushlight.runtime.engines.core import CoreEngine
from rushlight.runtime.profiling import profiling
from tests.harness import (
    BACKENDS,
    LOWERED_BACKENDS,
    assert_matches,
    compile_and_load,
    compile_program,
    save_and_load,
)
from tests.manual import code_of
from tests.needs import ROOT

KNOTS = torch.tensor([0.0, 0.7, 0.8, 1.0])


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return export.build_library(tmp_path_factory.mktemp("curve"))


@pytest.fixture(autouse=True)
def registry(monkeypatch):
    monkeypatch.setattr(custom_ops, "_c_operators", {})
    monkeypatch.setattr(custom_ops, "_registered", {})


@pytest.fixture
def events(library):
    """Registers the operator, and records when its state is packed and freed."""
    seen = []

    @rushlight.register_op("example::curve")
    class Watched(register(library)):
        def set_state(self, state):
            seen.append("packed")
            super().set_state(state)

        def close(self):
            seen.append("freed")
            super().close()

    return seen


def graded(x):
    return export.curve(x.sigmoid().t(), KNOTS, 0.0, 1.0) + 1


def test_state_survives_save_and_load_in_a_new_process(tmp_path):
    module, x = export.Graded().eval(), torch.rand(5, 3)
    export.export(tmp_path, module)
    np.save(tmp_path / "x.npy", x.numpy())
    script = (
        "import sys, pathlib, numpy, rushlight\n"
        "from examples.c_operator.curve import register\n"
        "folder = pathlib.Path(sys.argv[1])\n"
        "register(folder / 'libcurve.so')\n"
        "model = rushlight.load(folder / 'graded.rush', strict=True)\n"
        "numpy.save(folder / 'y.npy', model(numpy.load(folder / 'x.npy')))\n"
        "assert model.region_calls == {'native': 1, 'custom in native': 1}\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True, cwd=ROOT)
    assert_matches(np.load(tmp_path / "y.npy"), module(x))


def test_the_examples_page_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    export.export(Path("build/curve"), module := export.Graded().eval())
    custom_ops._c_operators.clear()
    exec(code_of("examples/c_operator/README.md"), {})
    printed = np.array(capsys.readouterr().out.strip("[]\n").split(), np.float32)
    assert_matches(printed, module(torch.tensor([0.2, 0.5, 0.9])))


def test_a_profile_shows_it_and_leaves_the_model_in_the_core(events):
    x = torch.randn(4, 6)
    program = compile_program(graded, (x,), backend="portable")
    with profiling() as timings:
        model = save_and_load(program)
    assert_matches(model.clone()(x.numpy()), graded(x))
    assert isinstance(model._engine, CoreEngine)
    assert any("curve" in timing.label and timing.nbytes >= 2 * x.nbytes for timing in timings)


def test_it_is_packed_once_and_the_kernel_calls_it_with_no_python_between(events):
    x = torch.randn(4, 6)
    model = compile_and_load(graded, (x,))
    twin, frames = model.clone(), []
    sys.setprofile(lambda frame, event, _: frames.append(frame.f_code.co_name))
    results = [each(x.numpy()) for each in (model, twin, model)]
    sys.setprofile(None)
    assert_matches(results, [graded(x)] * 3)
    assert externals._run_interpreted.__name__ not in frames
    model.close()
    assert events == ["packed"]
    twin.close()
    assert events == ["packed", "freed"]


def test_bytecode_calls_it_too(events):
    x = torch.randn(4, 6)
    model = compile_and_load(graded, (x,), backend="reference")
    assert_matches(model(x), graded(x))
    assert model.region_calls["custom"] == 1


@pytest.mark.parametrize("backend", LOWERED_BACKENDS)
def test_inside_a_loop_on_sizes_that_depend_on_data_and_on_constants(backend, events):
    def function(x):
        rows = torch._higher_order_ops.map(lambda row, k: export.curve(row, k, -3.0, 3.0), x, KNOTS)
        chosen = export.curve(x[x > 0], KNOTS, 0.0, 3.0)
        return rows, chosen, export.curve(KNOTS, KNOTS, 0.0, 1.0) * x[0, 0]

    x = torch.randn(4, 6)
    model = compile_and_load(function, (x,), backend=backend)
    assert_matches(model(x), function(x))
    assert (model.region_calls[backend], model.region_calls["reference"]) == (1, 0)


@pytest.mark.parametrize("backend", BACKENDS)
def test_its_error_code_becomes_an_exception(backend, events):
    x = torch.randn(4, 6, dtype=torch.float64)
    with pytest.raises(rushlight.ExecutionError, match=r"example::curve.* failed with code 1"):
        compile_and_load(graded, (x,), backend=backend)(x)


def test_unregistered_it_alone_falls_back_to_a_numpy_function(events):
    x = torch.randn(4, 6)
    program = compile_program(graded, (x,))
    custom_ops._c_operators.clear()
    with pytest.warns(rushlight.FallbackWarning, match="example::curve.*register_op"):
        model = save_and_load(program, strict=False)
    with pytest.raises(rushlight.ExecutionError, match="not registered: example::curve"):
        model(x)
    rushlight.register_op("example::curve", lambda *_: 1 / 0)
    with pytest.raises(rushlight.ExecutionError, match="ZeroDivisionError"):
        model(x)

    @rushlight.register_op("example::curve")
    def curve(x, knots, low, high):
        return np.interp(x, np.linspace(low, high, len(knots)), knots).astype(x.dtype)

    model.region_calls.clear()
    assert_matches(model(x), graded(x))
    assert model.region_calls == {"native": 1, "reference": 1}


def test_a_file_cannot_make_it_leave_its_buffers(events):
    file = compile_program(graded, (x := torch.randn(4, 6),), backend="reference").file
    ((index, call),) = ((i, f) for i, f in enumerate(file.functions) if f.handle)

    def forged(**changes):
        handle = replace(call.handle, signature=replace(call.handle.signature, **changes))
        functions = [*file.functions[:index], replace(call, handle=handle)]
        return replace(file, functions=(*functions, *file.functions[index + 1 :]))

    smaller = replace(call.handle.signature.outputs[0], shape=(1,))
    with pytest.raises(rushlight.ExecutionError, match="failed with code 2"):
        rushlight.load(to_bytes(forged(outputs=(smaller,))))(x)
    custom_ops.find_c_operator("example::curve").outputs = 2
    with pytest.raises(rushlight.BackendError, match=r"2 output.*gives it 1 and 1"):
        rushlight.load(to_bytes(file))


def test_state_must_be_constant(events):
    with pytest.raises(rushlight.CompileError, match="after the first 1 must be constants"):
        compile_program(lambda x: export.curve(x, x[0], 0.0, 1.0), (torch.rand(4, 6),))


def test_a_failure_to_pack_is_named(library):
    @rushlight.register_op("example::curve")
    class Broken(register(library)):
        def set_state(self, state):
            raise OSError("no such device")

    with pytest.raises(rushlight.BackendError, match=r"example::curve.*no such device"):
        compile_and_load(graded, (torch.rand(4, 6),))
