"""Finds the machine code for a handle's kernel id."""

from collections.abc import Sequence
from functools import cached_property, partial

from rushlight.errors import BackendError
from rushlight.format.program import Handle, KernelId, Library, Weight
from rushlight.runtime import cpu
from rushlight.runtime.backends.base import (
    BoundRegion,
    Callee,
    Trust,
    Unavailable,
    describe_failure,
)
from rushlight.runtime.backends.kernels.externals import Externals
from rushlight.runtime.backends.kernels.pool import shared_pool
from rushlight.runtime.backends.kernels.region import Kernel, KernelRegion
from rushlight.runtime.backends.native.library import (
    KernelLibrary,
    LoadError,
    load_library,
    load_library_file,
)

_NAME_THE_LIBRARY = (
    "the model was saved with its kernels in a separate library. "
    "Give that library's path with load(..., kernels=PATH) or --kernels."
)


class NativeBackend:
    """The registry of one load: the libraries that the application gave, then the file's own.

    None of the file's code is loaded until a region is bound.
    """

    def __init__(
        self, libraries: Sequence[Library], paths: Sequence[str], threads: int, trust: Trust
    ) -> None:
        self._threads, self._trust = threads, trust
        self._platform, self._levels = cpu.host_platform(), cpu.host_levels()
        runnable = [
            library
            for library in libraries
            if library.platform == self._platform and set(library.levels) & set(self._levels)
        ]
        self._codes = [library.code for library in runnable if library.code is not None]
        if not paths:
            if not runnable:
                raise self._wrong_machine(libraries)
            if not self._codes and not trust.is_granted:
                raise Unavailable(_NAME_THE_LIBRARY)
            trust.require()
        self._given = {path: load_library_file(path) for path in paths}
        offered = {level for library in runnable for level in library.levels}
        self._choices = [level for level in self._levels if level in offered or paths]
        self._load_failure: str | None = None

    def bind(
        self, handle: Handle, weights: Sequence[Weight], objects: Sequence[Callee] = ()
    ) -> BoundRegion:
        name = _as_libraries_spell_it(handle.kernel)
        holders = [*self._given_holders(name), *(x for x in self._embedded if name in x.kernels)]
        for level in self._choices:
            for library in holders:
                if level in library.kernels[name]:
                    externals = Externals(handle, library.find, objects) if objects else None
                    borrows_threads = externals is not None and externals.workers() is not None
                    pool = shared_pool(library, 1 if borrows_threads else self._threads)
                    entry = library.kernels[name][level]
                    failure = partial(describe_failure, handle)
                    kernel = Kernel(entry, library, handle.memory.block_count, failure)
                    return KernelRegion(handle, weights, kernel, pool, externals)
        if holders:
            levels = [level for library in holders for level in library.kernels[name]]
            raise self._wrong_machine([Library(self._platform, tuple(levels), None)])
        if self._codes:
            self._trust.require()
        if self._load_failure is not None:
            raise Unavailable(f"its machine code cannot be loaded ({self._load_failure}).")
        raise self._missing(handle.kernel)

    @cached_property
    def _embedded(self) -> list[KernelLibrary]:
        libraries = []
        for code in self._codes if self._trust.is_granted else ():
            try:
                libraries.append(load_library(code, "The file's machine code"))
            except (LoadError, BackendError) as error:
                self._load_failure = str(error).rstrip(".")
        return libraries

    def _given_holders(self, name: str) -> list[KernelLibrary]:
        """A stranger's file may have borrowed the kernel's id, and lie about its buffers."""
        holders = {path: x for path, x in self._given.items() if name in x.loaded.kernels}
        willing = [
            library
            for library, files in holders.values()
            if self._trust.is_granted or files is None or self._trust.digest in files
        ]
        if holders and not willing:
            names = ", ".join(holders)
            raise Unavailable(f"{names} was saved with another file, and {self._trust.reason}")
        return willing

    def _wrong_machine(self, libraries: Sequence[Library]) -> Unavailable:
        built = "; ".join(f"{each.platform} ({', '.join(each.levels)})" for each in libraries)
        return Unavailable(
            f"it has machine code for {built or 'no platform'}, and this machine is "
            f"{self._platform} ({', '.join(self._levels)}). "
            f"Compile it again with `--target {self._platform}`."
        )

    def _missing(self, kernel: KernelId) -> BackendError:
        for path, (library, _) in self._given.items():
            for other in library.kernels:
                if _is_another_version(other, kernel):
                    return BackendError(
                        f"The model needs the kernel {kernel}, but {path} holds {other}, from "
                        "another version of the model. Give the library saved with this file."
                    )
        if self._given:
            held = sorted({name for each in self._given.values() for name in each.loaded.kernels})
            return BackendError(
                f"The model needs the kernel {kernel}, which is not in {', '.join(self._given)} "
                f"(found: {', '.join(held[:3]) or 'none'}{', ...' * (len(held) > 3)}). "
                "Give the library saved with this file."
            )
        if self._embedded:
            return BackendError(f"The file's code lacks the kernel {kernel}. Compile it again.")
        return BackendError(f"The kernel {kernel} is not registered: {_NAME_THE_LIBRARY}")


def _as_libraries_spell_it(kernel: KernelId) -> str:
    """The id as it reads back from a C string."""
    return str(kernel).encode("utf-8", "surrogatepass").decode("utf-8", "replace")


def _is_another_version(name: str, kernel: KernelId) -> bool:
    stem = name.rpartition("#")[0]
    return stem.startswith(f"{kernel.model}@") and stem.endswith(f"/{kernel.method}")
