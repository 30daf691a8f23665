"""The core upgrades a file by the same rule as Python, and an upgrader restores the old answer."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import rushlight
from rushlight.format import upgraders
from rushlight.format.dtypes import CODE_OF_DTYPE
from rushlight.format.opcodes import Opcode
from rushlight.format.writer import to_bytes
from rushlight.runtime.library import ffi, text_of
from rushlight.sdk.runtime import upgraders_source
from tests.compatibility.history import UPGRADERS, calling, old_sum
from tests.core.building import shipped_core, zig
from tests.core.opening import opened
from tests.harness import assert_matches, compile_program


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    """With the invented upgraders as well as the real ones."""
    objects = shipped_core() | {"upgraders.c": zig().compile(upgraders_source(UPGRADERS))}
    path = tmp_path_factory.mktemp("core") / "core.so"
    path.write_bytes(zig().link_shared([*objects.values()], path.name))
    return ffi.dlopen(str(path))


@pytest.fixture(autouse=True)
def same_upgraders_in_python(monkeypatch):
    monkeypatch.setattr(upgraders, "all_upgraders", lambda: UPGRADERS)


def callees_in(core, file):
    """Of every CALL, once both have upgraded the file, and have agreed on each instruction."""
    functions, names = upgraders.upgrade(file).functions, []
    with opened(to_bytes(file), core) as in_core:
        for number, function in enumerate(functions):
            for position, (opcode, x, _) in enumerate(function.instructions):
                name = functions[x].name if opcode == Opcode.CALL else None
                callee = core.rl_callee_at(in_core, number, position)
                assert (text_of(callee) if callee else None) == name
                names += [name] if name else []
    return names


def run_in(core, file, result, *inputs):
    """Fills in the array `result`."""
    data, model = to_bytes(file), ffi.new("rushlight_model **")
    shapes = [ffi.new("int64_t[]", x.shape) for x in inputs]
    tensors = [
        (ffi.from_buffer(x), shape, x.ndim, CODE_OF_DTYPE[x.dtype])
        for x, shape in zip(inputs, shapes, strict=True)
    ]
    outputs = ffi.new("rushlight_tensor[]", [[ffi.from_buffer(result)]])
    assert not core.rushlight_create_from_memory(data, len(data), ffi.NULL, model)
    room = [result.nbytes]
    status = core.rushlight_run_into(model[0], ffi.NULL, tensors, len(inputs), outputs, room, 1)
    core.rushlight_destroy(model[0])
    assert not status
    return result


def test_an_old_step_becomes_a_call_that_restores_its_answer(core):
    x = torch.randn(3, 12, dtype=torch.complex64)
    new = compile_program(torch.fft.fft, (x,), backend="portable").file
    old, result = replace(new, own_operator_version=0), np.empty((3, 12), np.complex64)
    assert (callees_in(core, new), callees_in(core, old)) == ([], ["fourier_0"])
    assert_matches(run_in(core, new, result, x.numpy()), torch.fft.fft(x))
    assert_matches(run_in(core, old, result, x.numpy()), torch.fft.ifft(x, norm="forward"))


@pytest.mark.parametrize(
    ("file", "callees", "answer"),
    [
        (old_sum(10, 1), [], 17 + 5),
        (old_sum(3, 1), [], 17 + 5),
        (old_sum(2, 1), ["add_0_2", "mul_0_5"], 17 // 5 + 100),
        (old_sum(0, 1, (17, 5, 20)), ["add_0_2", "mul_0_5"], 17 // 5 + 20),
        (old_sum(10, 0), ["own_add_0"], 17 % 5),
        (old_sum(3, 0), ["own_add_0"], 17 % 5),
        (old_sum(2, 0), ["add_0_2", "mul_0_5"], 17 // 5 + 100),
    ],
    ids=[
        "current",
        "just after the change",
        "a chain",
        "another count of arguments",
        "our own counter",
        "both counters old and one upgrader",
        "aten's comes first",
    ],
)
def test_versions_choose_the_upgraders(core, file, callees, answer):
    assert callees_in(core, file) == callees
    assert run_in(core, file, np.empty((), np.int64)) == answer


@pytest.mark.parametrize(
    "misfit",
    [
        old_sum(2, 1, (1,)),
        old_sum(2, 1, (1,) * 4),
        old_sum(10, 0, (1,) * 3),
        old_sum(2, 1, results=2),
    ],
    ids=["too few", "too many", "what only the other counter's took", "two results"],
)
def test_a_use_that_the_old_operator_did_not_take_is_refused_in_the_same_words(core, misfit):
    with pytest.raises(rushlight.FileError, match="did not take at the version") as in_python:
        upgraders.upgrade(misfit)
    with pytest.raises(rushlight.FileError) as in_core, opened(to_bytes(misfit), core):
        pass
    assert str(in_core.value) == str(in_python.value)


@pytest.mark.parametrize("upgrader", upgraders.all_upgraders(), ids=lambda x: x.operator)
def test_each_real_upgrader_is_called_just_within_its_versions(core, upgrader):
    source, versions = upgrader.source, upgrader.versions
    for count in source.argument_counts:
        for version in (versions[0], versions[-1], versions.stop):
            age = {f"{'aten' if upgrader.counter == 'aten' else 'own'}_operator_version": version}
            file = calling(upgrader.operator, (0,) * count, source.result_count, **age)
            assert callees_in(core, file)[:1] == [source.name] * (version in versions)
