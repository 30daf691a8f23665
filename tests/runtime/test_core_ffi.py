import subprocess
import sys
from pathlib import Path

import torch
from torch import nn

from rushlight.runtime.generated import core_ffi
from tests.harness import compile_program
from tests.needs import ROOT


def test_the_tables_are_those_of_the_headers(tmp_path):
    fresh = tmp_path / "core_ffi.py"
    subprocess.run([sys.executable, ROOT / "scripts/generate-core-ffi.py", fresh], check=True)
    assert fresh.read_text() == Path(core_ffi.__file__).read_text(), "Run `make abi`."


def test_native_kernels_run_without_a_parser_of_c(tmp_path):
    program = compile_program(nn.ReLU(), (torch.randn(2),), backend="native")
    program.save(tmp_path / "m.rush")
    script = """
import sys
sys.modules["pycparser"] = None
import rushlight
assert rushlight.load(sys.argv[1])([-1, 2]).tolist() == [0, 2]
assert "rushlight.runtime.engines.interpreted" not in sys.modules
assert "rushlight.reference.ops" not in sys.modules
import rushlight.reference.ops  # which shows that it still has that name
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "m.rush"], check=True)
