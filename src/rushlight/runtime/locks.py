"""Surviving a fork, after which a child has none of its parent's threads."""

import os
import threading
import weakref
from collections.abc import Callable


def after_fork(mend: Callable[[], None]) -> None:
    """Has every child call it, on systems that fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=mend)


class ForkSafeLock:
    """A child can take it, though a thread of its parent held it at the fork."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        _live_locks.add(self)

    def if_free(self, use: Callable[[], object]) -> None:
        """Calls it with the lock held, unless that would mean waiting."""
        if self._lock.acquire(blocking=False):
            try:
                use()
            finally:
                self._lock.release()

    # `with` calls the lock's own methods. A Ctrl-C could land inside ours, and leave it held.

    @property
    def __enter__(self) -> Callable[[], object]:
        return self._lock.__enter__

    @property
    def __exit__(self) -> Callable[..., None]:
        return self._lock.__exit__


_live_locks: weakref.WeakSet[ForkSafeLock] = weakref.WeakSet()


def _replace_locks() -> None:
    for each in _live_locks:
        each._lock = threading.Lock()


after_fork(_replace_locks)
