"""A rushlight_profiler that lists what it hears."""

import time
from contextvars import ContextVar
from typing import Any

from rushlight.runtime.backends.base import Timing
from rushlight.runtime.library import ffi, open_core, text_of

wanted_timings: ContextVar[list[Timing] | None] = ContextVar("timings", default=None)
"""Models that are bound while this is a list add to it whenever they run."""


def attach_profiler(model: Any, timings: list[Timing]) -> object:
    """Gives what the model and its clones point to. Its own time is left out of every timing."""
    start = 0.0

    def observe(label: Any, flops: int, nbytes: int) -> None:
        nonlocal start
        seconds = time.perf_counter() - start
        if label:
            backend, _, kernel = text_of(label).partition(" ")
            timings.append(Timing(kernel, backend, start, seconds, flops, nbytes))
        start = time.perf_counter()

    def report(own: Any) -> None:
        times = origin + own.start * 1e-9, own.nanoseconds * 1e-9
        names = text_of(own.kernel), text_of(own.backend)
        timings.append(Timing(*names, *times, own.flops, own.bytes))

    callbacks = [
        ffi.callback("rl_observer", observe),
        ffi.callback("void(*)(const rushlight_timing *)", report),
    ]
    profiler, origin = ffi.new("rushlight_profiler *", callbacks), time.perf_counter()
    open_core().rushlight_profile(model, profiler)
    return callbacks
