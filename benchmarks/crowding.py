"""python -m benchmarks.crowding: XNNPACK on several threads against one, while the cores are busy.

It reports means, since a median would hide the calls that wait.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import rushlight

SECONDS = 1.5


def compile_small_network(path: Path) -> None:
    import torch
    from torch import nn

    layers = [x for _ in range(6) for x in (nn.Conv2d(16, 16, 3, padding=1), nn.ReLU())]
    example = (torch.randn(1, 16, 24, 24),)
    rushlight.compile(nn.Sequential(*layers).eval(), example, backends="xnnpack").save(path)


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def mean_milliseconds(path: Path, threads: int) -> float:
    with rushlight.load(path, threads=threads, strict=True) as model:
        specs = model.program.methods[0].signature.inputs
        inputs = [np.ones(np.array(spec.shape), spec.dtype) for spec in specs]
        calls, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < SECONDS:
            model(*inputs)
            calls += 1
    return 1e3 * elapsed / calls


def report(path: Path) -> None:
    cores = os.sched_getaffinity(0)
    threads = max(len(cores), 2)
    print(f"| Cores | Busy processes | 1 thread (ms) | {threads} threads |\n|---:|---:|---:|---:|")
    for allowed, busy in (
        (cores, 0),
        (cores, len(cores) - 1),
        (cores, len(cores)),
        ({min(cores)}, 0),
    ):
        os.sched_setaffinity(0, allowed)
        with busy_processes(busy):
            alone, together = (mean_milliseconds(path, count) for count in (1, threads))
        print(f"| {len(allowed)} | {busy} | {alone:.2f} | {together:.2f} |")


def main() -> None:
    """It takes the path of a file with fixed shapes, or else compiles a small network."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(sys.argv[1]) if sys.argv[1:] else Path(folder, "small.rush")
        if not sys.argv[1:]:
            compile_small_network(path)
        report(path)


if __name__ == "__main__":
    main()
