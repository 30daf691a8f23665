"""Finds the machine code for a handle's kernel id."""

from collections.abc import Sequence

from rushlight.errors import BackendError
from rushlight.format.program import Handle, KernelId, Library, Weight
from rushlight.runtime import cpu
from rushlight.runtime.backends.base import BoundRegion, Callee, Unavailable
from rushlight.runtime.backends.native.library import (
    KernelLibrary,
    LoadError,
    load_library,
    load_library_file,
)
from rushlight.runtime.kernels.externals import Externals
from rushlight.runtime.kernels.pool import shared_pool
from rushlight.runtime.kernels.region import NativeRegion


class NativeBackend:
    """The registry of one load: the libraries that the application gave, then the file's own."""

    def __init__(self, libraries: Sequence[Library], paths: Sequence[str], threads: int) -> None:
        self._declared, self._threads = libraries, threads
        self._platform, self._levels = cpu.host_platform(), cpu.host_levels()
        self._given = {path: load_library_file(path) for path in paths}
        self._runnable = [
            library
            for library in libraries
            if library.platform == self._platform and set(library.levels) & set(self._levels)
        ]
        offered = {level for library in self._runnable for level in library.levels}
        self._choices = [level for level in self._levels if level in offered or paths]
        self._embedded: list[KernelLibrary] = []
        self._load_failure: str | None = None
        for library in self._runnable:
            if library.code is not None:
                try:
                    self._embedded.append(load_library(library.code, "The file's machine code"))
                except (LoadError, BackendError) as error:
                    self._load_failure = str(error).rstrip(".")

    def bind(
        self, handle: Handle, weights: Sequence[Weight], objects: Sequence[Callee] = ()
    ) -> BoundRegion:
        name = _as_libraries_spell_it(handle.kernel)
        holders = [lib for lib in (*self._given.values(), *self._embedded) if name in lib.kernels]
        for level in self._choices:
            for library in holders:
                if level in library.kernels[name]:
                    externals = Externals(handle, library, objects) if objects else None
                    borrows_threads = externals is not None and externals.workers() is not None
                    pool = shared_pool(library, 1 if borrows_threads else self._threads)
                    entry = library.kernels[name][level]
                    return NativeRegion(handle, weights, library, entry, pool, externals)
        if holders:
            levels = [level for library in holders for level in library.kernels[name]]
            raise self._wrong_machine([Library(self._platform, tuple(levels), None)])
        if self._load_failure is not None:
            raise Unavailable(f"its machine code cannot be loaded ({self._load_failure}).")
        if not self._runnable and not self._given:
            raise self._wrong_machine(self._declared)
        raise self._missing(handle.kernel)

    def _wrong_machine(self, libraries: Sequence[Library]) -> Unavailable:
        built = "; ".join(f"{each.platform} ({', '.join(each.levels)})" for each in libraries)
        return Unavailable(
            f"it has machine code for {built or 'no platform'}, and this machine is "
            f"{self._platform} ({', '.join(self._levels)}). "
            f"Compile it again with `--target {self._platform}`."
        )

    def _missing(self, kernel: KernelId) -> BackendError:
        for path, library in self._given.items():
            for other in library.kernels:
                if _is_another_version(other, kernel):
                    return BackendError(
                        f"The model needs the kernel {kernel}, but {path} holds {other}, from "
                        "another version of the model. Give the library saved with this file."
                    )
        if self._given:
            held = sorted({name for library in self._given.values() for name in library.kernels})
            return BackendError(
                f"The model needs the kernel {kernel}, which is not in {', '.join(self._given)} "
                f"(found: {', '.join(held[:3]) or 'none'}{', ...' * (len(held) > 3)}). "
                "Give the library saved with this file."
            )
        if self._embedded:
            return BackendError(f"The file's code lacks the kernel {kernel}. Compile it again.")
        return BackendError(
            f"The kernel {kernel} is not registered: the model was saved with its kernels in a "
            "separate library. Give that library's path with load(..., kernels=PATH) or --kernels."
        )


def _as_libraries_spell_it(kernel: KernelId) -> str:
    """The id as it reads back from a C string."""
    return str(kernel).encode("utf-8", "surrogatepass").decode("utf-8", "replace")


def _is_another_version(name: str, kernel: KernelId) -> bool:
    stem = name.rpartition("#")[0]
    return stem.startswith(f"{kernel.model}@") and stem.endswith(f"/{kernel.method}")
