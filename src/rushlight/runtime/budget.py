"""The cap on the memory that a loaded model and its clones may take.

Memory that lasts is counted by a Claim. The arrays of a call are counted by `metering`.
"""

import ctypes
import weakref
from contextvars import ContextVar
from numbers import Integral
from typing import Protocol

from rushlight.errors import ExecutionError, InputError

DEFAULT_LIMIT = 4 << 30
"""For a file that is not trusted."""
_MOST = 1 << 60


class Counts(ctypes.Structure):
    """An rl_budget. Python's own lock guards it: a `+=` on a field never lets go of that."""

    _fields_ = (("limit", ctypes.c_int64), ("used", ctypes.c_int64))


class Keeper(Protocol):
    def drop_idle_memory(self) -> None:
        """Gives up what it keeps only so that the next call is faster."""


class Budget:
    def __init__(self, limit: int) -> None:
        self.counts = Counts(min(limit, _MOST))
        self._keepers: list[weakref.ref[Keeper]] = []

    def add_keeper(self, keeper: Keeper) -> None:
        self._keepers.append(weakref.ref(keeper))

    def drop_idle_memory(self) -> None:
        for reference in self._keepers:
            if keeper := reference():
                keeper.drop_idle_memory()

    def take(self, nbytes: int) -> None:
        counts = self.counts
        if nbytes > max(counts.limit - counts.used, 0):
            self.drop_idle_memory()
            if nbytes > counts.limit - counts.used:
                raise self.refusal(counts.used + nbytes)
        counts.used += nbytes

    def refusal(self, needed: int) -> ExecutionError:
        return ExecutionError(
            f"The model needs at least {needed:,} bytes of memory, and may take "
            f"{self.counts.limit:,}. Use smaller inputs, or load it with a larger max_memory "
            "(--max-memory)."
        )


in_force: ContextVar[Budget | None] = ContextVar("budget", default=None)
"""That of the model which is being loaded or called."""


class Claim:
    """A share of a budget, which is given back when the claim is dropped."""

    __slots__ = ("_budget", "nbytes")

    def __init__(self, budget: Budget | None, nbytes: int = 0) -> None:
        self._budget, self.nbytes = budget, 0
        self.resize(nbytes)

    def resize(self, nbytes: int) -> None:
        """Ask before allocating. If it is refused, the claim stays as it was."""
        if self._budget:
            self._budget.take(nbytes - self.nbytes)
        self.nbytes = nbytes

    def __del__(self) -> None:
        self.resize(0)


def budget_for(max_memory: int | None, is_trusted: bool) -> Budget | None:
    if max_memory is None:
        return None if is_trusted else Budget(DEFAULT_LIMIT)
    return Budget(max_memory)


def checked_limit(max_memory: int | None) -> int | None:
    if max_memory is None:
        return None
    is_whole = isinstance(max_memory, Integral) and not isinstance(max_memory, bool)
    if is_whole and max_memory > 0:
        return int(max_memory)
    raise InputError(
        f"max_memory must be a positive whole number of bytes, or None, not {max_memory!r}."
    )
