"""A region that the core runs, for a file that Python's interpreter has to drive."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import CODE_OF_DTYPE, Array
from rushlight.format.program import Handle, TensorSpec
from rushlight.format.sizes import INT64_RANGE
from rushlight.format.steps import PORTABLE
from rushlight.reference.cancellation import of_this_call
from rushlight.reference.interpreter import Calls, Stack
from rushlight.runtime.backends.base import Call, Callee, Declined
from rushlight.runtime.binding.externals import Externals
from rushlight.runtime.binding.models import TIERS, Clones
from rushlight.runtime.c_tensors import Tensors, copy_of
from rushlight.runtime.library import ffi, open_core

_STEPS = TIERS.index(PORTABLE)


class CoreRegion:
    def __init__(
        self, clones: Clones, function: int, handle: Handle, objects: Sequence[Callee | None]
    ) -> None:
        self._clones, self._function, self._handle = clones, function, handle
        self._externals = Externals(objects) if objects else None

    def close(self) -> None:
        self._externals = None

    def run(self, arguments: Stack, call: Call | None = None, calls: Calls | None = None) -> Stack:
        """A delegate's region is given `calls`, to correct if its steps run instead."""
        signature = self._handle.signature
        count, known = len(signature.inputs), len(signature.symbols)
        views = list(map(self._in_memory_order, arguments, signature.inputs))
        arrays = [np.require(view, None, ("C", "A")) for view in views]
        inputs, outputs = (
            Tensors.over(arrays),
            ffi.new("rushlight_tensor[]", len(signature.outputs)),
        )
        symbols = ffi.new("int64_t[]", known + len(signature.discovered))
        symbols[0:known] = [*map(self._as_size, arguments[count:])]
        request = ffi.new("rl_region_call *", [self._function, inputs.array, symbols, outputs])
        model = self._clones.take()
        try:
            model.cancellation = of_this_call.get()
            entry = partial(open_core().rl_call_region, model.pointer, request)
            externals = self._externals
            status = externals.run(entry, request, call) if externals and call else entry()
            if status == open_core().RUSHLIGHT_MISSING_OPERATOR and not self._handle.objects:
                raise Declined
            model.check(status)
            if calls is not None and open_core().rl_tiers_used(model.pointer) >> _STEPS & 1:
                calls.update({self._handle.backend: -1, PORTABLE: 1})
            results = list(map(_in_own_order, map(copy_of, outputs), signature.outputs))
        finally:
            self._clones.idle.append(model)
        for spec, view, array in zip(signature.inputs, views, arrays, strict=True):
            if spec.is_mutated and array is not view:
                np.copyto(view, array)
        return results + [*symbols][known:]

    def _in_memory_order(self, value: object, spec: TensorSpec) -> Array:
        if spec.is_scalar and not spec.is_mutated and isinstance(value, int | float | complex):
            value = np.array(value, spec.dtype)
        if not isinstance(value, np.ndarray) or value.dtype not in CODE_OF_DTYPE:
            found = getattr(value, "dtype", type(value).__name__)
            raise self._refusal(f"takes {spec.dtype} as {spec.name}, but got {found}")
        if spec.is_mutated and not value.flags.writeable:
            raise self._refusal(f"cannot write to {spec.name}")
        return value.transpose(spec.order) if value.ndim == len(spec.order) else value

    def _as_size(self, value: object) -> int:
        if isinstance(value, int) and int(value) in INT64_RANGE:
            return value
        raise self._refusal(f"needs a 64-bit integer for a size, but got {value!r}")

    def _refusal(self, problem: str) -> ExecutionError:
        return ExecutionError(f"The kernel {self._handle.kernel} {problem}.")


def _in_own_order(array: Array, spec: TensorSpec) -> object:
    if spec.is_scalar:
        return array.item()
    return array.transpose(np.argsort(spec.order)) if spec.order else array
