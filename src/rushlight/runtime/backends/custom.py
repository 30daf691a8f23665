"""The run half for operators that the application supplies in C."""

import ctypes
import json
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import cffi
import numpy as np

from rushlight.errors import BackendError, ExecutionError, FileError
from rushlight.format.dtypes import CODE_OF_DTYPE
from rushlight.format.program import Handle, Weight
from rushlight.format.sizes import evaluate
from rushlight.reference.interpreter import Stack
from rushlight.runtime import buffers
from rushlight.runtime.backends.base import Call, Callee, External, OpaqueObject, Unavailable
from rushlight.runtime.c_operator import COperator
from rushlight.runtime.custom_ops import find_c_operator

_ffi: Any = cffi.FFI()
_ffi.cdef(COperator.header.read_text("utf-8"))


class CustomBackend:
    def bind(
        self, handle: Handle, weights: Sequence[Weight], objects: Sequence[Callee] = ()
    ) -> OpaqueObject:
        try:
            saved = json.loads(handle.payload)
            name, state = str(saved["operator"]), dict(saved["values"])
            state |= {key: weights[index].to_array() for key, index in saved["arrays"].items()}
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise FileError(
                f"The state of {handle.kernel} is damaged. Compile it again."
            ) from error
        kind = find_c_operator(name)
        if kind is None:
            raise Unavailable(
                f"no C operator is registered as {name}. Give its class to rushlight.register_op "
                "before loading."
            )
        # The operator can check each tensor, but is not told how many there are.
        inputs, outputs = len(handle.signature.inputs), len(handle.signature.outputs)
        if inputs != kind.inputs or outputs < kind.outputs:
            raise BackendError(
                f"The C operator {name} has {kind.inputs} input(s) and {kind.outputs} output(s), "
                f"but the file gives it {inputs} and {outputs}. Compile the model again."
            )
        return _BoundOperator(name, handle, kind, state)


class _BoundOperator(OpaqueObject):
    def __init__(
        self, name: str, handle: Handle, kind: type[COperator], state: dict[str, object]
    ) -> None:
        self._name, self._signature = name, handle.signature
        self._instance = kind.__new__(kind)
        try:
            self._instance.set_state(state)
            function, pointer = _address(self._instance.function), _address(self._instance.pointer)
        except Exception as error:
            raise BackendError(
                f"The C operator {name} could not be set up. {type(error).__name__}: {error}"
            ) from error
        if not function:
            self.close()
            raise BackendError(f"The C operator {name} has no `function`. Set it on its class.")
        self._external = External(function, pointer)

    def lend(self, symbols: Sequence[int]) -> AbstractContextManager[External]:
        return nullcontext(self._external)

    def run(self, arguments: Stack, call: Call | None = None) -> Stack:
        signature, count = self._signature, len(self._signature.inputs)
        sizes = dict(zip((s.name for s in signature.symbols), arguments[count:], strict=True))
        specs = (*signature.inputs, *signature.outputs)
        shapes = [tuple(evaluate(size, sizes) for size in spec.shape) for spec in specs]
        for spec, shape, value in zip(specs, shapes, arguments[:count], strict=False):
            if (value.dtype, value.shape) != (spec.dtype, shape):
                raise ExecutionError(
                    f"{self._name} takes {spec.dtype} {shape}, but got {value.dtype} {value.shape}."
                )
        outputs = [buffers.allocate(shapes[i], specs[i].dtype) for i in range(count, len(specs))]
        arrays = [*(np.require(value, None, ("C", "A")) for value in arguments[:count]), *outputs]
        dimensions = [_ffi.new("int64_t[]", list(shape)) for shape in shapes]
        tensors = [
            (_ffi.from_buffer(array), shape, array.ndim, CODE_OF_DTYPE[array.dtype])
            for array, shape in zip(arrays, dimensions, strict=True)
        ]
        function = _ffi.cast("rl_operator", self._external.function)
        state = _ffi.cast("void *", self._external.state)
        if status := function(state, _ffi.new("rl_tensor[]", tensors)):
            raise ExecutionError(f"{self._name} failed with code {status}.")
        return outputs

    def close(self) -> None:
        self._instance.close()


def _address(pointer: Any) -> int:
    if pointer is None or isinstance(pointer, int):
        return pointer or 0
    if isinstance(pointer, _ffi.CData):
        return int(_ffi.cast("uintptr_t", pointer))
    if isinstance(pointer, str | bytes):
        raise TypeError(f"{pointer!r} is not a pointer")
    return ctypes.cast(pointer, ctypes.c_void_p).value or 0
