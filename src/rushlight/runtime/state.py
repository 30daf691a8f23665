"""The tensors that persist between a model's calls."""

from rushlight.errors import ExecutionError, StateError
from rushlight.format.dtypes import Array
from rushlight.format.program import ProgramFile
from rushlight.runtime import buffers
from rushlight.runtime.locks import ForkSafeLock


class State:
    """One model's state: the first values, or a copy of `source`. Hold `lock` to use it."""

    def __init__(self, program: ProgramFile, source: "State | None" = None) -> None:
        self._program = program
        self._flag = program.write_flag
        self.arrays = self._make_arrays(source)
        self.lock = ForkSafeLock()

    def reset(self) -> None:
        self.arrays = self._make_arrays(None)

    def snapshot(self) -> dict[str, Array]:
        specs = enumerate(self._program.states)
        return {spec.name: self.arrays[i].copy() for i, spec in specs if i != self._flag}

    def require_whole(self) -> None:
        if self._flag is not None and self.arrays[self._flag].item():
            raise StateError(
                "An earlier call failed after it had begun to write the model's state. "
                "Call reset() to start again from the first state."
            )

    def mark_whole(self) -> None:
        if self._flag is not None:
            self.arrays[self._flag].fill(False)

    def _make_arrays(self, source: "State | None") -> list[Array]:
        try:
            if source is not None:
                return [buffers.aligned_copy(array) for array in source.arrays]
            return [
                buffers.aligned_zeros(spec.shape, spec.dtype)
                if spec.initial is None
                else buffers.aligned_copy(self._program.weights[spec.initial].to_array())
                for spec in self._program.states
            ]
        except (MemoryError, ValueError) as error:
            raise ExecutionError(f"There is no memory for the model's state: {error}") from error
