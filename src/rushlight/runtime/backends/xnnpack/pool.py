"""XNNPACK's worker threads, shared by every model in the process that asks for the same number."""

import os
import threading
import weakref

from rushlight.runtime.backends.base import External, Pointer
from rushlight.runtime.backends.xnnpack.library import Library, ffi
from rushlight.runtime.locks import after_fork

_pools: weakref.WeakValueDictionary[tuple[Library, int], "Pool"] = weakref.WeakValueDictionary()
_lock = threading.Lock()


class Pool:
    """A pthreadpool. Its workers sleep between calls, and stop when its last user goes."""

    def __init__(self, library: Library, threads: int) -> None:
        self.pointer: Pointer = library.c.pthreadpool_create(threads) if threads > 1 else ffi.NULL
        """Null runs everything on the calling thread."""
        self.workers: External | None = None
        if self.pointer:
            # At exit a daemon thread may still be using it.
            weakref.finalize(self, _stop, library, self.pointer, os.getpid()).atexit = False
            parallelize = library.c.pthreadpool_parallelize_1d
            self._for_glue = ffi.new("rl_xnn_pool *", (self.pointer, parallelize))
            address = int(ffi.cast("uintptr_t", self._for_glue))
            self.workers = External("rl_xnn_parallel_for", address)


def shared_pool(library: Library, threads: int) -> Pool:
    with _lock:
        pool = _pools.get((library, threads))
        if pool is None:
            pool = _pools[library, threads] = Pool(library, threads)
        return pool


def _stop(library: Library, pointer: Pointer, owner: int) -> None:
    if os.getpid() == owner:
        library.c.pthreadpool_destroy(pointer)


def _forget_pools_after_fork() -> None:
    """A child has none of its parent's workers."""
    global _lock
    _lock = threading.Lock()
    _pools.clear()


after_fork(_forget_pools_after_fork)
