"""A call fits on a thread of 256 kB. An overflow would kill the process, so each has its own."""

import subprocess
import sys

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from tests.harness import assert_matches, compile_program

CALL_ON_A_SMALL_STACK = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import rushlight

folder, inputs = sys.argv[1], list(np.load(sys.argv[1] + "/inputs.npz").values())
threading.stack_size(256 << 10)
with ThreadPoolExecutor(1) as small:
    for tier, threads in (("native", 1), ("native", 3), ("portable", 1)):
        options = {"allow_native": tier == "native", "threads": threads, "strict": True}
        model = rushlight.load(folder + "/model.rush", **options)
        np.savez(f"{folder}/{tier}-{threads}.npz", *small.submit(model, *inputs).result())
        assert +model.region_calls == {tier: 1}
"""


class Hungry(nn.Module):
    """Has the schedules whose tasks need most memory, at sizes where they do."""

    def __init__(self):
        super().__init__()
        self.winograd = nn.Conv2d(64, 64, 3, padding=1)
        self.band = nn.Sequential(
            nn.Conv2d(64, 512, 1),
            nn.Conv2d(512, 512, 3, padding=1, groups=512),
            nn.Conv2d(512, 16, 1),
        )

    def forward(self, image, heads):
        attended = F.scaled_dot_product_attention(heads, heads.flip(2), heads.flip(3))
        return self.band(self.winograd(image)), attended, heads.flatten().sort().values


def test_the_hungriest_kernels_run_on_a_small_stack(tmp_path, kernels):
    module = Hungry().eval()
    inputs = torch.randn(1, 64, 30, 64), torch.randn(1, 2, 200, 512)
    compile_program(module, inputs).save(tmp_path / "model.rush")
    assert {"Band", "Winograd", "AttentionByBlock", "Sort"} <= set(kernels)
    np.savez(tmp_path / "inputs.npz", *inputs)
    subprocess.run([sys.executable, "-c", CALL_ON_A_SMALL_STACK, tmp_path], check=True)
    for name in ("native-1", "native-3", "portable-1"):
        assert_matches(tuple(np.load(tmp_path / f"{name}.npz").values()), module(*inputs))
