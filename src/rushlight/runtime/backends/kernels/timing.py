"""Hears from a kernel as each of its steps ends."""

import time

from rushlight.runtime.backends.base import Pointer, Timing
from rushlight.runtime.backends.kernels.abi import ffi


def observer(timings: list[Timing]) -> Pointer:
    """An rl_observer. Its own time is left out of every timing."""
    start = 0.0

    def observe(label: Pointer, flops: int, nbytes: int) -> None:
        nonlocal start
        seconds = time.perf_counter() - start
        if label:
            backend, _, text = ffi.string(label).decode(errors="replace").partition(" ")
            timings.append(Timing(text, backend, start, seconds, flops, nbytes))
        start = time.perf_counter()

    return Pointer(ffi.callback("rl_observer", observe))
