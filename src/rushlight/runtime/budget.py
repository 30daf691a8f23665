"""The cap on the memory that a loaded model and its clones may take.

The core counts its own. Other memory that lasts is counted by a Claim, and the arrays of a call
by `metering`.
"""

import weakref
from contextvars import ContextVar
from numbers import Integral
from typing import Protocol

from rushlight.errors import ExecutionError, InputError
from rushlight.runtime.library import ffi, open_core
from rushlight.runtime.limits import DEFAULT_MEMORY

_MOST = 1 << 60


class Keeper(Protocol):
    def drop_idle_memory(self) -> None:
        """Gives up what it keeps only so that the next call is faster."""


class Budget:
    def __init__(self, limit: int) -> None:
        self.counts = ffi.new("rl_budget *", [min(limit, _MOST)])
        self._take = open_core().rl_budget_take
        self._keepers: list[weakref.ref[Keeper]] = []

    def add_keeper(self, keeper: Keeper) -> None:
        self._keepers = [*(x for x in self._keepers if x() is not None), weakref.ref(keeper)]

    def drop_idle_memory(self) -> None:
        for reference in self._keepers:
            if keeper := reference():
                keeper.drop_idle_memory()

    def take(self, nbytes: int) -> None:
        """A negative amount is given back."""
        asked = min(nbytes, 2 * _MOST)
        if not self._take(self.counts, asked):
            self.drop_idle_memory()
            if not self._take(self.counts, asked):
                raise self.refusal(self.counts.used + nbytes)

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
        return None if is_trusted else Budget(DEFAULT_MEMORY)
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
