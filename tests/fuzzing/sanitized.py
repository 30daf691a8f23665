"""Runs mutants of step functions on a core that GCC built with ASan and UBSan."""

import ctypes
import faulthandler
import math
import os
import subprocess
import sys
import time
import weakref
from collections import Counter
from itertools import count

import numpy as np
from rushlight.runtime.backends.kernels import core

from rushlight.format.alignment import TENSOR_ALIGNMENT
from rushlight.runtime import buffers, cpu
from rushlight.runtime.backends import portable
from tests.fuzzing.steps import execute, mutant
from tests.needs import ROOT

FOUND = ROOT / "build/found"
_LIBRARY = ROOT / "build/sanitized-core.so"
_HUNG_SECONDS = 60
# Kernels work out addresses that they only prefetch, or never use.
_SANITIZE = ("-fsanitize=address,undefined", "-fno-sanitize=pointer-overflow")
_FLAGS = (*_SANITIZE, "-O1", "-g1", "--param=asan-instrumentation-with-call-threshold=0")


def start(seconds, first):
    """Builds the core, and goes on in a process that has ASan's allocator."""
    from rushlight.compiler.backends.native.built_in import core_sources
    from rushlight.sdk.toolchain import Source, Toolchain

    os.environ["CC"] = "gcc"
    gcc = Toolchain.find(cpu.host_platform())
    sources = (Source(x.text, (*x.flags, *_FLAGS)) for x in core_sources(cpu.host_platform()))
    objects = {f"{n}.o": gcc.compile(x) for n, x in enumerate(sources)}
    FOUND.mkdir(parents=True, exist_ok=True)
    _LIBRARY.write_bytes(gcc.run(["-shared", *_SANITIZE, *objects, "-lm"], objects))
    asan = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    settings = {
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1:malloc_context_size=2",
        "UBSAN_OPTIONS": "halt_on_error=1",
        **os.environ,
        "LD_PRELOAD": asan,
    }
    os.execve(sys.executable, [sys.executable, "-m", __name__, seconds, first], settings)


_libc = ctypes.CDLL(None)


def _allocate(shape, dtype, aligned=False):
    """With not a byte to spare, so that ASan sees the first one that is overrun."""
    nbytes, address = math.prod(shape) * dtype.itemsize, ctypes.c_void_p()
    sizes = map(ctypes.c_size_t, (TENSOR_ALIGNMENT, nbytes))
    if _libc.posix_memalign(ctypes.byref(address), *sizes):
        raise MemoryError
    memory = (ctypes.c_char * nbytes).from_address(address.value)
    weakref.finalize(memory, _libc.free, address).atexit = False
    return np.frombuffer(memory, dtype).reshape(shape)


def _fuzz(seconds, first):
    library = ctypes.CDLL(str(_LIBRARY))
    core._try_to_open = lambda: library
    buffers.allocate, portable.on_tensor_boundary = _allocate, buffers.aligned_copy
    outcomes, end, note = Counter(), time.process_time() + seconds, FOUND / "steps.txt"
    for number in count(first):
        note.write_text(f"{number}\n")
        faulthandler.dump_traceback_later(_HUNG_SECONDS, exit=True)
        outcomes[execute(mutant(number), number)] += 1
        if time.process_time() > end:
            break
    note.unlink()
    print(f"Mutants {first} to {number}: {dict(outcomes)}")


if __name__ == "__main__":
    _fuzz(float(sys.argv[1]), int(sys.argv[2]))
