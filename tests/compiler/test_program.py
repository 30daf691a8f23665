"""The options of `compile`, and saving what it returns."""

from dataclasses import replace

import pytest
import torch
from torch import nn

import rushlight
from tests.harness import assert_matches, assert_ran_on, compile_program


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"disable": ["layout", "typo"]}, "no pass named 'typo'.*constant-folding"),
        ({"disable": "state"}, "no pass named 'state'"),
        ({"disable": 3}, "no pass named 3"),
        ({"backends": ("tpu",)}, "no backend named 'tpu'.*native, portable, xnnpack"),
        ({"backends": ("reference", "native")}, "Put it last"),
        ({"backends": ()}, "`backends` must be"),
        ({"targets": [None]}, "`targets` must be"),
        ({"targets": ("abacus",)}, "abacus"),
        ({"quantize": "int3"}, "must be one of"),
        ({"calibration": []}, "need `quantize`"),
        ({"name": "two\nlines"}, "`name` must be"),
        ({"version": 2}, "`version` must be"),
        ({"progress": True}, "`progress` must be"),
    ],
)
def test_bad_options_are_refused_before_the_model_is_looked_at(options, message):
    with pytest.raises(rushlight.CompileError, match=message):
        rushlight.compile(object(), **options)


def test_progress_is_told_each_stage():
    stages = []
    rushlight.compile(
        nn.ReLU().eval(), (torch.ones(2),), backends="reference", progress=stages.append
    )
    assert stages[-3:] == [
        "Optimising the graph",
        "Generating code",
        "Checking against eager PyTorch",
    ]


@pytest.fixture(scope="module")
def layer():
    return nn.Linear(5, 3)


@pytest.fixture(scope="module")
def program(layer):
    return compile_program(layer, (torch.ones(2, 5),), name="tiny", version="1")


def test_the_text_shows_the_graph_and_where_it_runs(program):
    for part in ("region forward on native", "aten::linear", "float32[2, 3]", "Fastest on"):
        assert part in str(program)


class TestSeparateKernels:
    def test_the_model_runs_once_its_library_is_registered(self, layer, tmp_path):
        x = torch.randn(2, 5)
        program = compile_program(layer, (x,), name="registered")
        program.save(tmp_path / "m.rush", kernels=tmp_path / "m.so")
        assert b"\x7fELF" not in (tmp_path / "m.rush").read_bytes()
        model = rushlight.load(tmp_path / "m.rush", kernels=tmp_path / "m.so", strict=True)
        assert_matches(model(x.numpy()), layer(x))
        assert_ran_on(model, "native")

    def test_a_missing_id_is_named(self, program, tmp_path):
        program.save(tmp_path / "m.rush", kernels=tmp_path / "m.so")
        with pytest.raises(rushlight.BackendError, match="tiny@1/forward#"):
            rushlight.load(tmp_path / "m.rush", strict=True)

    def test_a_library_of_a_version_with_other_code_is_named(self, program, layer, tmp_path):
        newer = compile_program(layer, (torch.ones(3, 5),), name="tiny", version="2")
        newer.save(tmp_path / "new.rush", kernels=tmp_path / "new.so")
        program.save(tmp_path / "old.rush", kernels=tmp_path / "old.so")
        with pytest.raises(rushlight.BackendError) as caught:
            rushlight.load(tmp_path / "old.rush", kernels=tmp_path / "new.so", strict=True)
        assert "tiny@1/forward#" in str(caught.value)
        assert "tiny@2/forward#" in str(caught.value)

    @pytest.mark.parametrize(
        ("path", "kernels"),
        [("kept", "nowhere/m.so"), ("nowhere/m.rush", "kept"), ("kept", "."), ("kept", "kept")],
    )
    def test_neither_file_is_touched_if_one_cannot_be_written(
        self, program, tmp_path, path, kernels
    ):
        (tmp_path / "kept").write_text("as it was")
        with pytest.raises(rushlight.FileError):
            program.save(tmp_path / path, kernels=tmp_path / kernels)
        assert [file.read_text() for file in tmp_path.iterdir()] == ["as it was"]

    @pytest.mark.parametrize(("count", "message"), [(0, "no machine code"), (2, "one platform")])
    def test_there_must_be_exactly_one_library(self, program, tmp_path, count, message):
        file = replace(program.file, libraries=program.file.libraries * count)
        with pytest.raises(rushlight.FileError, match=message):
            rushlight.Program(file, "", []).save(tmp_path / "m.rush", kernels=tmp_path / "m.so")
        assert not list(tmp_path.iterdir())
