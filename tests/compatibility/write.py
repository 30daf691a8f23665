"""Saves a file for each backend, with its results.

python -m tests.compatibility.write NAME [VARIANT...]

The results are eager's, or for a quantised file those of the NumPy operators.
Give a new NAME when the format, a version or the steps change. Never write over a released one.
"""

import copy
import sys
from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

import rushlight
from rushlight.runtime.loader import instantiate
from tests.compatibility.repertoire import (
    Bottleneck,
    Joined,
    Projections,
    Repertoire,
    Resident,
    Trained,
    unused_by,
)
from tests.harness import to_numpy
from tests.ledger import empty_ledger
from tests.ptl.calls import Call, save_calls
from tests.quantization.arriving import Shipped

FIXTURES = Path(__file__).with_name("fixtures")
TARGETS = ("x86_64-linux:baseline", "aarch64-linux:neon")
VARIANTS = {
    "reference": {"backends": "reference"},
    "native": {"backends": "native"},
    "portable": {"backends": "portable"},
    "repertoire": {"backends": "portable"},
    "joined": {"backends": "portable"},
    "xnnpack": {"backends": "xnnpack"},
    "mixed": {"backends": ("xnnpack", "native")},
    "vulkan": {"backends": "vulkan"},
    "vulkan-images": {"backends": "vulkan", "vulkan_images": True},
    "resident": {"backends": "vulkan", "disable": ["vulkan-transfers"]},
    **{mode: {"quantize": mode} for mode in ("fp16", "int8", "int4", "int8-static")},
    **{f"projections-{x}": {"backends": "portable", "quantize": x} for x in ("int8", "int4")},
    "projections-fp16": {"backends": "portable", "quantize": "fp16"},
    "xnnpack-int8-static": {"backends": "xnnpack", "quantize": "int8-static"},
    "bottleneck": {"backends": "portable"},
    "trained-int8": {"backends": "portable", "quantize": "int8"},
    "shipped": {"backends": "portable"},
}
SPECIAL = {
    "repertoire": Repertoire,
    "joined": Joined,
    "resident": Resident,
    "projections": Projections,
    "bottleneck": Bottleneck,
    "trained": Trained,
    "shipped": Shipped,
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


def sample_for(name):
    torch.manual_seed(0)
    if special := SPECIAL.get(name.split("-")[0]):
        return special(), [special.draw_inputs(rows) for rows in (3, 2)]
    module = Sample()
    sizes = (3, 1, 2)
    return module, [(torch.randn(n, 3, 12, 12) + n - 2.5, torch.randint(40, (n, 5))) for n in sizes]


def write(folder, name):
    module, inputs = sample_for(name)
    options = VARIANTS[name]
    program = rushlight.compile(
        module.eval().requires_grad_(False),
        inputs[0],
        dynamic_shapes=[{0: torch.export.Dim("batch", max=8)}] * 2,
        targets=TARGETS,
        calibration=inputs if "static" in name else None,
        **options,
    )
    program.save(folder / f"{name}.rush")
    is_quantised = "quantize" in options
    oracle = instantiate(without_handles(program.file)) if is_quantised else copy.deepcopy(module)
    calls = [Call("forward", to_numpy(args), to_numpy(oracle(*args))) for args in inputs]
    save_calls(folder / f"{name}.npz", calls)


def main(folder, names):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        write(folder, name)
    if unused := unused_by(folder.parent.glob("*/*.rush")):
        raise SystemExit(f"No fixture uses {', '.join(unused)}. Add to repertoire.py.")


if __name__ == "__main__":
    with empty_ledger():
        main(FIXTURES / sys.argv[1], sys.argv[2:] or VARIANTS)
