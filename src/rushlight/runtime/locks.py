"""A lock that a child process can take, though a thread of its parent held it at the fork."""

import os
import threading
import weakref


class ForkSafeLock:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        _live_locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


_live_locks: weakref.WeakSet[ForkSafeLock] = weakref.WeakSet()


def _replace_locks() -> None:
    for each in _live_locks:
        each._lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_replace_locks)
