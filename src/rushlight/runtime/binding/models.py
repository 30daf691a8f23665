"""The core's models. Each serves one call at a time, so concurrent calls each take a clone."""

import weakref
from collections import Counter
from collections.abc import Hashable
from typing import Any

from rushlight.format.steps import PORTABLE
from rushlight.reference.cancellation import NEVER
from rushlight.reference.draws import new_seed
from rushlight.reference.interpreter import REFERENCE, Calls
from rushlight.runtime.binding.failures import error_for, note_failure
from rushlight.runtime.budget import Budget
from rushlight.runtime.library import c_string, ffi, open_core, text_of
from rushlight.runtime.locks import ForkSafeLock, after_fork

DELEGATES = ("xnnpack", "vulkan")
TIERS = (REFERENCE, "native", PORTABLE, "custom", *DELEGATES)
"""By rl_tier."""

_CALLS_BETWEEN_REVIEWS = 32


class Counters:
    """Where the core counts the calls of one Model."""

    _NAMES = (*TIERS, *(f"{kind} in {tier}" for kind in ("custom", "xnnpack") for tier in TIERS))

    def __init__(self) -> None:
        self.array = ffi.new("int64_t[]", open_core().RL_COUNTER_COUNT)
        self._taken = [*self.array]

    def take(self) -> Calls:
        """Those since it was last asked. A tier that only declined its calls has a count of 0."""
        before, self._taken = self._taken, [*self.array]
        new = [*map(int.__sub__, self._taken, before)]
        declines = zip(TIERS, new[len(self._NAMES) :], strict=True)
        calls = {name: count for name, count in zip(self._NAMES, new, strict=False) if count}
        return Counter({tier: 0 for tier, count in declines if count} | calls)


class CoreModel:
    def __init__(self, pointer: Any, needed: list[object]) -> None:
        """`needed` is what the file's models point to."""
        self.pointer, self._needed = pointer, needed
        # At exit a daemon thread may still be inside it.
        weakref.finalize(self, _destroy, pointer, needed).atexit = False
        self.cancellation = NEVER
        self.prepared: dict[Hashable, Any] = {}
        """Calls whose arguments are laid out already."""
        self.usual: Any = None
        """One of those, as the shortcut takes it."""
        self._counters: Counters | None = None
        _live[pointer] = self
        self.reseed()

    def reseed(self) -> None:
        # The core adds 1, and the seed that fixes every draw is then 0.
        open_core().rushlight_seed(self.pointer, (new_seed() - 1) % 2**64)

    def count_in(self, counters: Counters | None) -> None:
        self._counters = counters
        open_core().rl_count_calls(self.pointer, counters.array if counters else ffi.NULL)

    def clone(self) -> "CoreModel":
        made = ffi.new("rushlight_model **")
        self.check(open_core().rushlight_clone(self.pointer, made))
        return CoreModel(made[0], self._needed)

    def label_input(self, method: int, port: int, label: str) -> None:
        self._needed.append(text := c_string(label))
        open_core().rl_label_input(self.pointer, method, port, text)

    def tier_of(self, function: int) -> tuple[str, str]:
        """Where a region runs, and why, if that is not its own backend."""
        reason = ffi.new("char **")
        tier = TIERS[open_core().rl_tier_of(self.pointer, function, reason)]
        return tier, text_of(reason[0]) if reason[0] else ""

    @property
    def runs_whole(self) -> bool:
        return bool(open_core().rl_runs_whole(self.pointer))

    def drop_idle_memory(self) -> None:
        open_core().rushlight_use_arena(self.pointer, ffi.NULL, 0)

    def check(self, status: int) -> None:
        if status:
            raise error_for(status, text_of(open_core().rushlight_last_error(self.pointer)))


class Clones:
    """Those of a model with no state in the core. Take one, and append it to `idle` afterwards."""

    def __init__(self, origin: CoreModel, budget: Budget | None, counters: Counters | None) -> None:
        self.origin, self._counters = origin, counters
        self.idle: list[CoreModel] = []
        self._calls_with_spares = 0
        if budget:
            budget.add_keeper(self)

    def take(self) -> CoreModel:
        try:
            model = self.idle.pop()
        except IndexError:
            with _cloning:
                model = self.origin.clone()
            model.count_in(self._counters)
        self.review()
        return model

    def review(self) -> None:
        """After a take. Clones that concurrent calls once needed would keep their memory."""
        self._calls_with_spares = self._calls_with_spares + 1 if self.idle else 0
        if self._calls_with_spares > _CALLS_BETWEEN_REVIEWS:
            del self.idle[: (len(self.idle) + 1) // 2]
            self._calls_with_spares = 0

    def drop_idle_memory(self) -> None:
        try:
            while True:
                self.idle.pop().drop_idle_memory()  # now, though a traceback may hold it
        except IndexError:
            pass


_live: weakref.WeakValueDictionary[Any, CoreModel] = weakref.WeakValueDictionary()
_cloning = ForkSafeLock()


def _destroy(pointer: Any, _needed: object) -> None:
    open_core().rushlight_destroy(pointer)


def _check_cancellation(_context: object, pointer: Any) -> int:
    """Python handles signals between instructions, so a Ctrl-C is raised in here too."""
    _live[pointer].cancellation.check()
    return 0


should_stop = ffi.callback(
    "int32_t(void *, const rushlight_model *)", _check_cancellation, error=1, onerror=note_failure
)


def _mend_after_fork() -> None:
    """A child has none of its parent's calls, and must not draw the same random numbers."""
    for model in [*_live.values()]:
        open_core().rl_abandon_run(model.pointer)
        model.reseed()


after_fork(_mend_after_fork)
