"""Times every candidate tile of a model's products on the GPU. The core's estimate is fitted to it.

python -m benchmarks.tiles MODEL PRECISION > times.jsonl
"""

import json
import sys
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
import torch

import rushlight
from benchmarks.vulkan import CASES, compile_case
from rushlight.format.dtypes import Array
from rushlight.format.generated.vulkan_generated import Tiling
from rushlight.format.tiles import TILE_CONSTANTS
from rushlight.runtime.gpu import open_gpu
from rushlight.runtime.library import ffi, open_core
from rushlight.runtime.profiling import profiling

_WARMING_CALLS, _TIMED_CALLS = 300, 9
"""An idle GPU lowers its clock."""


def candidates(tiling: int) -> Iterator[tuple[int, dict[str, int]]]:
    limits, tile = ffi.addressof(open_gpu().facts, "limits"), ffi.new("rl_tile *")
    for number in count():
        if (fits := open_core().rl_tile_at(tiling, limits, number, tile)) < 0:
            return
        if fits and tile.threads <= 512:
            yield number, {name: getattr(tile, name) for name in TILE_CONSTANTS}


def time_dispatches(file: bytes, arrays: Sequence[Array]) -> list[tuple[str, int, float]]:
    """Each one's label, operations and least time in microseconds."""
    with profiling() as timings:
        model = rushlight.load(file, allow_native=True, strict=True, gpu="unchecked")
    for _ in range(_WARMING_CALLS):
        model(*arrays)
    timings.clear()
    for _ in range(_TIMED_CALLS):
        model(*arrays)
    least = np.reshape([each.seconds for each in timings], (_TIMED_CALLS, -1)).min(0)
    return [(x.label, x.flops, 1e6 * seconds) for x, seconds in zip(timings, least, strict=False)]


def sweep(name: str, precision: str) -> None:
    """The first line has the estimate's own choices. In each other, all products take one tile."""
    with torch.no_grad():
        case = CASES[name]()
        file, arrays = compile_case(case, precision), [x.numpy() for x in case[1]]
    limits = open_gpu().facts.limits
    tiling = Tiling.Cooperative if precision == "fp16" and limits.matrix_side else Tiling.Scalar
    for number, tile in [(-1, None), *candidates(tiling)]:
        limits.forced_tile = number + 1
        print(json.dumps({"tile": tile, "dispatches": time_dispatches(file, arrays)}), flush=True)


if __name__ == "__main__":
    sweep(*sys.argv[1:])
