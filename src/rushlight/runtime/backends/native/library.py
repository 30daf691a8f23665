"""Loads kernel libraries from their bytes, once for each distinct content."""

import hashlib
import os
import struct
import tempfile
import weakref
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from rushlight.errors import BackendError
from rushlight.format.seal import unseal
from rushlight.runtime.backends.base import Pointer
from rushlight.runtime.backends.kernels.abi import ABI_VERSION, Entry, ffi

# cffi's own dlopen never unloads a library.
_process = ffi.dlopen(None)
# Fetched now, because looking one up clears the error that another has left.
_dlopen: Callable[[bytes, int], Pointer] = _process.dlopen
_dlsym: Callable[[Pointer, bytes], Pointer] = _process.dlsym
_dlclose, _dlerror = _process.dlclose, _process.dlerror

_ELF_HEADER = struct.Struct("<32xQ14xHH")  # where the program headers are, their size and count
_ELF_SEGMENT = struct.Struct("<8xQ16xQ")  # a segment's offset and size in the file
_REMEDY = "Give the library that Program.save(path, kernels=...) wrote for this platform."

_loaded: weakref.WeakValueDictionary[bytes, "KernelLibrary"] = weakref.WeakValueDictionary()


class LoadError(Exception):
    """The system would not load a library. The message is the system's reason."""


class KernelLibrary:
    """A loaded library. It is unloaded when the last region or pool that uses it goes."""

    family = "kernels"

    def __init__(self, code: bytes | memoryview, label: str) -> None:
        handle, descriptor = _open(code)
        # At exit a daemon thread may still be inside it.
        weakref.finalize(self, _unload, handle, descriptor).atexit = False
        self._handle = handle
        if not (table := ffi.cast("const rl_library *", _dlsym(handle, b"rushlight_library"))):
            raise BackendError(f"{label} is not a library of Rushlight kernels. {_REMEDY}")
        if table.abi_version != ABI_VERSION:
            raise BackendError(
                f"{label} has kernel ABI version {table.abi_version}, and this release uses "
                f"version {ABI_VERSION}. Compile the model again with this release."
            )
        self.create_pool: Callable[[int], Pointer] = table.create_pool
        self.destroy_pool: Callable[[Pointer], None] = table.destroy_pool
        self.parallel_for: Pointer = table.parallel_for
        self.kernels: dict[str, dict[str, Entry]] = {}
        """Entry points by kernel id, and then by CPU level."""
        for kernel in (table.kernels[index] for index in range(table.kernel_count)):
            self.kernels.setdefault(_text(kernel.id), {})[_text(kernel.level)] = kernel.run

    def find(self, name: str) -> Pointer:
        """The address of a function in the library's glue."""
        if not (address := _dlsym(self._handle, name.encode())):
            raise BackendError(f"The model's machine code lacks {name}. Compile it again.")
        return address


class NamedLibrary(NamedTuple):
    """One that the application gave."""

    loaded: KernelLibrary
    files: Collection[bytes] | None
    """The digests of the files that it was built for, if it says."""


def load_library(code: bytes | memoryview, label: str) -> KernelLibrary:
    digest = hashlib.sha256(code).digest()
    if (library := _loaded.get(digest)) is None:
        library = _loaded[digest] = KernelLibrary(code, label)
    return library


def load_library_file(path: str) -> NamedLibrary:
    """Goes by content: given a path it has seen, dlopen would return what was there before."""
    try:
        with open(path, "rb") as file:
            code, files = unseal(file.read(os.fstat(file.fileno()).st_size))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise BackendError(f"Cannot read the kernel library {path}: {cause}. {_REMEDY}") from error
    try:
        return NamedLibrary(load_library(code, path), files)
    except LoadError as error:
        raise BackendError(f"{path} cannot be loaded as a library: {error}. {_REMEDY}") from None


def _text(pointer: Pointer) -> str:
    return str(ffi.string(pointer), "utf-8", "replace")


def _open(code: bytes | memoryview) -> tuple[Pointer, int | None]:
    """The library's handle, and a descriptor that must stay open for as long as it is loaded."""
    if _is_truncated(code):
        raise LoadError("it is truncated")
    _expose_system_libraries()
    if hasattr(os, "memfd_create"):
        with suppress(OSError, LoadError):  # a sandbox may forbid this route and allow the next
            return _open_from_memory(code)
    try:
        with tempfile.NamedTemporaryFile(prefix=f"rushlight-{os.urandom(8).hex()}-") as file:
            file.write(code)
            file.flush()
            return _open_path(file.name), None
    except OSError as error:
        raise LoadError(f"no temporary file can be written ({error})") from error


def _open_from_memory(code: bytes | memoryview) -> tuple[Pointer, int]:
    descriptor = os.memfd_create("rushlight-kernels")
    try:
        with open(descriptor, "wb", closefd=False) as file:
            file.write(code)
        return _open_path(_path_of(descriptor)), descriptor
    except BaseException:
        os.close(descriptor)
        raise


def _path_of(descriptor: int) -> str:
    return f"/proc/self/fd/{descriptor}"


def _open_path(path: str) -> Pointer:
    if not (handle := _dlopen(os.fsencode(path), os.RTLD_NOW | os.RTLD_LOCAL)):
        raise LoadError(_text(_dlerror()).removeprefix(f"{path}: "))
    return handle


def _unload(handle: Pointer, descriptor: int | None) -> None:
    _dlclose(handle)
    if descriptor is None:
        return
    # Some C libraries never unload. There the descriptor stays open, because a later library
    # that got its number would have the same path, and dlopen would return this one.
    if still_loaded := _dlopen(os.fsencode(_path_of(descriptor)), os.RTLD_NOW | os.RTLD_NOLOAD):
        _dlclose(still_loaded)
    else:
        os.close(descriptor)


def _is_truncated(code: bytes | memoryview) -> bool:
    """The dynamic linker would map the missing part, and the process would die touching it."""
    if code[:6] != b"\x7fELF\x02\x01":
        return False
    try:
        start, size, count = _ELF_HEADER.unpack_from(code)
        segments = [_ELF_SEGMENT.unpack_from(code, start + size * i) for i in range(count)]
    except (struct.error, OverflowError):
        return True
    return any(offset + length > len(code) for offset, length in segments)


@cache
def _expose_system_libraries() -> None:
    """Kernels name no libraries. Where these two do not exist, the C library holds their part."""
    for name in (b"libm.so.6", b"libpthread.so.0"):
        _dlopen(name, os.RTLD_NOW | os.RTLD_GLOBAL)
