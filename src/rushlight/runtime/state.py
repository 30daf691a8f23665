"""The tensors that persist between a model's calls."""

import math

import numpy as np

from rushlight.errors import ExecutionError, StateError
from rushlight.format.dtypes import Array
from rushlight.format.program import ProgramFile, StateSpec
from rushlight.reference.interpreter import Stack
from rushlight.runtime import buffers
from rushlight.runtime.budget import Budget, Claim
from rushlight.runtime.locks import ForkSafeLock


class State:
    """One model's state: the first values, or a copy of `source`. Hold `lock` to use it."""

    def __init__(
        self, program: ProgramFile, budget: Budget | None, source: Stack | None = None
    ) -> None:
        sizes = (math.prod(spec.shape) * spec.dtype.itemsize for spec in program.states)
        self._claim = Claim(budget, sum(sizes))
        self._program = program
        self._flag = program.write_flag
        self.arrays = self._make_arrays(source)
        self.lock = ForkSafeLock()

    def reset(self) -> None:
        self.arrays = self._make_arrays(None)

    def snapshot(self) -> dict[str, Array]:
        specs = enumerate(self._program.states)
        return {spec.name: np.array(self.arrays[i]) for i, spec in specs if i != self._flag}

    def require_whole(self) -> None:
        if self._flag is not None and self.arrays[self._flag].item():
            raise StateError(
                "An earlier call failed after it had begun to write the model's state. "
                "Call reset() to start again from the first state."
            )

    def mark_whole(self) -> None:
        if self._flag is not None:
            self.arrays[self._flag].fill(False)

    def _make_arrays(self, source: Stack | None) -> Stack:
        specs = self._program.states
        try:
            if source is None:
                return list(map(self._first_value, specs))
            return [buffers.aligned_copy(np.asarray(array)) for array in source]
        except (MemoryError, ValueError) as error:
            raise ExecutionError(f"There is no memory for the model's state: {error}") from error

    def _first_value(self, spec: StateSpec) -> Array:
        if spec.initial is None:
            return buffers.aligned_zeros(spec.shape, spec.dtype)
        return buffers.aligned_copy(self._program.weights[spec.initial].to_array())
