"""Worker threads, shared by every model in the process that asks for the same number."""

import weakref

from rushlight.runtime.library import ffi, open_core
from rushlight.runtime.locks import after_fork

_pools: weakref.WeakValueDictionary[int, "Pool"] = weakref.WeakValueDictionary()
_live: weakref.WeakSet["Pool"] = weakref.WeakSet()


class Pool:
    """Its workers start when they are first needed, and stop when its last user goes."""

    def __init__(self, threads: int) -> None:
        core = open_core()
        self.pointer = core.rushlight_pool_create(threads) if threads > 1 else ffi.NULL
        # At exit a daemon thread may still be using it.
        weakref.finalize(self, core.rushlight_pool_destroy, self.pointer).atexit = False
        _live.add(self)


def shared_pool(threads: int) -> Pool:
    return _pools.get(threads) or _pools.setdefault(threads, Pool(threads))


def usable_cores() -> int:
    return int(open_core().rushlight_usable_cores())


def _forget_workers() -> None:
    for pool in _live:
        open_core().rushlight_pool_after_fork(pool.pointer)


after_fork(_forget_workers)
