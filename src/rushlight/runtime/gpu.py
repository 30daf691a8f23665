"""The GPU that every model in the process shares, and tensors in its memory."""

import os
import weakref
from typing import Any

from rushlight.errors import BackendError, ExecutionError
from rushlight.format.dtypes import Array
from rushlight.runtime.backends.base import Unavailable
from rushlight.runtime.c_tensors import Tensors
from rushlight.runtime.library import ffi, new_options, open_core, text_of
from rushlight.runtime.locks import ForkSafeLock

DEVICE_VARIABLE, LIBRARY_VARIABLE = "RUSHLIGHT_VULKAN_DEVICE", "RUSHLIGHT_VULKAN_LIBRARY"

_gpus: dict[tuple[str, ...], "Gpu"] = {}
_lock = ForkSafeLock()


class Gpu:
    def __init__(self) -> None:
        """Raises Unavailable."""
        core, options, made = open_core(), new_options(), ffi.new("rl_gpu **")
        self._names = name_gpu(options)
        options.error = error = _new_error()
        if core.rl_open_gpu(options, made):
            raise Unavailable(text_of(error))
        self.pointer, self.process = made[0], os.getpid()
        # At exit a daemon thread may still be using it.
        weakref.finalize(self, core.rl_close_gpu, self.pointer).atexit = False
        self.facts = core.rl_facts_of(self.pointer)
        self.name, self.kind = text_of(self.facts.name), text_of(self.facts.kind)

    def upload(self, array: Array) -> "Resident":
        made, error, given = ffi.new("rl_resident **"), _new_error(), Tensors.over([array])
        _check(open_core().rl_upload(self.pointer, given.array, made, error), error)
        return Resident(made[0])


class Resident:
    def __init__(self, pointer: Any) -> None:
        self.pointer = pointer
        weakref.finalize(self, open_core().rl_drop_resident, pointer).atexit = False

    def download(self, array: Array) -> None:
        error, given = _new_error(), Tensors.over([array])
        _check(open_core().rl_download(self.pointer, given.array, error), error)


def open_gpu() -> Gpu:
    """One that was lost is opened again. Raises Unavailable."""
    settings = _settings()
    with _lock:
        if any(gpu.process != os.getpid() for gpu in _gpus.values()):
            raise BackendError(
                "Vulkan cannot be used after fork, once the parent process has used it. Start the "
                "process with multiprocessing's 'spawn' method, and load the model there."
            )
        if settings not in _gpus or _gpus[settings].facts.is_lost:
            _gpus[settings] = Gpu()
        return _gpus[settings]


def name_gpu(options: Any) -> list[object]:
    """As the environment does. It gives what the options then point to."""
    texts = [ffi.new("char[]", os.fsencode(x)) if x else ffi.NULL for x in _settings()]
    options.vulkan_library, options.vulkan_device = texts
    return texts


def _settings() -> tuple[str, ...]:
    return tuple(os.environ.get(name, "").strip() for name in (LIBRARY_VARIABLE, DEVICE_VARIABLE))


def _new_error() -> Any:
    return ffi.new("char[]", open_core().RUSHLIGHT_ERROR_BYTES)


def _check(status: int, error: Any) -> None:
    if status:
        kind = BackendError if status == open_core().RUSHLIGHT_CANNOT_BIND else ExecutionError
        raise kind(f"A DeviceArray cannot be moved: {text_of(error)}")
