"""From a program to a Model: verify, upgrade, and bind each region to its backend."""

import os
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from numbers import Integral
from typing import NamedTuple

from rushlight.errors import BackendError, FallbackWarning, InputError
from rushlight.format.program import Handle, ProgramFile
from rushlight.format.steps import PORTABLE
from rushlight.format.verifier import verify
from rushlight.reference.interpreter import REFERENCE
from rushlight.runtime import cpu
from rushlight.runtime.backends import vulkan
from rushlight.runtime.backends.base import Backend, Callee, Trust, Unavailable
from rushlight.runtime.budget import budget_for
from rushlight.runtime.device_array import DeviceArray
from rushlight.runtime.dispatcher import Binding, Dispatcher
from rushlight.runtime.engine import CompiledEngine
from rushlight.runtime.metering import metered
from rushlight.runtime.model import Model
from rushlight.runtime.trust import FORBIDDEN, OWN, decide

_NO_PROGRAM = ProgramFile("", "", (), ())


class Request(NamedTuple):
    """What a backend is told when one model first needs it."""

    program: ProgramFile = _NO_PROGRAM
    kernels: Sequence[str] = ()
    threads: int = 1
    trust: Trust = OWN


class Tier(NamedTuple):
    """Where the regions that were compiled for one backend run, and why."""

    backend: str
    runs_on: str
    reason: str


def _native(request: Request) -> Backend:
    if request.trust is FORBIDDEN:  # which rules out even the application's own libraries
        request.trust.require()
    if os.name != "posix":
        raise Unavailable("this release loads machine code only on POSIX systems.")
    from rushlight.runtime.backends.native.backend import NativeBackend

    return NativeBackend(request.program.libraries, request.kernels, request.threads, request.trust)


def _portable(request: Request) -> Backend:
    from rushlight.runtime.backends.portable import PortableBackend

    return PortableBackend(request.program, request.threads)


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
    PORTABLE: _portable,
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
    max_memory: int | None = None,
    excuses: Callable[[str, str], bool] | None = None,
) -> Model:
    """As load(), for a program that is already in memory.

    `excuses` is told each backend that falls back and why, and says whether it may do so quietly.
    """
    trust, count = decide(program, allow_native), thread_count(threads)
    # Refusing one's own file's code is no reason to doubt its appetite.
    budget = budget_for(max_memory, trust.is_granted or decide(program, None).is_granted)
    verify(program)
    program = up_to_date(program)
    binder = _Binder(Request(program, kernels, count, trust))
    interpreter = Dispatcher(program, metered(budget, binder.bind_all), binder.bind_steps)
    for backend, tier, reason in binder.fallbacks:
        is_chosen = reason.startswith(FORBIDDEN.reason) and (tier == PORTABLE or not strict)
        if is_chosen or (excuses and excuses(backend, reason)):
            continue
        is_partial = any(handle.backend == backend for handle, _ in interpreter.regions.values())
        where = "for some regions here" if is_partial else "here"
        fall_back(program, f"{backend} backend {where}", reason, strict, depth=6, tier=tier)
    return Model(CompiledEngine(interpreter, budget))


def fall_back(
    program: ProgramFile, what: str, reason: str, strict: bool, depth: int, tier: str = REFERENCE
) -> None:
    problem = f"The model {program.name!r} cannot use its {what}"
    if strict:
        raise BackendError(f"{problem}, and strict=True forbids falling back: {reason}")
    backend = "portable" if tier == PORTABLE else "much slower reference"
    message = f"{problem}, so it falls back to the {backend} backend: {reason}"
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


def fallback_of(request: Request, handle: Handle, reason: str) -> Tier:
    """For a region that its own backend cannot take."""
    if handle.steps is None:
        if request.program.format_version == 1 and handle.backend != "custom":
            reason += " A format 1 file has no steps for `portable`: `rushlight upgrade` adds them."
    elif handle.backend != PORTABLE:
        try:
            open_backend(request, PORTABLE)
            return Tier(handle.backend, PORTABLE, reason)
        except Unavailable as obstacle:
            reason += f" Nor can `portable` run: {obstacle}"
    return Tier(handle.backend, REFERENCE, reason)


class _Binder:
    def __init__(self, request: Request) -> None:
        self._request, self._backend = request, cache(partial(open_backend, request))
        functions = enumerate(request.program.functions)
        self._handles = {i: f.handle for i, f in functions if f.handle is not None}
        self._bound: dict[int, Binding] = {}
        self.fallbacks: dict[Tier, None] = {}

    def bind_all(self) -> dict[int, Binding]:
        """By function. Objects are bound before the kernels that take them."""
        for index, handle in sorted(self._handles.items(), key=lambda item: bool(item[1].objects)):
            try:
                self._bound[index] = self._bind(handle)
            except Unavailable as reason:
                if steps := self.bind_steps(handle):
                    self._bound[index] = steps
                self.fallbacks[fallback_of(self._request, handle, str(reason))] = None
        return self._bound

    def bind_steps(self, handle: Handle) -> Binding | None:
        if handle.steps is not None:
            with suppress(Unavailable):
                return self._bind(replace(handle, backend=PORTABLE))
        return None

    def _bind(self, handle: Handle) -> Binding:
        weights = [self._request.program.weights[parameter] for parameter in handle.parameters]
        regions = {i: self._bound[i].region for i in handle.objects if i in self._bound}
        objects = [Callee(i, self._handles[i], regions.get(i)) for i in handle.objects]
        return Binding(handle, self._backend(handle.backend).bind(handle, weights, objects))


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
