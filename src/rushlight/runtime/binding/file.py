"""A file that the core has read and verified, and the model that binding it gives."""

import os
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.format.program import ProgramFile
from rushlight.format.reader import Contents
from rushlight.runtime import cpu, xnnpack
from rushlight.runtime.backends.base import Trust, Unavailable
from rushlight.runtime.binding.failures import error_for, note_failure
from rushlight.runtime.binding.models import CoreModel, should_stop
from rushlight.runtime.binding.operators import Operators
from rushlight.runtime.binding.pool import shared_pool
from rushlight.runtime.binding.profiler import attach_profiler, wanted_timings
from rushlight.runtime.budget import Budget
from rushlight.runtime.c_tensors import Tensors
from rushlight.runtime.cache import DiskCache
from rushlight.runtime.gpu import name_gpu, open_gpu
from rushlight.runtime.library import c_string, ffi, new_options, open_core, text_of
from rushlight.runtime.trust import FORBIDDEN

GpuUse = Literal["checked", "if_faster", "unchecked"]


class Terms(NamedTuple):
    """On which a file is bound."""

    trust: Trust
    kernels: Sequence[str] = ()
    budget: Budget | None = None
    is_interpreted: bool = False
    """Whether Python will run the methods, and call the core only for regions."""
    prefers_steps: bool = False
    level: str | None = None
    """If it is one of this CPU's, no better one is used."""
    loads_no_code: bool = False
    gpu: GpuUse = "checked"
    hear_fallback: Callable[[str, str], None] | None = None
    """Told of the backend that a call has to leave, and why. It may raise."""


class CoreFile:
    def __init__(self, contents: Contents, threads: int) -> None:
        core, pool = open_core(), shared_pool(threads)
        self._error = ffi.new("char[]", core.RUSHLIGHT_ERROR_BYTES)
        self._options = options = new_options()
        options.error, options.threads, options.pool = self._error, threads, pool.pointer
        # CPython crashes if it collects a cycle in which a memoryview is still lent out. A kept
        # error's traceback makes such a cycle, and an array takes the view out of it.
        data = ffi.from_buffer(np.frombuffer(contents.data, np.uint8))
        label = c_string(contents.label)
        self._needed: list[object] = [data, pool]
        """What the core points to, for as long as it has the file or a model of it."""
        opened, host = ffi.new("rl_file **"), ffi.new("rl_host *", {"label": label})
        host.has_mapped = contents.mapping is not None
        self._check(core.rl_open(ffi.NULL, data, len(data), options, host, opened))
        self.pointer = opened[0]
        weakref.finalize(self, _close, self.pointer, self._needed).atexit = False

    def encoded_program(self) -> bytes:
        return _bytes_of(open_core().rl_program_of(self.pointer))

    def segment(self, index: int) -> bytes:
        return _bytes_of(open_core().rl_segment_of(self.pointer, index))

    def lend_weights(self, arrays: Sequence[Array]) -> None:
        """Contiguous arrays take the places of the file's weights, and are not copied."""
        self._needed += arrays, (tensors := Tensors.over(arrays))
        for index in range(len(arrays)):
            open_core().rl_lend_weight(self.pointer, index, tensors.array + index)

    def bind(self, program: ProgramFile, terms: Terms) -> CoreModel:
        """At most once."""
        core, options, operators = open_core(), self._options, Operators(program)
        paths = [ffi.new("char[]", os.fsencode(path)) for path in terms.kernels]
        own = [*cpu.host_levels()]
        levels = [*map(c_string, own[own.index(terms.level) :] if terms.level in own else own)]
        distrust = c_string(terms.trust.reason)
        lists = [ffi.new("char *[]", [*texts, ffi.NULL]) for texts in (paths, levels)]
        options.libraries, options.operators = lists[0], operators.table
        options.should_stop = should_stop
        if program.has_regions_on("xnnpack") and (name := xnnpack.library_name()):
            paths.append(ffi.new("char[]", name))
            options.xnnpack_library = paths[-1]
        if terms.trust.is_granted:
            options.allow_native = core.RUSHLIGHT_ALLOW_NATIVE
        elif terms.trust is FORBIDDEN:
            options.allow_native = core.RUSHLIGHT_FORBID_NATIVE
        host = ffi.new("rl_host *", {"levels": lists[1], "distrust": distrust})
        host.interprets = host.has_no_cap = True
        host.keeps_state = terms.is_interpreted
        host.prefers_steps, host.loads_no_code = terms.prefers_steps, terms.loads_no_code
        if terms.budget:
            options.context = context = ffi.new_handle(terms.budget)
            host.budget, host.relieve = terms.budget.counts, _relieve
            self._needed.append(context)
        self._needed.append(operators)
        handles = (function.handle for function in program.functions if function.handle)
        if terms.trust.is_granted and any(handle.backend == "vulkan" for handle in handles):
            self._needed += _offer_gpu(options, host, terms)
        made = ffi.new("rushlight_model **")
        self._check(core.rl_bind(self.pointer, options, host, made))
        if (timings := wanted_timings.get()) is not None:
            self._needed.append(attach_profiler(made[0], timings))
        return CoreModel(made[0], self._needed)

    def _check(self, status: int) -> None:
        if status:
            raise error_for(status, text_of(self._error))


def _offer_gpu(options: Any, host: Any, terms: Terms) -> list[object]:
    """Gives what the core then points to. If no GPU opens, the core tries too, and says why."""
    needed = name_gpu(options)
    options.gpu_use = getattr(open_core(), f"RUSHLIGHT_GPU_{terms.gpu.upper()}")
    with suppress(Unavailable):
        needed.append(gpu := open_gpu())
        host.gpu = gpu.pointer
    if folder := DiskCache("vulkan").lent_folder():
        needed.append(path := ffi.new("char[]", os.fsencode(folder)))
        options.cache_folder = path
    if terms.hear_fallback:
        hear, kind = partial(_hear_fallback, terms.hear_fallback), ffi.typeof(host.hear_fallback)
        needed.append(callback := ffi.callback(kind, hear, error=1, onerror=note_failure))
        host.hear_fallback = callback
    return needed


def _hear_fallback(hear: Callable[[str, str], None], backend: Any, reason: Any) -> int:
    hear(text_of(backend), text_of(reason))
    return 0


def _close(file: Any, _needed: object) -> None:
    open_core().rl_close(file)


def _bytes_of(span: Any) -> bytes:
    return bytes(ffi.buffer(span.data, span.bytes))


def _drop_idle_memory(context: Any) -> None:
    ffi.from_handle(context).drop_idle_memory()


_relieve = ffi.callback("void(void *)", _drop_idle_memory, onerror=note_failure)
