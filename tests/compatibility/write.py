"""Saves a file for each backend, with its results: python -m tests.compatibility.write NAME

The results are eager's, or for a quantised file those of the NumPy operators.
Give a new NAME when the format or an operator version changes. Never write over a released one.
"""

import copy
import sys
from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

import rushlight
from rushlight.runtime.loader import instantiate
from tests.harness import to_numpy
from tests.ledger import empty_ledger
from tests.ptl.calls import Call, save_calls

FIXTURES = Path(__file__).with_name("fixtures")
TARGETS = ("x86_64-linux:baseline", "aarch64-linux:neon")
VARIANTS = {
    "reference": {"backends": "reference"},
    "native": {"backends": "native"},
    "xnnpack": {"backends": "xnnpack"},
    "mixed": {"backends": ("xnnpack", "native")},
    "vulkan": {"backends": "vulkan"},
    "vulkan-images": {"backends": "vulkan", "vulkan_images": True},
    **{mode: {"quantize": mode} for mode in ("fp16", "int8", "int4", "int8-static")},
    "xnnpack-int8-static": {"backends": "xnnpack", "quantize": "int8-static"},
}


class Sample(nn.Module):
    """Layers, a dynamic batch, an index, a branch and state."""

    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(3, 16, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(16, 32, 1)
        )
        self.table, self.norm, self.head = nn.Embedding(40, 32), nn.LayerNorm(32), nn.Linear(32, 16)
        self.register_buffer("total", torch.ones(16))

    def forward(self, image, tokens):
        x = self.norm(self.features(image).mean((2, 3))[:, None] + self.table(tokens))
        scores = self.head(nn.functional.scaled_dot_product_attention(x, x, x)).softmax(-1)
        self.total += scores.sum((0, 1))
        return {"scores": torch.cond(image.sum() > 0, torch.sqrt, torch.neg, (scores,))}, self.total


def without_handles(file):
    return replace(file, functions=tuple(replace(f, handle=None) for f in file.functions))


def main(folder):
    torch.manual_seed(0)
    folder.mkdir(parents=True, exist_ok=True)
    module = Sample().eval().requires_grad_(False)
    inputs = [(torch.randn(n, 3, 12, 12) + n - 2.5, torch.randint(40, (n, 5))) for n in (3, 1, 2)]
    shapes = [{0: torch.export.Dim("batch", max=8)}] * 2
    for name, options in VARIANTS.items():
        calibration = inputs if "static" in name else None
        program = rushlight.compile(
            module,
            inputs[0],
            dynamic_shapes=shapes,
            targets=TARGETS,
            calibration=calibration,
            **options,
        )
        program.save(folder / f"{name}.rush")
        if "quantize" in options:
            oracle = instantiate(without_handles(program.file))
        else:
            oracle = copy.deepcopy(module)
        calls = [Call("forward", to_numpy(args), to_numpy(oracle(*args))) for args in inputs]
        save_calls(folder / f"{name}.npz", calls)


if __name__ == "__main__":
    with empty_ledger():
        main(FIXTURES / sys.argv[1])
