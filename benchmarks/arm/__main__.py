"""Puts Arm's inner loops through llvm-mca. Nothing is timed, and every load is taken to hit L1.

python -m benchmarks.arm [--tier native|portable] [--only int4]

It needs Debian's llvm-19. A cell has the share of the core's peak for the instruction that
multiplies, and then the multiply-adds in a cycle.
"""

import argparse
import re
import subprocess
from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

from benchmarks.arm.loops import Loop, loops_of
from rushlight.compiler.backends.native.built_in import step_sources
from rushlight.compiler.backends.native.schedules.half_tiles import CHUNK_TERMS, RUN_TERMS
from rushlight.compiler.backends.native.schedules.policies import FEW_ROWS, STREAMS
from rushlight.format import kernel_text
from rushlight.format.levels import MATRIX_PRODUCTS, Level, levels_of
from rushlight.sdk.toolchain import Source

PLATFORM, MCA = "aarch64-linux", "llvm-mca-19"
CORES = {"cortex-a55": False, "neoverse-n1": False, "neoverse-v2": True}
"""Whether each has i8mm. The first runs in order."""
_MODELLED = 12_000
"""Instructions, which hide the filling of the pipes."""
_INTEGER_TERMS = {
    **dict.fromkeys(("smmla", "usmmla"), 32),
    **dict.fromkeys(("sdot", "usdot", "sudot"), 16),
    **dict.fromkeys(("smlal", "smull"), 8),
}
_FLOAT_TERMS, _HALF_TERMS = {"fmla": 4}, {"fmla": 8, "fmul": 8}


class Case(NamedTuple):
    name: str
    mode: str | None
    """A model with this `quantize` has the loop."""
    functions: str
    """A pattern for their names. The loop is the one in these that multiplies most."""
    trips: tuple[int, ...] = ()
    """Of the loops within a block's step, from the inside. Those round them count too."""
    widens: str = ""
    """The instruction that makes floats of what it loads, where functions have several loops."""
    levels: tuple[str, ...] = ()
    """The only ones on which it differs from another case."""
    window: int = 3
    """Of the model's depthwise convolution. A loop over its lines has so many trips."""

    @property
    def terms(self) -> dict[str, int]:
        """Multiply-adds, by the instructions that count."""
        if self.functions.startswith("halves"):
            return _HALF_TERMS
        return _INTEGER_TERMS if (self.mode or "").startswith("int") else _FLOAT_TERMS

    def terms_in(self, instructions: Sequence[str]) -> int:
        return sum(self.terms.get(_mnemonic(line), 0) for line in instructions)


CASES = (
    Case("float32 product", None, r"panel_tile_6x4$"),
    Case(
        "float16 product",
        "fp16",
        r"halves_tile_6x2$",
        trips=(CHUNK_TERMS // RUN_TERMS,),
        levels=("dotprod",),
    ),
    Case("float16 weights, not widened", "fp16", r"half_tile_6x4$", widens="fcvtl"),
    Case("depthwise 3x3", None, r"depthwise_(\d+$|3_by_1)"),
    Case("depthwise 5x5", None, r"depthwise_(\d+$|5_by_1)", window=5),
    Case("attention, keys", None, r"strided_1_tile_6x4"),
    Case("attention, values", None, r"strided_16_tile_6x4"),
    Case("attention by row", None, r"by_?row"),
    Case("attention by row, float16 cache", None, r"by_?row", widens="fcvtl"),
    Case("int8-static product", "int8-static", r"(bytes|zipped)_tile_6x4"),
    Case("int8-static, short sums", "int8-static", r"bytes_tile_6x4|byteproduct", levels=("i8mm",)),
    Case("int8 product", "int8", r"int8_tile_4x4", trips=(2, 1)),
    Case("int4 product", "int4", r"int4_tile_4x4", trips=(2, 1)),
    Case("int8, 6 tokens", "int8", r"int8_tile_6x4", trips=(4, STREAMS)),
    Case("int4, 6 tokens", "int4", r"int4_tile_6x4", trips=(4, STREAMS)),
    Case("int8 decoding", "int8", r"int8_tile_1x4", trips=(STREAMS,)),
    Case("int4 decoding", "int4", r"int4_tile_1x4", trips=(STREAMS,)),
)
UNPACKING = {
    "int8-static product": ("rl_unpack_bytes", (), 128),
    "int8 product": ("rl_unpack_int8", (), 128),
    "int4 product": ("rl_unpack_int4", (4,), 512),
}
"""For each case, the function that unpacks its weights, its `trips`, and how many those take."""


@cache
def own_kernels(mode: str | None, window: int) -> dict[str, str]:
    """By level, of a model with each kind of layer. Its rows vary, so that no tile is inlined."""
    import torch
    from torch import Tensor

    import rushlight

    class Layers(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.large = torch.nn.Linear(512, 1024)
            self.depthwise = torch.nn.Conv2d(96, 96, window, padding=window // 2, groups=96)
            self.dense = torch.nn.Conv2d(96, 64, 3, padding=1)
            self.pointwise = torch.nn.Conv2d(96, 64, 1)

        def forward(self, x: Tensor, image: Tensor, halves: Tensor, few: Tensor) -> list[Tensor]:
            if mode == "int8-static":
                return [self.dense(image), self.pointwise(image)]
            if mode:
                return [self.large(x), self.large(few)]
            heads, cache = x.view(1, -1, 8, 64).transpose(1, 2), halves.float()
            attend = torch.nn.functional.scaled_dot_product_attention
            attended = attend(heads, heads, heads), attend(heads[:, :, :4], cache, cache)
            return [self.large(x), self.depthwise(image), *attended]

    image = torch.randn(1, 96, 28, 28).to(memory_format=torch.channels_last)
    inputs = torch.randn(96, 512), image, torch.randn(1, 8, 200, 64).half(), torch.randn(6, 512)
    calibration = [inputs] if mode == "int8-static" else None
    program = rushlight.compile(
        Layers().eval(),
        inputs,
        dynamic_shapes=(
            {0: torch.export.Dim.AUTO},
            None,
            None,
            {0: torch.export.Dim("few", max=FEW_ROWS)},
        ),
        targets=PLATFORM,
        quantize=mode,
        calibration=calibration,
        check=False,
    )
    text = kernel_text.decode(bytes(program.file.assets[kernel_text.ASSET]), "The model")
    return dict(text.sources["aarch64"])


def native(case: Case, level: Level) -> Source:
    return Source(own_kernels(case.mode, case.window)[level.name], level.flags)


def portable(case: Case, level: Level) -> Source:
    return _built_in()[f"{'floats' if case.terms is _FLOAT_TERMS else 'integers'}_{level.name}.c"]


@cache
def _built_in() -> dict[str, Source]:
    return step_sources(PLATFORM)


def multiplies(case: Case, instructions: Sequence[str]) -> list[str]:
    return [line for line in instructions if _mnemonic(line) in case.terms]


def _mnemonic(line: str) -> str:
    """Without the 2 that chooses a register's upper half."""
    return line.split()[0].removesuffix("2")


def _conversion_in(loop: Loop) -> str:
    return next((x for x in map(_mnemonic, loop.instructions) if x in ("fcvtl", "scvtf")), "")


def hottest(case: Case, source: Source) -> Loop:
    loops = (
        x for x in loops_of(source) if x.is_innermost and re.search(case.functions, x.function)
    )
    if case.terms is _FLOAT_TERMS:
        loops = (x for x in loops if _conversion_in(x) == case.widens)
    loop = max(loops, key=lambda x: case.terms_in(x.instructions))
    # A built-in depthwise kernel has several endings, of which a trip takes only one.
    is_own_depthwise = re.fullmatch(r"depthwise_\d+", loop.function)
    if is_own_depthwise and not any(x.startswith("st") for x in loop.instructions):
        return loop.nested([case.window])
    return loop.nested(case.trips)


@cache
def model(core: str, instructions: tuple[str, ...]) -> tuple[float, float]:
    """The cycles of a trip, and the fewest that the core's pipes allow."""
    trips = _MODELLED // len(instructions)
    command = MCA, "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={trips}"
    report = subprocess.check_output(command, input="\n".join(instructions), text=True)
    figures = dict(re.findall(r"^([\w ]+): +([\d.]+)$", report, re.MULTILINE))
    return int(figures["Total Cycles"]) / trips, float(figures["Block RThroughput"])


def cell(case: Case, loop: Loop, core: str) -> str:
    counted = multiplies(case, loop.instructions)
    cycles, _ = model(core, tuple(loop.instructions))
    _, least = model(core, tuple(counted))
    return f"{least / cycles:.0%} ({case.terms_in(counted) / cycles:.1f})"


def print_table(tier: Callable[[Case, Level], Source], cases: Sequence[Case]) -> None:
    print(f"\n| {tier.__name__} | Level | {' | '.join(CORES)} | Spills |")
    print("|---" * (len(CORES) + 3) + "|")
    for case in cases:
        for level in reversed(levels_of(PLATFORM)):
            if level.extends and case.terms is _FLOAT_TERMS:
                continue
            if case.levels and level.name not in case.levels:
                continue
            loop = hottest(case, tier(case, level))
            cells = (cell(case, loop, x) if runs(x, level) else "" for x in CORES)
            print(f"| {case.name} | `{level.name}` | {' | '.join(cells)} | {loop.spills} |")


def print_unpacking(cases: Sequence[Case]) -> None:
    """As the number of rows that take as long to multiply."""
    print(f"\n| Unpacking, in rows | Level | {' | '.join(CORES)} |")
    print("|---" * (len(CORES) + 2) + "|")
    for case, level in product((x for x in cases if x.name in UNPACKING), levels_of(PLATFORM)):
        function, trips, weights = UNPACKING[case.name]
        source = portable(case, level)
        for own in (x for x in loops_of(source) if x.is_innermost and x.function == function):
            copy, tile = (tuple(x.instructions) for x in (own.nested(trips), hottest(case, source)))
            rows = case.terms_in(tile) / weights
            cells = (
                f"{rows * model(x, copy)[0] / model(x, tile)[0]:.1f}" if runs(x, level) else ""
                for x in CORES
            )
            print(f"| {case.name} | `{level.name}` | {' | '.join(cells)} |")


def runs(core: str, level: Level) -> bool:
    return CORES[core] or MATRIX_PRODUCTS not in level.features


if __name__ == "__main__":
    tiers = {tier.__name__: tier for tier in (native, portable)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tier", choices=tiers)
    parser.add_argument("--only", default="", help="the loops whose names have this")
    options = parser.parse_args()
    chosen = [x for x in CASES if options.only in x.name]
    for name in [options.tier] if options.tier else tiers:
        print_table(tiers[name], chosen)
    print_unpacking(chosen)
