"""Times every candidate tile of a model's products on the GPU. `tiling.estimate` is fitted to this.

python -m benchmarks.tiles MODEL PRECISION > times.jsonl
"""

import gc
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import torch

from benchmarks.vulkan import CASES, load
from rushlight.format.tiles import Extents, Tile, Tiling
from rushlight.runtime.backends.vulkan.graph import ComputeGraph, ExecuteNode
from rushlight.runtime.backends.vulkan.recording import Recording
from rushlight.runtime.gpu.tiling import candidates

_REPEATS = 8


def sweep(recording: Recording) -> None:
    device, seen = recording.graph.device, set()
    nodes = [node for node in recording.graph.nodes if isinstance(node, ExecuteNode)]
    for _ in range(300):
        recording.commands.run()
    times = np.diff([recording.graph.time_dispatches() for _ in range(9)], prepend=0).min(0)
    for dispatch, node, seconds in zip(recording.dispatches, nodes, times, strict=True):
        sizes = tuple(map(recording.capacity, dispatch.extents))
        row = {"tiling": dispatch.tiling.name, "extents": sizes, "us": 1e6 * seconds}
        if dispatch.tiling is not Tiling.FIXED and sizes not in seen:
            seen.add(sizes)
            extents, types = Extents(*sizes), tuple(value.descriptor_type for value in node.values)
            tiles = [t for t in candidates(dispatch.tiling, device.limits) if _fits(t, extents)]
            with ThreadPoolExecutor() as pool:
                jobs = [
                    pool.submit(recording.pipelines.get, dispatch.shader, types, t) for t in tiles
                ]
            trials = (
                replace(node, pipeline=job.result(), workgroups=tile.workgroups(extents))
                for job, tile in zip(jobs, tiles, strict=True)
            )
            for _ in range(300):  # an idle GPU lowers its clock
                recording.commands.run()
            graphs = (ComputeGraph(device, [trial] * _REPEATS) for trial in trials)
            row["tiles"] = [
                (tile, 1e6 * np.median(np.diff(graph.time_dispatches())))
                for tile, graph in zip(tiles, graphs, strict=True)
            ]
        print(json.dumps(row))


def _fits(tile: Tile, extents: Extents[int]) -> bool:
    is_filled = tile.rows <= max(2 * extents.rows, 16) and 4 * tile.splits <= max(extents.depth, 4)
    return is_filled and tile.threads <= 512 and (tile.rows >= 8 or extents.rows < 8)


if __name__ == "__main__":
    with torch.no_grad():
        case = CASES[sys.argv[1]]()
        model = load(case, sys.argv[2])
    model(*(x.numpy() for x in case[1]))
    sweep(next(x for x in gc.get_objects() if type(x) is Recording))
