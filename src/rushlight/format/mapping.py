"""A mapped file, which another program may overwrite or shorten in place at any time.

Its user brackets each use, and learns of a change before or after. Touching a page that the file
no longer has raises SIGBUS, so a handler puts zeros there, for the bracket to report.
"""

import ctypes
import mmap
import os
import signal
import threading
import weakref
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from rushlight.errors import FileError
from rushlight.format.alignment import address_of

LEAST_BYTES = 4 << 20
"""A smaller file is better copied: there is little to share, and a call is too short to bracket."""

Result = TypeVar("Result")

_HEADER_BYTES = 256
_MAP_FIXED = 0x10
_SIGACTION_BYTES = 256


class Stamp(NamedTuple):
    contents: tuple[int, int]
    """Its size, and when it was last written."""
    touched: int
    """This also moves when the file is only renamed, replaced or given other permissions."""


class MappedFile:
    def __init__(self, descriptor: int, name: str, is_whole: Callable[[memoryview], bool]) -> None:
        """`is_whole` says whether the contents match the checksum in their header."""
        self._name, self._descriptor, self._is_whole = name, os.dup(descriptor), is_whole
        weakref.finalize(self, os.close, self._descriptor).atexit = False
        self._is_lost = False
        self._known = self.stamp()
        self.data = memoryview(mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ))
        _FAULTS.watch(self)
        self._header = bytes(self.data[:_HEADER_BYTES])

    def stamp(self) -> Stamp:
        try:
            status = os.fstat(self._descriptor)
        except OSError:  # as when a network's server has deleted it
            return Stamp((-1, -1), -1)
        return Stamp((status.st_size, status.st_mtime_ns), status.st_ctime_ns)

    def begin(self) -> Stamp:
        """Raises unless the contents are those that were loaded."""
        now = self.stamp()
        # The header too, since some file systems keep times only to the second.
        is_alike = now.contents[0] == len(self.data) and self.data[:_HEADER_BYTES] == self._header
        if self._is_lost or not (is_alike and (now == self._known or self._is_whole(self.data))):
            raise self._changed()
        self._known = now
        return now

    def end(self, began: Stamp) -> None:
        """Raises unless they have stayed so since `begin`."""
        now = self.stamp()
        if now != began and (now.contents != began.contents or not self._is_as_loaded()):
            self._is_lost = True  # for good, since what was read meanwhile may have been kept
        if self._is_lost:
            raise self._changed()

    def _is_as_loaded(self) -> bool:
        return self.data[:_HEADER_BYTES] == self._header and self._is_whole(self.data)

    def detach_if_changed(self) -> bool:
        """Maps zeros in the file's place."""
        if self.stamp().contents == self._known.contents:
            return False
        self._is_lost = True
        start = ctypes.c_void_p(address_of(np.frombuffer(self.data, np.uint8)))
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED
        size, offset = ctypes.c_size_t(len(self.data)), ctypes.c_int64(0)
        ctypes.PyDLL(None).mmap(start, size, mmap.PROT_READ, flags, -1, offset)
        return True

    def _changed(self) -> FileError:
        return FileError(
            f"{self._name} was overwritten while it was loaded. Load it again. To replace a file "
            "that is in use, write the new one beside it and rename it, as `save` does."
        )


def reading(file: MappedFile | None, use: Callable[..., Result], *arguments: object) -> Result:
    """Calls a function that reads the file. A change to it outranks any error that it caused."""
    if file is None:
        return use(*arguments)
    began = file.begin()
    try:
        return use(*arguments)
    finally:
        file.end(began)


class _Faults:
    """The handler of SIGBUS. A fault that is not a mapped file's goes back to the earlier one."""

    def __init__(self) -> None:
        self._files: weakref.WeakSet[MappedFile] = weakref.WeakSet()
        self._handler = ctypes.CFUNCTYPE(None, ctypes.c_int)(self._handle)
        self._earlier: ctypes.Array[ctypes.c_char] | None = None
        self._retried: set[int] = set()
        """The threads that have faulted since a file was last detached."""

    def watch(self, file: MappedFile) -> None:
        self._files.add(file)
        if self._earlier is None and os.name == "posix":  # Windows cannot shorten a mapped file
            self._earlier = earlier = ctypes.create_string_buffer(_SIGACTION_BYTES)
            libc = ctypes.PyDLL(None)
            libc.sigaction(signal.SIGBUS, None, earlier)
            libc.signal(signal.SIGBUS, self._handler)

    def _handle(self, number: int) -> None:
        """On return, the thread tries the same access again."""
        if detached := [file for file in list(self._files) if file.detach_if_changed()]:
            self._retried.clear()
            self._files.difference_update(detached)
        if threading.get_ident() not in self._retried:
            self._retried.add(threading.get_ident())
        elif self._earlier is not None:
            ctypes.PyDLL(None).sigaction(number, self._earlier, None)
            self._earlier = None


_FAULTS = _Faults()
