"""A .pt2 file names the classes that hold its results, which a new process has not imported."""

import subprocess
import sys
from dataclasses import dataclass

import pytest
import torch
from torch.utils import _pytree
from transformers.modeling_outputs import BaseModelOutput

import rushlight
from tests.harness import Function, assert_matches


@dataclass
class Answer:
    value: torch.Tensor


torch.export.register_dataclass(Answer, serialized_type_name="elsewhere.Answer")


def save_returning(container, path):
    program = torch.export.export(Function(lambda x: container(x + 1)), (torch.ones(2),))
    torch.export.save(program, path)


@pytest.mark.slow
def test_the_classes_of_transformers_are_imported(tmp_path):
    save_returning(BaseModelOutput, tmp_path / "net.pt2")
    words = ["compile", "net.pt2", "--backend", "reference", "-o", "net.rush"]
    subprocess.run([sys.executable, "-m", "rushlight", *words], cwd=tmp_path, check=True)
    result = rushlight.load(tmp_path / "net.rush")(torch.zeros(2).numpy())
    assert_matches(result, {"last_hidden_state": torch.ones(2)})


def test_any_other_class_is_named(tmp_path, monkeypatch):
    save_returning(Answer, tmp_path / "net.pt2")
    monkeypatch.delitem(_pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE, "elsewhere.Answer")
    with pytest.raises(rushlight.CompileError, match=r"the class elsewhere\.Answer"):
        rushlight.compile(tmp_path / "net.pt2", backends="reference")
