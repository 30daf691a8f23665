"""The interpreter of a compiled file: a call of a bound region goes to its backend."""

import weakref
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import NamedTuple

from rushlight.format.program import Handle, Operator, ProgramFile
from rushlight.format.steps import PORTABLE
from rushlight.reference.interpreter import Calls, Implementation, Interpreter, Stack
from rushlight.runtime.backends.base import BoundRegion, Declined
from rushlight.runtime.binding.models import DELEGATES
from rushlight.runtime.custom_ops import as_custom_op


class Binding(NamedTuple):
    handle: Handle
    """It names the backend that the region is bound to."""
    region: BoundRegion


class Dispatcher(Interpreter):
    """It owns its regions, and closes them once nothing, not even a call in flight, holds it.

    `bind_steps` gives a stand-in for a region that declines a call.
    """

    def __init__(
        self,
        program: ProgramFile,
        regions: Mapping[int, Binding],
        bind_steps: Callable[[int], Binding | None] = lambda _: None,
    ) -> None:
        self.regions, self._bind_steps = dict(regions), bind_steps
        self.entries = {index: region.run for index, (_, region) in regions.items()}
        self.entry_of: Callable[[int, Binding], Callable[..., Stack]] = lambda _, x: x.region.run
        """Gives a stand-in's entry. A profiler replaces it, as it does the others."""
        self._stand_ins: dict[int, Binding | None] = {}
        # At exit a daemon thread may still be inside a kernel.
        weakref.finalize(self, _close_all, list(regions.values())).atexit = False
        super().__init__(program, [method.function for method in program.methods])

    def is_bound(self, index: int) -> bool:
        return index in self.regions

    def find(self, row: Operator) -> Implementation | None:
        return as_custom_op(row) or super().find(row)

    def call(self, index: int, arguments: Stack, calls: Calls) -> Stack:
        if index in self.regions:
            handle = self.regions[index].handle
            try:
                return self._run(handle, self.entries[index], arguments, calls)
            except Declined:
                calls[handle.backend] -= 1
            if index not in self._stand_ins:
                self._stand_ins[index] = self._bind_steps(index)
            if stand_in := self._stand_ins[index]:
                return self._run(stand_in.handle, self.entry_of(index, stand_in), arguments, calls)
            if index not in self.bytecode:
                self.prepare([index])
        return super().call(index, arguments, calls)

    def _run(
        self, handle: Handle, run: Callable[..., Stack], arguments: Stack, calls: Calls
    ) -> Stack:
        calls[handle.backend] += 1
        if handle.backend in DELEGATES:
            return run(arguments, calls=calls)
        if not handle.objects:
            return run(arguments)
        inner = (self.regions[i].handle.backend for i in handle.objects if i in self.regions)
        calls.update(f"{backend} in {handle.backend}" for backend in inner if backend != PORTABLE)
        return run(arguments, partial(self.call, calls=calls))


def _close_all(bindings: Iterable[Binding]) -> None:
    for binding in bindings:
        binding.region.close()
