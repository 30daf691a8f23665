"""The tensors that persist between a model's calls."""

import os
import threading
import weakref

from rushlight.errors import ExecutionError, StateError
from rushlight.format.dtypes import Array
from rushlight.format.program import ProgramFile
from rushlight.runtime import buffers


class State:
    """One model's state, uninitialised at first. Hold `lock` to use it."""

    def __init__(self, program: ProgramFile) -> None:
        self._program = program
        try:
            self.arrays = [buffers.allocate(s.shape, s.dtype, True) for s in program.states]
        except (MemoryError, ValueError) as error:
            raise ExecutionError(f"There is no memory for the model's state: {error}") from error
        self._flag = None if program.write_flag is None else self.arrays[program.write_flag]
        self.lock = threading.Lock()
        _live_states.add(self)

    def reset(self) -> None:
        self.set_flag(True)  # an interrupted reset is half written too
        for spec, array in zip(self._program.states, self.arrays, strict=True):
            if array is not self._flag:
                initial = spec.initial
                array[...] = 0 if initial is None else self._program.weights[initial].to_array()
        self.set_flag(False)

    def copy(self) -> "State":
        copy = State(self._program)
        for source, target in zip(self.arrays, copy.arrays, strict=True):
            target[...] = source
        return copy

    def snapshot(self) -> dict[str, Array]:
        pairs = zip(self._program.states, self.arrays, strict=True)
        return {spec.name: array.copy() for spec, array in pairs if array is not self._flag}

    def require_whole(self) -> None:
        if self._flag is not None and self._flag.item():
            raise StateError(
                "An earlier call failed after it had begun to write the model's state. "
                "Call reset() to start again from the first state."
            )

    def set_flag(self, is_half_written: bool) -> None:
        if self._flag is not None:
            self._flag.fill(is_half_written)


_live_states: weakref.WeakSet[State] = weakref.WeakSet()


def _replace_locks() -> None:
    """A thread that held one does not exist in the child. The write flag says how far it got."""
    for state in _live_states:
        state.lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_replace_locks)
