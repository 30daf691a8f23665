"""Builds the operator's library, and compiles a model that uses it, into a folder."""

import subprocess
import sys
from pathlib import Path

import torch

import rushlight
from examples.c_operator.curve import register


@torch.library.custom_op("example::curve", mutates_args=())
def curve(x: torch.Tensor, knots: torch.Tensor, low: float, high: float) -> torch.Tensor:
    """What the operator means. The compiler holds the C version to this one."""
    place = (x - low) * (len(knots) - 1) / (high - low)
    piece = place.floor().clamp(0, len(knots) - 2).long()
    return knots[piece] + (place - piece) * (knots[piece + 1] - knots[piece])


@curve.register_fake
def _(x: torch.Tensor, knots: torch.Tensor, low: float, high: float) -> torch.Tensor:
    return torch.empty_like(x)


class Graded(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mix = torch.nn.Linear(3, 3)
        self.register_buffer("knots", torch.linspace(0, 1, 17) ** 0.45)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return curve(self.mix(pixels).sigmoid(), self.knots, 0.0, 1.0) * 255


def build_library(folder: Path) -> Path:
    library, source = folder / "libcurve.so", Path(__file__).with_name("curve.c")
    include = f"-I{rushlight.COperator.header.parent}"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", include, source, "-o", library], check=True)
    return library


def export(folder: Path, module: torch.nn.Module) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    register(build_library(folder))
    count = torch.export.Dim("count")
    program = rushlight.compile(module, (torch.rand(8, 3),), dynamic_shapes=({0: count},))
    program.save(folder / "graded.rush")


if __name__ == "__main__":
    export(Path(sys.argv[1]), Graded().eval())
