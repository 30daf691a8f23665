"""Worker threads, shared by every model in the process that asks for the same number."""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Protocol

from rushlight.runtime.backends.base import Pointer
from rushlight.runtime.backends.kernels.abi import ffi
from rushlight.runtime.locks import after_fork

_pools: weakref.WeakValueDictionary[tuple[str, int], "ThreadPool"] = weakref.WeakValueDictionary()


class Threading(Protocol):
    """A library that can make pools. Those of one family can use each other's."""

    family: str
    create_pool: Callable[[int], Pointer]
    destroy_pool: Callable[[Pointer], None]
    parallel_for: Pointer


class ThreadPool:
    """Starts on first use, and stops when the last region that uses it goes."""

    def __init__(self, library: Threading, threads: int) -> None:
        self.threads, self.parallel_for = threads, library.parallel_for
        self.pointer: Pointer | None = ffi.NULL if threads == 1 else None
        """None until the pool has started. A null pool runs everything on the calling thread."""
        self._library = library
        self._lock = threading.Lock()

    def start(self) -> Pointer:
        with self._lock:
            if self.pointer is None:
                self.pointer = self._library.create_pool(self.threads)
                if self.pointer:
                    owner = os.getpid()
                    finalizer = weakref.finalize(self, _stop, self._library, self.pointer, owner)
                    finalizer.atexit = False  # a daemon thread may still be using it
            return self.pointer

    def forget_threads(self) -> None:
        self._lock = threading.Lock()
        self.pointer = None


def shared_pool(library: Threading, threads: int) -> ThreadPool:
    """The pool's code comes from whichever library first needed it, and keeps that one loaded."""
    if threads == 1:
        return ThreadPool(library, 1)
    if (pool := _pools.get((library.family, threads))) is None:
        pool = _pools[library.family, threads] = ThreadPool(library, threads)
    return pool


def _stop(library: Threading, pointer: Pointer, owner: int) -> None:
    if os.getpid() == owner:
        library.destroy_pool(pointer)


def _forget_threads_after_fork() -> None:
    """A child has none of its parent's workers, and starts its own when it needs them."""
    for pool in _pools.values():
        pool.forget_threads()


after_fork(_forget_threads_after_fork)
