"""A .pt2 file names the classes that hold its results, which a new process has not imported."""

import subprocess
import sys
from dataclasses import dataclass

import torch
from transformers.modeling_outputs import BaseModelOutput

import rushlight
from tests.harness import Function, assert_matches


@dataclass
class Answer:
    value: torch.Tensor


torch.export.register_dataclass(Answer, serialized_type_name="elsewhere.Answer")


def build_in_a_new_process(container, folder):
    program = torch.export.export(Function(lambda x: container(x + 1)), (torch.ones(2),))
    torch.export.save(program, folder / "net.pt2")
    words = ["compile", "net.pt2", "--backend", "reference", "-o", "net.rush"]
    command = [sys.executable, "-m", "rushlight", *words]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_the_classes_of_transformers_are_imported(tmp_path):
    outcome = build_in_a_new_process(BaseModelOutput, tmp_path)
    assert outcome.returncode == 0, outcome.stderr
    result = rushlight.load(tmp_path / "net.rush")(torch.zeros(2).numpy())
    assert_matches(result, {"last_hidden_state": torch.ones(2)})


def test_any_other_class_is_named(tmp_path):
    outcome = build_in_a_new_process(Answer, tmp_path)
    assert outcome.returncode != 0
    assert "the class elsewhere.Answer" in outcome.stderr
