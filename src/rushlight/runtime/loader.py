"""From a program to a Model: verify, upgrade, and bind each region to its backend."""

import os
import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from numbers import Integral
from typing import NamedTuple

from rushlight.errors import BackendError, FallbackWarning, InputError
from rushlight.format.program import Library, ProgramFile
from rushlight.format.verifier import verify
from rushlight.runtime import cpu
from rushlight.runtime.backends import vulkan
from rushlight.runtime.backends.base import Backend, BoundRegion, Callee, Trust, Unavailable
from rushlight.runtime.device_array import DeviceArray
from rushlight.runtime.dispatcher import Dispatcher
from rushlight.runtime.engine import CompiledEngine
from rushlight.runtime.model import Model
from rushlight.runtime.trust import FORBIDDEN, OWN, decide


class Request(NamedTuple):
    """What a backend is told when one model first needs it."""

    libraries: Sequence[Library] = ()
    kernels: Sequence[str] = ()
    threads: int = 1
    trust: Trust = OWN


def _native(request: Request) -> Backend:
    if request.trust is FORBIDDEN:  # which rules out even the application's own libraries
        request.trust.require()
    if os.name != "posix":
        raise Unavailable("this release loads machine code only on POSIX systems.")
    from rushlight.runtime.backends.native.backend import NativeBackend

    return NativeBackend(request.libraries, request.kernels, request.threads, request.trust)


def _xnnpack(request: Request) -> Backend:
    from rushlight.runtime.backends.xnnpack.backend import XnnpackBackend
    from rushlight.runtime.backends.xnnpack.library import find_library

    find_library()
    return XnnpackBackend(request.threads)


def _vulkan(request: Request) -> Backend:
    request.trust.require()
    device = vulkan.open_device()
    from rushlight.runtime.backends.vulkan.backend import VulkanBackend

    return VulkanBackend(device, DeviceArray.adopt)


def _custom(request: Request) -> Backend:
    from rushlight.runtime.backends.custom import CustomBackend

    return CustomBackend()


BACKENDS: dict[str, Callable[[Request], Backend]] = {
    "native": _native,
    "xnnpack": _xnnpack,
    "vulkan": _vulkan,
}
"""The run halves of those that a user may choose. Each is imported when a region needs it.

Opening one runs nothing of the file's, and raises Unavailable if no region could be bound to it.
`inspect` goes by that.
"""


def instantiate(
    program: ProgramFile,
    *,
    threads: int | None = None,
    kernels: Sequence[str] = (),
    allow_native: bool | None = None,
    strict: bool = False,
    excuses: Callable[[str, str], bool] | None = None,
) -> Model:
    """As load(), for a program that is already in memory.

    `excuses` is told each backend that falls back and why, and says whether it may do so quietly.
    """
    trust = decide(program, allow_native)
    request = Request(program.libraries, kernels, thread_count(threads), trust)
    verify(program)
    program = up_to_date(program)
    regions, reasons = _bind_regions(program, request)
    interpreter = Dispatcher(program, regions)
    for backend, reason in reasons:
        is_chosen = reason == FORBIDDEN.reason and not strict
        if is_chosen or (excuses and excuses(backend, reason)):
            continue
        handles = (program.functions[index].handle for index in regions)
        is_partial = any(handle and handle.backend == backend for handle in handles)
        where = "for some regions here" if is_partial else "here"
        fall_back(program, f"{backend} backend {where}", reason, strict, depth=6)
    return Model(CompiledEngine(interpreter))


def fall_back(program: ProgramFile, what: str, reason: str, strict: bool, depth: int) -> None:
    problem = f"The model {program.name!r} cannot use its {what}"
    if strict:
        raise BackendError(f"{problem}, and strict=True forbids falling back: {reason}")
    message = f"{problem}, so it falls back to the much slower reference backend: {reason}"
    warnings.warn(message, FallbackWarning, stacklevel=depth)


def up_to_date(program: ProgramFile) -> ProgramFile:
    """A verified program, upgraded if it is old. A current one pays for nothing, not the import."""
    if not program.is_outdated:
        return program
    from rushlight.format.upgraders import upgrade

    return upgrade(program)


def open_backend(request: Request, name: str) -> Backend:
    if (opener := {**BACKENDS, "custom": _custom}.get(name)) is None:
        raise Unavailable("this release does not have that backend. Upgrade Rushlight.")
    return opener(request)


def _bind_regions(
    program: ProgramFile, request: Request
) -> tuple[dict[int, BoundRegion], list[tuple[str, str]]]:
    """The regions by function, and each distinct backend and reason for which one fell back."""
    backend = cache(partial(open_backend, request))
    regions: dict[int, BoundRegion] = {}
    reasons: dict[tuple[str, str], None] = {}
    # Objects are bound before the kernels that take them.
    handles = {i: f.handle for i, f in enumerate(program.functions) if f.handle is not None}
    for index, handle in sorted(handles.items(), key=lambda item: bool(item[1].objects)):
        weights = [program.weights[parameter] for parameter in handle.parameters]
        objects = [Callee(i, handles[i], regions.get(i)) for i in handle.objects]
        try:
            regions[index] = backend(handle.backend).bind(handle, weights, objects)
        except Unavailable as reason:
            reasons[handle.backend, str(reason)] = None
    return regions, list(reasons)


def thread_count(threads: object) -> int:
    if threads is None:
        return min(cpu.usable_cores(), cpu.MAX_THREADS)
    count = int(threads) if isinstance(threads, Integral) and not isinstance(threads, bool) else 0
    if 1 <= count <= cpu.MAX_THREADS:
        return count
    raise InputError(
        f"threads must be a whole number from 1 to {cpu.MAX_THREADS}, or None for every core, "
        f"not {threads!r}."
    )
