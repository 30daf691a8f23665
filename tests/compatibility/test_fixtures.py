"""Files that earlier releases saved run as they did, each on its own backend."""

import json
from dataclasses import replace

import pytest

import rushlight
from rushlight.compiler.self_check.halves import computes_in_halves
from rushlight.format.reader import read_program
from rushlight.runtime.custom_ops import temporary_ops
from rushlight.runtime.engines.core import CoreEngine
from rushlight.runtime.loader import instantiate
from tests.compatibility.repertoire import CUSTOM_OPERATORS, unused_by
from tests.compatibility.write import FIXTURES, VARIANTS
from tests.compatibility.write_chat import CHATS
from tests.harness import assert_matches
from tests.needs import need_backend
from tests.ptl.calls import load_calls

FILES = sorted(FIXTURES.glob("*/*.rush"))
WITH_STEPS = [x for x in FILES if x.parent.name != "format-1" and x.stem != "reference"]


@pytest.fixture(autouse=True)
def custom_operators():
    with temporary_ops(CUSTOM_OPERATORS):
        yield


def run(model, method, args):
    if model.requires_transfers:
        return model.run(method, *map(rushlight.DeviceArray, args)).numpy()
    return model.run(method, *args)


def tolerance_of(path):
    return 4e-3 if path.stem == "projections-fp16" and computes_in_halves("portable") else 1e-4


def name_of(path):
    return f"{path.parent.name}-{path.stem}"


@pytest.mark.parametrize("path", FILES, ids=name_of)
def test_a_saved_file_runs_without_falling_back(path):
    placement = rushlight.inspect(path)["methods"]["forward"]["placement"]
    need_backend("+".join(placement))
    model = rushlight.load(path, allow_native=True, strict=True)
    # XNNPACK rounds its bytes in its own way.
    tolerance = 2e-2 if path.stem == "xnnpack-int8-static" else tolerance_of(path)
    for method, args, result in load_calls(path.with_suffix(".npz")):
        assert_matches(run(model, method, args), result, tolerance)
    working = {backend for backend, share in placement.items() if share["flops"]}
    assert {name.split()[0] for name in +model.region_calls} >= working != set()


def on_steps(function):
    handle = function.handle
    return replace(function, handle=handle and replace(handle, backend="portable"))


@pytest.mark.parametrize("path", WITH_STEPS, ids=name_of)
def test_its_steps_give_the_same_answers(path):
    """Those of every region, even one that XNNPACK could run here."""
    file = read_program(path)
    file = replace(file, functions=tuple(map(on_steps, file.functions)))
    model = instantiate(file, allow_native=False, strict=True)
    for method, args, result in load_calls(path.with_suffix(".npz")):
        assert_matches(run(model, method, args), result, tolerance_of(path))
    in_python = {"reference"} if path.stem == "joined" else set()  # its custom operator
    assert set(+model.region_calls) == {"portable", *in_python}
    assert isinstance(model._engine, CoreEngine)


@pytest.mark.parametrize("folder", sorted(CHATS.iterdir()), ids=lambda folder: folder.name)
def test_a_saved_chat_model_gives_the_same_replies(folder):
    model = rushlight.load(folder / "chat.rush", strict=True)
    for question, tokens in json.loads((folder / "tokens.json").read_text()).items():
        reply = rushlight.generate(model, question, max_tokens=12)
        assert reply.text
        assert reply.prompt_tokens + reply.tokens == tokens
    schema = {"enum": ["yes", "no"]}
    assert json.loads(rushlight.generate(model, "Well?", schema=schema).text) in schema["enum"]
    assert set(+model.region_calls) == {"portable"}


def test_every_backend_step_operator_and_opcode_has_one():
    assert {path.stem for path in FILES} >= set(VARIANTS)
    assert unused_by(WITH_STEPS) == []
