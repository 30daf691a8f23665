"""Hands a region Python's fallbacks for its objects, each as a C function and a pointer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import Array
from rushlight.format.program import TensorSpec
from rushlight.runtime.backends.base import Call, Callee, Pointer
from rushlight.runtime.binding.failures import note_failure
from rushlight.runtime.c_tensors import view_of
from rushlight.runtime.library import ffi


class Externals:
    def __init__(self, objects: Sequence[Callee | None]) -> None:
        """None stands for an object that the core holds itself."""
        self._objects = objects

    def run(self, entry: Callable[[], int], request: Any, call: Call) -> int:
        """Lends them to an rl_region_call, for as long as `entry` runs."""
        table = request.externals = ffi.new("rl_external[]", len(self._objects))
        kept_alive = []
        for slot, callee in zip(table, self._objects, strict=True):
            if callee:
                kept_alive.append(ffi.new_handle(_Interpreted(callee, call)))
                slot.run = slot.fallback = _call_back
                slot.state = slot.fallback_state = kept_alive[-1]
        return entry()


@dataclass(frozen=True)
class _Interpreted:
    """An object that runs through the interpreter, so that it alone falls back."""

    callee: Callee
    call: Call

    def run(self, tensors: Sequence[Any]) -> None:
        signature = self.callee.handle.signature
        specs = (*signature.inputs, *signature.outputs)
        arrays = [_view(tensors[index], spec) for index, spec in enumerate(specs)]
        inputs, outputs = arrays[: len(signature.inputs)], arrays[len(signature.inputs) :]
        sizes = [tensors[len(specs) + index].data for index in range(len(signature.symbols))]
        arguments = [*inputs, *(ffi.cast("int64_t *", size)[0] for size in sizes)]
        results = map(np.asarray, self.call(self.callee.function, arguments))
        for output, result in zip(outputs, results, strict=True):
            if (result.dtype, result.shape) != (output.dtype, output.shape):
                raise ExecutionError(
                    f"{self.callee.handle.kernel} gave {result.dtype} {result.shape}, where it "
                    f"gave {output.dtype} {output.shape} at compile time."
                )
            output[...] = result


def _view(tensor: Any, spec: TensorSpec) -> Array:
    array = view_of(tensor)
    return array.transpose(np.argsort(spec.order)) if spec.order else array


def _run_interpreted(state: Pointer, tensors: Sequence[Any]) -> int:
    ffi.from_handle(state).run(tensors)
    return 0


_call_back = ffi.callback("rl_operator", _run_interpreted, error=1, onerror=note_failure)
