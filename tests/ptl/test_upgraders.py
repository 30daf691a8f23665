"""Old operators keep their meanings, by one mechanism for .ptl and .rush files."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import rushlight
from rushlight.cli import main
from rushlight.format.assembler import assemble
from rushlight.format.opcodes import Opcode
from rushlight.format.program import ProgramFile
from rushlight.format.upgraders import all_upgraders
from rushlight.mobile.interpreter import ScriptInterpreter
from rushlight.reference.interpreter import Calls
from rushlight.runtime.loader import instantiate
from tests.harness import assert_matches, compile_and_load, to_numpy
from tests.ptl.files import at_version, from_source

THREE_DIVISIONS = "def forward(self, a, b):\n    return a / b, torch.div(a, b + 0), a.div(b * 1)\n"
WHOLE, REAL, TWOS = torch.tensor([7, -7]), torch.tensor([7.0, -7.0]), torch.tensor([2, 2])
PAIRS = [(WHOLE, TWOS), (REAL, TWOS), (WHOLE, TWOS.float())]
NUMBERS = [(WHOLE, 2), (REAL, 2), (WHOLE, 2.0)]
NOWHERE = (None, None, None)
SAMPLES = {
    "div.Tensor": PAIRS,
    "div.Scalar": NUMBERS,
    "div_.Tensor": PAIRS[:2],
    "div_.Scalar": NUMBERS[:2],
    "div.out": [(*PAIRS[0], WHOLE), (*PAIRS[1], REAL)],
    "div.Tensor_mode": [(*pair, mode) for pair in PAIRS for mode in (None, "floor")],
    "div.Scalar_mode": [(*pair, mode) for pair in NUMBERS for mode in (None, "trunc")],
    "div_.Tensor_mode": [(*PAIRS[0], "floor"), (*PAIRS[1], None)],
    "div_.Scalar_mode": [(*NUMBERS[0], "floor"), (*NUMBERS[1], None)],
    "div.out_mode": [(*PAIRS[0], "floor", WHOLE), (*PAIRS[1], None, REAL)],
    "full": [([2], fill, dtype, *NOWHERE) for fill in (3, 2.5) for dtype in (None, 4)],
    "full.out": [([2], 3, WHOLE), ([2], 3, REAL)],
    "linspace": [(0, 1.5, steps, None, *NOWHERE) for steps in (None, 3)],
    "linspace.out": [(0, 1.5, None, torch.zeros(100)), (0, 1.5, 2, REAL)],
    "logspace": [(0, 1.5, steps, 2.0, None, *NOWHERE) for steps in (None, 3)],
    "logspace.out": [(0, 1.5, None, 2.0, torch.zeros(100)), (0, 1.5, 2, 10.0, REAL)],
    "gelu": [(REAL / 9,)],
    "gelu.out": [(REAL / 9, REAL)],
}
OF_ATEN = [upgrader for upgrader in all_upgraders() if upgrader.counter == "aten"]


def test_the_upgraders_are_those_of_pytorch():
    theirs = {
        name: entries[0].bumped_at_version
        for name, entries in torch._C._get_operator_version_map().items()
    }
    assert {u.operator: u.versions.stop for u in OF_ATEN} == theirs


@pytest.mark.parametrize("upgrader", OF_ATEN, ids=lambda upgrader: upgrader.operator)
def test_an_upgrader_agrees_with_pytorchs_own(upgrader):
    (entry,) = torch._C._get_operator_version_map()[upgrader.operator]
    graph = torch._C._generate_upgraders_graph()[entry.upgrader_name]
    theirs = torch._C._create_function_from_graph("upgrader", graph)
    program = ProgramFile("upgrader", "1", (), (assemble(upgrader.source),))
    for sample in SAMPLES[upgrader.operator.removeprefix("aten::")]:
        tensors = [x.clone() if torch.is_tensor(x) else x for x in sample]
        arrays = to_numpy(tensors)
        (result,) = ScriptInterpreter(program, [0]).call(0, list(arrays), Calls())
        assert_matches([result, *arrays], [theirs(*tensors), *tensors], 1e-6)


@pytest.mark.parametrize(
    ("version", "dtype", "quotient"),
    [(3, "int64", "3"), (3, "float32", "3.5"), (4, "int64", "3.5"), (4, "float32", "3.5")],
)
def test_the_trace_of_three_divisions(version, dtype, quotient, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.ptl").write_bytes(at_version(from_source(THREE_DIVISIONS), version))
    np.savez("inputs.npz", a=np.array([7], dtype), b=np.array([2], dtype))
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["run", "old.ptl", "inputs.npz", "--trace"])
    trace = capsys.readouterr().out
    assert trace.count(f"[{quotient}]") == 3
    assert trace.count("CALL div_Tensor_0_3") == trace.count("CALL") == (3 if version == 3 else 0)
    nested = [line.split()[-1] for line in trace.splitlines() if line.startswith(" " * 7)]
    assert ("aten::is_floating_point" in nested) == (version == 3)
    assert ("aten::div.Tensor_mode" in nested) == (quotient == "3")


def test_bytecode_is_listed_before_and_after_upgrading(tmp_path, capsys):
    (tmp_path / "old.ptl").write_bytes(at_version(from_source(THREE_DIVISIONS), 3))
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["inspect", str(tmp_path / "old.ptl"), "--bytecode"])
    before, after = capsys.readouterr().out.split("Upgraded")
    assert (before.count("OP aten::div.Tensor"), before.count("CALL")) == (3, 0)
    assert after.count("CALL div_Tensor_0_3") == 3
    assert rushlight.inspect(tmp_path / "old.ptl")["upgraders"] == ["div_Tensor_0_3"]


def test_a_rush_file_is_upgraded_by_the_same_mechanism():
    current = compile_and_load(lambda a, b: a / b, (REAL, TWOS), backend="reference").program
    old = instantiate(replace(current, aten_operator_version=3))

    def calls(program):
        return [i for f in program.functions for i in f.instructions if i.opcode == Opcode.CALL]

    assert (len(calls(current)), len(calls(old.program))) == (0, 1)
    assert_matches(old(REAL, TWOS), REAL / TWOS)
