"""`inspect --bytecode` shows steps so that they can be read beside docs/steps.md."""

import re

import torch

from rushlight.cli import app
from tests.harness import compile_program


def test_a_step_is_listed_with_its_routine_its_whole_lists_and_its_names(tmp_path, capsys):
    layer = torch.nn.Sequential(torch.nn.Conv1d(16, 16, 3, stride=2, padding=1), torch.nn.Tanh())
    compile_program(layer, (torch.randn(1, 16, 9),), backend="portable").save(tmp_path / "a.rush")
    app(["inspect", str(tmp_path / "a.rush"), "--bytecode"], standalone_mode=False)
    listing = capsys.readouterr().out
    assert re.search(r"%\d+: float32 = sum\n.* = tanh %\d+\n.* = store buffer=", listing, re.S)
    assert re.search(r"LOADC \((\d+, ){7}5, 9, 16, 3, 2, 1, 1\)", listing)
    assert "OP rushlight::product(routine, buffers, sizes, left, right, " in listing
