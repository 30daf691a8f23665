"""Hands a kernel its opaque parameters, each as a C function and an untyped pointer."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from typing import Protocol

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import Array
from rushlight.format.program import Handle, TensorSpec
from rushlight.runtime.backends.base import Call, Callee, Declined, External, OpaqueObject, Pointer
from rushlight.runtime.backends.kernels.abi import OK, ContextStruct, Entry, ffi
from rushlight.runtime.backends.kernels.context import note_failure


class _TensorStruct(Protocol):
    data: Pointer
    shape: Sequence[int]
    rank: int


class Externals:
    def __init__(
        self,
        handle: Handle,
        find: Callable[[str], Pointer],
        objects: Sequence[Callee],
        shares_threads: bool = True,
    ) -> None:
        """`find` gives a function of the caller's glue."""
        self._find, self._objects = cache(find), objects
        self._shares_threads = shares_threads
        known = [symbol.name for symbol in handle.signature.symbols]
        self._lenders: list[tuple[OpaqueObject, list[int]] | None] = []
        for callee in objects:
            names = [symbol.name for symbol in callee.handle.signature.symbols]
            # An object is prepared before the call, which sizes found during it do not allow.
            if isinstance(callee.bound, OpaqueObject) and set(names) <= set(known):
                self._lenders.append((callee.bound, list(map(known.index, names))))
            else:
                self._lenders.append(None)

    def run(self, entry: Entry, context: ContextStruct, symbols: Sequence[int], call: Call) -> int:
        table = context.externals = ffi.new("rl_external[]", len(self._objects))
        kept_alive = []
        with ExitStack() as loans:
            for slot, callee, lender in zip(table, self._objects, self._lenders, strict=True):
                kept_alive.append(ffi.new_handle(_Interpreted(callee, call)))
                slot.run = slot.fallback = _call_back
                slot.state = slot.fallback_state = kept_alive[-1]
                if lender is not None:
                    with suppress(Declined):
                        loan = lender[0].lend([symbols[position] for position in lender[1]])
                        external = loans.enter_context(loan)
                        slot.run, slot.state = self._resolve(external, "rl_operator")
            if (workers := self.workers()) is not None:
                context.parallel_for, context.pool = self._resolve(workers, "rl_parallel_for")
            return entry(context)

    def workers(self) -> External | None:
        """Another library's threads. Two pools would spin on each other's cores."""
        offers = (lender[0].workers() for lender in self._lenders if lender is not None)
        return next(filter(None, offers), None) if self._shares_threads else None

    def _resolve(self, external: External, type_name: str) -> tuple[Pointer, Pointer]:
        function = external.function
        address = self._find(function) if isinstance(function, str) else function
        return ffi.cast(type_name, address), ffi.cast("void *", external.state)


@dataclass(frozen=True)
class _Interpreted:
    """An object that runs through the interpreter, so that it alone falls back."""

    callee: Callee
    call: Call

    def run(self, tensors: Sequence[_TensorStruct]) -> None:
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


def _view(tensor: _TensorStruct, spec: TensorSpec) -> Array:
    shape = list(tensor.shape[0 : tensor.rank])
    memory = ffi.buffer(tensor.data, math.prod(shape) * spec.dtype.itemsize)
    array = np.frombuffer(memory, spec.dtype).reshape(shape)
    return array.transpose(np.argsort(spec.order)) if spec.order else array


def _run_interpreted(state: Pointer, tensors: Sequence[_TensorStruct]) -> int:
    ffi.from_handle(state).run(tensors)
    return OK


_call_back = ffi.callback("rl_operator", _run_interpreted, error=1, onerror=note_failure)
