"""Files from PyTorch 1.13 give what they gave there, and other files are refused."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import rushlight
from rushlight.runtime import xnnpack
from tests.harness import assert_matches
from tests.needs import need_backend
from tests.ptl.calls import load_calls
from tests.ptl.files import FIXTURES, at_version, calls_path, from_source, with_record

CLASSIFIER = FIXTURES / "classifier-scripted-optimized.ptl"


def replay(model, path):
    calls = load_calls(calls_path(path))
    assert calls
    for method, args, result in calls:
        assert_matches(model.run(method, *args), result)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.ptl")), ids=lambda path: path.stem)
def test_a_fixture_matches_the_pytorch_that_wrote_it(path):
    need_backend("xnnpack")
    model = rushlight.load(path, strict=True, threads=1)
    replay(model, path)
    model.reset()
    replay(model, path)


def test_it_needs_no_torch():
    need_backend("xnnpack")
    script = (
        "import sys, numpy, rushlight\n"
        "model = rushlight.load(sys.argv[1], strict=True)\n"
        "assert model(numpy.ones((1, 3, 12, 12), 'float32')).shape == (1, 5)\n"
        "assert model.bound_backends == {'xnnpack'} and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, CLASSIFIER], check=True)


def test_contexts_run_in_numpy_where_there_is_no_library(monkeypatch):
    monkeypatch.setenv(xnnpack.VARIABLE, "libm.so.6")
    with pytest.warns(rushlight.FallbackWarning, match="xnnpack"):
        replay(rushlight.load(CLASSIFIER), CLASSIFIER)


def test_extra_files_methods_and_defaults():
    classifier = rushlight.load((FIXTURES / "classifier-traced.ptl").read_bytes())
    assert classifier.extra_files["labels.txt"].split()[:2] == [b"ant", b"bee"]
    model = rushlight.load(FIXTURES / "typed-scripted.ptl")
    assert sorted(model.methods) == ["combine", "forward", "label", "summarize"]
    assert list(model([1.0, 2.0, 3.0], mode="mean")) == ["y", "mean"]
    assert model.run("summarize", [np.ones(2), np.zeros(2)]).count == 2
    for args, kwargs, problem in [
        ((), {}, "'x' is missing"),
        (("text",), {}, "x is a str"),
        (([1.0],), {"scale": "big"}, "scale is a str"),
        ((), {"y": 1}, "'y', which is unknown"),
    ]:
        with pytest.raises(rushlight.InputError, match=problem):
            model(*args, **kwargs)


def test_state_survives_a_failure_and_clones_have_their_own():
    model, ones = rushlight.load(FIXTURES / "stateful-scripted.ptl"), np.ones(3, np.float32)
    model(ones)
    twin = model.clone()
    with pytest.raises(rushlight.ExecutionError, match="out of range"):
        model.run("add_then_index", ones, 3)
    assert model.run("add_then_index", ones, 0) == twin.run("add_then_index", ones, 0) == 2
    model.run("scale_in_place", ones)
    assert ones.tolist() == [1, 2, 2]


def test_a_wrong_number_of_channels_is_named():
    with pytest.raises(rushlight.ExecutionError, match=r"3 channels.*\(1, 4, 12, 12\)"):
        rushlight.load(FIXTURES / "classifier-traced.ptl")(np.ones((1, 4, 12, 12), np.float32))


def test_missing_operators_are_listed_together():
    data = from_source("def forward(self, x):\n    return torch.i0(x) + torch.digamma(x)\n")
    with pytest.raises(rushlight.FileError, match="aten::digamma, aten::i0"):
        rushlight.load(data)


def test_a_pickle_can_name_nothing_outside_the_list(tmp_path):
    class Unlisted:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    data = with_record(CLASSIFIER.read_bytes(), "data.pkl", pickle.dumps(Unlisted(), 2))
    with pytest.raises(rushlight.FileError, match=r"io\.open"):
        rushlight.load(data)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((FIXTURES / "full.pt").read_bytes(), "full TorchScript.*_save_for_lite_interpreter"),
        (b"\x28\0\0\0PTMF" + bytes(100), "FlatBuffers.*_save_for_lite_interpreter"),
        (CLASSIFIER.read_bytes()[:-40], "damaged"),
        (at_version(CLASSIFIER.read_bytes(), 11), "version 11.*version 10.*Upgrade"),
    ],
    ids=["torchscript", "flatbuffers", "truncated", "newer"],
)
def test_other_files_are_recognised(data, message):
    with pytest.raises(rushlight.FileError, match=message):
        rushlight.load(data)
