"""A cffi pointer does not keep its owner alive, and the core is handed several for the GPU."""

import os
import subprocess
import sys

import pytest
import torch

from tests.harness import compile_program

pytestmark = pytest.mark.usefixtures("validated")
# glibc then overwrites every block as it is freed.
POISONING = {"MALLOC_PERTURB_": "165", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
SCRIPT = """
import sys, rushlight
for _ in range(3):
    model = rushlight.load(sys.argv[1], strict=True)
    print(model([1.0, 2.0]), model.region_calls["vulkan"])
"""


def test_loading_and_running_use_no_freed_memory(tmp_path):
    path = tmp_path / "model.rush"
    compile_program(lambda x: x + 1, (torch.ones(2),), backend="vulkan").save(path)
    command = [sys.executable, "-c", SCRIPT, path]
    done = subprocess.run(command, env=os.environ | POISONING, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "[2. 3.] 1\n" * 3), done.stderr
