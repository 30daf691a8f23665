"""Arm's tiles, of every shape and at every level, under emulation."""

import subprocess

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.utils._pytree import tree_leaves

from rushlight.compiler.backends.native.headers import kernel_source
from rushlight.compiler.backends.native.schedules.arithmetic import Bytes
from rushlight.compiler.backends.native.schedules.tile import TYPES, Tile
from rushlight.format.levels import levels_of
from rushlight.sdk.toolchain import Toolchain
from tests.arm.devices import PLATFORM, PROCESSORS, devices
from tests.harness import assert_matches, compile_program, load_on, to_numpy
from tests.needs import need_program

ZIGZAG = (-1.0) ** torch.arange(1101)
"""As a row and as a column, it makes a block's sum as large as it can be."""


class Heads(nn.Module):
    """The last one's weights outgrow the cache, and its sums take several chunks."""

    def __init__(self):
        super().__init__()
        sizes = (67, 68), (64, 72), (70, 75), (33, 80), (1101, 293)
        self.layers = nn.ModuleList(nn.Linear(*size) for size in sizes)
        for layer in self.layers:
            layer.weight.data[:2] = ZIGZAG[: layer.in_features] * torch.tensor([[0.03], [-0.03]])

    def forward(self, x):
        return [layer(x[:, : layer.in_features]) for layer in self.layers]


class Windows(nn.Module):
    """A tap has from one word of bytes to fifty, which take two chunks. Each pixel is a row."""

    def __init__(self):
        super().__init__()
        sizes = (3, 48), (8, 36), (12, 40), (16, 43), (28, 32), (200, 43)
        self.layers = nn.ModuleList(nn.Conv2d(*size, 3, padding=1) for size in sizes)
        self.layers.append(nn.Conv2d(204, 32, 1))
        self.depthwise = nn.Conv2d(30, 30, 3, padding=1, groups=30)

    def forward(self, x):
        return [layer(x[:, : layer.in_channels]) for layer in (*self.layers, self.depthwise)]


@pytest.mark.large
@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *((Heads, x) for x in (None, "fp16", "int8", "int4")),
        (Windows, None),
        (Windows, "int8-static"),
    ],
)
def test_tiles_of_every_shape(kind, mode, tmp_path):
    x, axis = (torch.randn(53, 1101), 0) if kind is Heads else (torch.randn(1, 204, 1, 53), 3)
    if kind is Heads:
        x[2] = ZIGZAG
    options = {"quantize": mode, "calibration": [x] if mode == "int8-static" else None}
    options |= {"targets": PLATFORM, "dynamic_shapes": ({axis: Dim.AUTO},)}
    program = compile_program(kind(), (x,), **options)
    calls = [("forward", to_numpy([x.narrow(axis, 0, n)])) for n in (53, 20, *range(1, 9))]
    reference = load_on("reference", program)
    expected = [tree_leaves(reference(*inputs)) for _, inputs in calls]
    for device in devices(program, tmp_path, PROCESSORS if "int" in str(mode) else ["neon"]):
        assert f"forward runs {device.tier}\n" in device.runner.start("--help").stdout
        results, kinds = device.trace(calls)
        assert_matches(results, expected)
        assert next((x for x in PROCESSORS if x in kinds), "neon") == device.level
        for fewer in results[1:] if mode in ("int8", "int4") else ():
            for part, whole in zip(fewer, results[0], strict=True):
                np.testing.assert_array_equal(part, whole[: len(part)])


CALL_TILES = """
#include <stdio.h>
int main(void) {
  static uint8_t left[6][4 * DEPTH];
  static int32_t right[DEPTH][RL_PANEL], copy[DEPTH][RL_PANEL];
  fread(left, sizeof left, 1, stdin), fread(right, sizeof right, 1, stdin);
  const void *const rows[] = {left[0], left[1], left[2], left[3], left[4], left[5]};
  const void *const zipped = rl_unpack_bytes(right, 0, DEPTH, copy);
  CALLS
  return 0;
}"""
CALL_TILE = """{
  float sums[6][RL_PANEL];
  rl_tile_work work = {.rows = rows, .taps = 1, .depth = DEPTH, .columns = %s, .sums = *sums};
  for (; work.is_continued < 2; work.is_continued++) %s(&work);
  fwrite(sums, sizeof sums, 1, stdout);
}"""


@pytest.mark.parametrize("level", levels_of(PLATFORM), ids=lambda level: level.name)
def test_tiles_of_bytes_are_exact_at_the_extremes(level, tmp_path):
    need_program("qemu-aarch64")
    depth, shapes = 15, [(1, 4), (5, 3), (6, 4)]
    tiles = [("right", Tile(*shape, Bytes())) for shape in shapes]
    if Bytes().may_unpack(level):
        tiles += [("zipped", Tile(*shape, Bytes().unpacked())) for shape in shapes[1:]]
    calls = "".join(CALL_TILE % (columns, tile.name) for columns, tile in tiles)
    main = CALL_TILES.replace("CALLS", calls).replace("DEPTH", str(depth))
    source = kernel_source(level, "\n".join([TYPES, *(x.source(level) for _, x in tiles), main]))
    toolchain, program = Toolchain.find(PLATFORM).for_programs(), tmp_path / "tiles"
    program.write_bytes(toolchain.link_program([toolchain.compile(source)]))
    program.chmod(0o755)

    left = np.random.choice(np.uint8([0, 1, 128, 255]), (6, depth, 4))
    right = np.random.choice(np.int8([-128, -1, 127]), (depth, 16, 4))
    left[0], left[1], right[:, 0], right[:, 1] = 0, 255, -128, 127
    command = "qemu-aarch64", "-cpu", PROCESSORS[level.name], program
    output = subprocess.check_output(command, input=left.tobytes() + right.tobytes())
    shifted = left.astype(int) - (0 if level.name == "i8mm" else 128)
    expected = 2 * np.einsum("rkb,kcb->rc", shifted, right)
    for (_, tile), sums in zip(
        tiles, np.frombuffer(output, np.int32).reshape(-1, 6, 16), strict=True
    ):
        own = np.s_[: tile.rows, : 4 * tile.vectors]
        np.testing.assert_array_equal(sums[own], expected[own])
