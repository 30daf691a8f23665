"""From a file to a Model: read, verify, and bind each region to its backend."""

import os
import warnings
from collections.abc import Callable, Iterable
from numbers import Integral
from typing import TypeAlias

from rushlight.errors import BackendError, FallbackWarning, InputError
from rushlight.format.mapping import reading
from rushlight.format.program import ProgramFile
from rushlight.format.reader import Source, read_program
from rushlight.format.recognition import is_pytorch_file
from rushlight.format.verifier import verify
from rushlight.reference.interpreter import Interpreter
from rushlight.runtime import cpu
from rushlight.runtime.backends import vulkan
from rushlight.runtime.backends.base import Backend, BoundRegion, Callee, Unavailable
from rushlight.runtime.engine import CompiledEngine
from rushlight.runtime.model import Model
from rushlight.runtime.pickling import Provenance

Kernels: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

MAX_THREADS = 1024


def load(
    path_or_bytes: Source,
    *,
    threads: int | None = None,
    kernels: Kernels | None = None,
    allow_native: bool = True,
    strict: bool = False,
) -> Model:
    """Opens a .rush file, or one of PyTorch Mobile's .ptl files.

    Args:
        path_or_bytes: The file's path, or its contents.
        threads: How many threads a call may use. By default, every core that the process may.
        kernels: The path of a kernel library that was saved separately, or several paths.
        allow_native: If false, none of the file's machine code is loaded.
        strict: If true, a region that cannot run on its backend is an error, not a warning.
    """
    paths, provenance = _paths(kernels), None
    if isinstance(path_or_bytes, str | os.PathLike):
        libraries = list(map(os.path.abspath, paths))
        provenance = Provenance.of(
            path_or_bytes,
            threads=threads,
            kernels=libraries,
            allow_native=allow_native,
            strict=strict,
        )
    if is_pytorch_file(path_or_bytes):
        model = _open_mobile_file(path_or_bytes, _thread_count(threads), strict)
    else:
        file = read_program(path_or_bytes)
        model = reading(file.mapping, _instantiate, file, threads, paths, allow_native, strict)
    model.provenance = provenance
    return model


def instantiate(
    program: ProgramFile,
    *,
    threads: int | None = None,
    kernels: Kernels | None = None,
    allow_native: bool = True,
    strict: bool = False,
    excuses: Callable[[str, str], bool] | None = None,
) -> Model:
    """As load(), for a program that is already in memory.

    `excuses` is told each backend that falls back and why, and says whether it may do so quietly.
    """
    return _instantiate(program, threads, kernels, allow_native, strict, excuses)


def _instantiate(
    program: ProgramFile,
    threads: int | None,
    kernels: Kernels | None,
    allow_native: bool,
    strict: bool,
    excuses: Callable[[str, str], bool] | None = None,
) -> Model:
    backends = _Backends(program, _thread_count(threads), _paths(kernels), allow_native)
    verify(program)
    program = up_to_date(program)
    regions, reasons = _bind_regions(program, backends)
    interpreter = Interpreter(program, regions)
    for backend, reason in reasons:
        if excuses and excuses(backend, reason):
            continue
        handles = (program.functions[index].handle for index in regions)
        is_partial = any(handle and handle.backend == backend for handle in handles)
        where = "for some regions here" if is_partial else "here"
        _fall_back(program, f"{backend} backend {where}", reason, strict, depth=5)
    return Model(CompiledEngine(interpreter))


def _open_mobile_file(source: Source, threads: int, strict: bool) -> Model:
    from rushlight.mobile.engine import ScriptEngine, pack_layers
    from rushlight.mobile.reader import read_mobile_file

    file = read_mobile_file(source)
    if reason := pack_layers(file.layers, threads):
        _fall_back(file.program, "xnnpack backend here", reason, strict, depth=4)
    return Model(ScriptEngine(file))


def _fall_back(program: ProgramFile, what: str, reason: str, strict: bool, depth: int) -> None:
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


class _Backends:
    """Makes each backend's run half when a region first needs it."""

    def __init__(
        self, program: ProgramFile, threads: int, kernels: list[str], allow_native: bool
    ) -> None:
        self._program = program
        self._threads = threads
        self._kernels = kernels
        self._allow_native = allow_native
        self._made: dict[str, Backend] = {}

    def find(self, backend: str) -> Backend:
        if backend not in self._made:
            self._made[backend] = self._make(backend)
        return self._made[backend]

    def _make(self, backend: str) -> Backend:
        if backend == "custom":
            from rushlight.runtime.backends.custom import CustomBackend

            return CustomBackend()
        if backend == "xnnpack":
            from rushlight.runtime.backends.xnnpack.backend import XnnpackBackend

            return XnnpackBackend(self._threads)
        if backend not in ("native", "vulkan"):
            raise Unavailable("this release does not have that backend. Upgrade Rushlight.")
        if not self._allow_native:
            raise Unavailable("allow_native=False forbids machine code and shaders.")
        if backend == "vulkan":
            device = vulkan.open_device()
            from rushlight.runtime.backends.vulkan.backend import VulkanBackend

            return VulkanBackend(device)
        if os.name != "posix":
            raise Unavailable("this release loads machine code only on POSIX systems.")
        from rushlight.runtime.backends.native.backend import NativeBackend

        return NativeBackend(self._program.libraries, self._kernels, self._threads)


def _bind_regions(
    program: ProgramFile, backends: _Backends
) -> tuple[dict[int, BoundRegion], list[tuple[str, str]]]:
    """The regions by function, and each distinct backend and reason for which one fell back."""
    regions: dict[int, BoundRegion] = {}
    reasons: dict[tuple[str, str], None] = {}
    # Objects are bound before the kernels that take them.
    handles = {i: f.handle for i, f in enumerate(program.functions) if f.handle is not None}
    for index, handle in sorted(handles.items(), key=lambda item: bool(item[1].objects)):
        weights = [program.weights[parameter] for parameter in handle.parameters]
        objects = [Callee(i, handles[i], regions.get(i)) for i in handle.objects]
        try:
            regions[index] = backends.find(handle.backend).bind(handle, weights, objects)
        except Unavailable as reason:
            reasons[handle.backend, str(reason)] = None
    return regions, list(reasons)


def _thread_count(threads: object) -> int:
    if threads is None:
        return min(cpu.usable_cores(), MAX_THREADS)
    count = int(threads) if isinstance(threads, Integral) and not isinstance(threads, bool) else 0
    if 1 <= count <= MAX_THREADS:
        return count
    raise InputError(
        f"threads must be a whole number from 1 to {MAX_THREADS}, or None for every core, "
        f"not {threads!r}."
    )


def _paths(kernels: Kernels | None) -> list[str]:
    if kernels is None:
        return []
    paths: list[object] = [kernels]
    if isinstance(kernels, Iterable) and not isinstance(kernels, str | bytes):
        paths = list(kernels)
    names = [os.fsdecode(path) for path in paths if isinstance(path, str | os.PathLike)]
    if len(names) != len(paths):
        raise InputError("kernels must be the path of a kernel library, or a list of such paths.")
    return names
