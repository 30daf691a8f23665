"""Builds native kernels whose every load and store is checked against the step's own buffers."""

import math
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from rushlight.compiler.backends.native import backend, entry, unit
from rushlight.compiler.loops import memory
from rushlight.compiler.loops.buffers import Home
from rushlight.compiler.loops.steps import Allocate, walk_steps
from rushlight.sdk.toolchain import Source

STRAY_ACCESS = "A kernel touched memory outside its buffers"

_HEADER = Path(__file__).with_name("access.h").read_text()
_GAP_BYTES = 4096
_OPTIONS = (
    "instrumentation-with-call-threshold=0 stack=0 globals=0 kernel-mem-intrinsic-prefix "
    "constructor-kind=none"
)
# Unoptimised, since that keeps the accesses whose results go unused, and builds faster.
_FLAGS = (
    *("-O0", "-fno-sanitize=undefined", "-fsanitize=kernel-address"),
    *(word for option in _OPTIONS.split() for word in ("-mllvm", f"-asan-{option}")),
)


class _CheckedEntry(entry._Entry):
    def write(self):
        c, region = self._c, self._region
        tables = [self._lowered.weights, region.inputs, region.outputs]
        counts = [*map(len, tables), len(region.symbols) + len(region.discovered)]
        counts.append(1 + self._arena.scratch_block())
        c.line(f"begin_call(context, __builtin_frame_address(0), {', '.join(map(str, counts))});")
        c.line("volatile int64_t step = 0;")
        failure = f"rl_fail(context, {len(self._codes) + 1}, step, 0)"
        c.line(f"if (__builtin_setjmp(escape)) return {failure};")
        self._numbers = {step: n for n, step in enumerate(walk_steps(self._lowered.steps))}
        return super().write()

    def _row(self, step):
        """Each step is written out, since it needs calls before it."""

    def _write_steps(self, steps):
        heirs = {heir for slot in self._arena.slots for heir in slot.heirs}
        for step in steps:
            super()._write_steps([step])
            if isinstance(step, Allocate) and step.buffer not in heirs:
                self._c.line(f"poison({self._span(step.buffer)});")

    def _write_step(self, step):
        self._c.line(f"begin_step(), step = {self._numbers[step]};")
        for buffer in step.buffers():
            if buffer.home is not Home.ACCUMULATOR:
                self._c.line(f"allow({self._span(buffer)});")
        super()._write_step(step)

    def _scratch(self, nbytes):
        address = super()._scratch(nbytes)
        self._c.line(f"allow({address}, {nbytes});")
        return address

    def _span(self, buffer):
        return f"{self._address(buffer)}, {self._c.index(buffer.nbytes)}"


@contextmanager
def checking_accesses():
    """For one CPU level, built with zig. A stray access is an ExecutionError."""
    kernel_source, aligned = backend.kernel_source, memory._aligned

    def checked_source(level, code):
        source = kernel_source(level, _HEADER + code)
        return Source(source.text, (*source.flags, *_FLAGS))

    def failures(lowered):
        return (*entry.failures_of(lowered), f"{STRAY_ACCESS}, in step {{0}}.")

    with (
        patch.object(entry, "_Entry", _CheckedEntry),
        patch.object(backend, "kernel_source", checked_source),
        patch.object(unit, "LEAST_SPLIT_BYTES", math.inf),  # the header has variables
        patch.object(backend, "failures_of", failures),
        patch.object(memory, "_aligned", lambda nbytes: aligned(nbytes) + _GAP_BYTES),
    ):
        yield
