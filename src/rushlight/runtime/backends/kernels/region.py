"""A kernel bound to its handle: checks each call against the specs, and makes it."""

import math
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeAlias

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.alignment import TENSOR_ALIGNMENT, address_of
from rushlight.format.dtypes import Array, DType
from rushlight.format.program import Handle, TensorSpec, Weight
from rushlight.format.sizes import evaluate
from rushlight.format.steps import placed_outputs
from rushlight.reference.cancellation import Cancellation, of_this_call
from rushlight.reference.interpreter import Stack
from rushlight.runtime import buffers
from rushlight.runtime.backends.base import Call, Timing
from rushlight.runtime.backends.kernels.abi import CANCELLED, OUT_OF_MEMORY, Entry, ffi
from rushlight.runtime.backends.kernels.context import Context, take_failure
from rushlight.runtime.backends.kernels.externals import Externals
from rushlight.runtime.backends.kernels.pool import ThreadPool
from rushlight.runtime.backends.kernels.timing import observer
from rushlight.runtime.budget import in_force
from rushlight.runtime.locks import after_fork
from rushlight.runtime.symbols import broken_bound

_CACHED_PLANS = 1024
_MOST_UNMETERED_BYTES = 1 << 20
"""Of the outputs of a direct call, which no budget counts."""
_BYTES = ffi.typeof("char[]")
_from_buffer = ffi.from_buffer

_Tensors: TypeAlias = list[tuple[int, tuple[int, ...], DType]]
"""The position, shape and dtype of each, at some values of the symbols."""


class Kernel(NamedTuple):
    entry: Entry
    owner: object
    """What must stay alive for as long as the entry may be called."""
    block_count: int
    describe_failure: Callable[[int, Iterable[int]], ExecutionError]
    """From a status and its details."""


class KernelRegion:
    def __init__(
        self,
        handle: Handle,
        weights: Sequence[Weight],
        kernel: Kernel,
        pool: ThreadPool,
        externals: Externals | None,
    ) -> None:
        self._handle, self._kernel, self._pool, self._externals = handle, kernel, pool, externals
        self._entry = kernel.entry
        self._signature = signature = handle.signature
        stored = [on_tensor_boundary(weight.stored) for weight in weights]
        self._parameters = ffi.new("const void *[]", [_from_buffer(array) for array in stored])
        self._kept_alive = stored
        self._input_count = len(signature.inputs)
        self._output_count = len(signature.outputs)
        self._placed_by_kernel = placed_outputs(signature)
        self._has_orders = any(spec.order for spec in (*signature.inputs, *signature.outputs))
        self._scalars = [index for index, spec in enumerate(signature.outputs) if spec.is_scalar]
        self._plans: dict[tuple[int, ...], tuple[_Tensors, _Tensors]] = {}
        self._idle: list[Context] = []
        self._budget = in_force.get()
        if self._budget:
            self._budget.add_keeper(self)
        _live_regions.add(self)

    def run(self, arguments: Stack, call: Call | None = None) -> Stack:
        if self._has_orders:
            arguments = [
                *map(_in_memory_order, arguments, self._signature.inputs),
                *arguments[self._input_count :],
            ]
        symbols = tuple(arguments[self._input_count :])
        context = None
        try:
            inputs, outputs = self._plans.get(symbols) or self._plan(symbols)
            try:
                context = self._idle.pop()
            except IndexError:
                context = self._new_context()
            pool = self._pool.pointer
            context.struct.pool = self._pool.start() if pool is None else pool
            context.host.cancellation = of_this_call.get()

            converted = []
            for index, shape, dtype in inputs:
                value = arguments[index]
                if not (
                    type(value) is np.ndarray
                    and value.shape == shape
                    and value.dtype == dtype
                    and value.flags.carray
                ):
                    value = self._conform(value, index, shape)
                    converted.append((index, value))
                context.inputs[index] = _from_buffer(_BYTES, value)
            results: Stack = [None] * self._output_count
            for index, shape, dtype in outputs:
                results[index] = value = buffers.allocate(shape, dtype)
                context.outputs[index] = _from_buffer(_BYTES, value)
            if symbols:
                context.sizes[0 : len(symbols)] = symbols

            if self._externals is None or call is None:
                status = self._entry(context.struct)
            else:
                status = self._externals.run(self._entry, context.struct, symbols, call)
            if status:
                raise self._failure(status, context)

            for index, value in converted:
                if self._signature.inputs[index].is_mutated:
                    np.copyto(arguments[index], value)
            if self._signature.discovered:
                self._collect_discovered(context, results)
            for index in self._scalars:
                results[index] = results[index].item()
            if self._has_orders:
                results[: self._output_count] = map(_in_own_order, results, self._signature.outputs)
            return results
        except (MemoryError, ValueError, TypeError, ArithmeticError) as error:
            raise ExecutionError(
                f"The kernel {self._handle.kernel} cannot run at these sizes: {error}"
            ) from error
        finally:
            if context is not None:
                self._idle.append(context)

    def direct(self) -> Callable[[Sequence[object], Cancellation], list[Array] | None] | None:
        """`run` with all that can be known beforehand worked out, if the sizes are fixed."""
        signature, specs = self._signature, (*self._signature.inputs, *self._signature.outputs)
        is_plain = not any(spec.is_scalar or spec.is_mutated or spec.order for spec in specs)
        if signature.symbols or signature.discovered or self._externals or not is_plain:
            return None
        try:
            inputs, outputs = self._plan(())
        except ArithmeticError:
            return None
        nbytes = sum(math.prod(shape) * dtype.itemsize for _, shape, dtype in outputs)
        if self._budget and nbytes > _MOST_UNMETERED_BYTES:
            return None
        idle, entry, count, array_type = self._idle, self._entry, len(inputs), np.ndarray

        def call(arguments: Sequence[object], cancellation: Cancellation) -> list[Array] | None:
            if len(arguments) != count:
                return None
            try:
                context = idle.pop()  # `run` has given it the pool
            except IndexError:
                return None
            try:
                for index, shape, dtype in inputs:
                    value = arguments[index]
                    if type(value) is not array_type or value.dtype is not dtype:
                        return None
                    if value.shape != shape or not value.flags.carray:
                        return None
                    context.inputs[index] = _from_buffer(_BYTES, value)
                results = []
                for index, shape, dtype in outputs:
                    results.append(value := buffers.allocate(shape, dtype))
                    context.outputs[index] = _from_buffer(_BYTES, value)
                context.host.cancellation = cancellation
                if status := entry(context.struct):
                    raise self._failure(status, context)
                return results
            except (MemoryError, ValueError):
                return None  # for `run` to explain
            finally:
                idle.append(context)

        return call if outputs else None

    def run_timed(self, arguments: Stack, call: Call | None, timings: list[Timing]) -> Stack:
        if not self._idle:
            self._idle.append(self._new_context())
        struct = self._idle[-1].struct
        struct.observe = _kept_alive = observer(timings)
        try:
            return self.run(arguments, call)
        finally:
            struct.observe = ffi.NULL

    def close(self) -> None:
        self.drop_idle_memory()
        del (
            self._entry,
            self._kernel,
            self._pool,
            self._parameters,
            self._kept_alive,
            self._externals,
        )

    def drop_idle_memory(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().host.claim.resize(0)  # now, though a traceback may hold it

    def _new_context(self) -> Context:
        blocks = self._kernel.block_count
        return Context(self._signature, blocks, self._parameters, self._pool, self._budget)

    def _plan(self, symbols: tuple[int, ...]) -> tuple[_Tensors, _Tensors]:
        """The inputs, and those outputs that the host allocates."""
        values = {}
        for spec, value in zip(self._signature.symbols, symbols, strict=True):
            if rule := broken_bound(spec, value):
                raise ExecutionError(
                    f"The kernel {self._handle.kernel} needs {rule}, but {spec.name} is {value}."
                )
            values[spec.name] = value
        given, made = enumerate(self._signature.inputs), enumerate(self._signature.outputs)
        allocated = ((i, spec) for i, spec in made if i not in self._placed_by_kernel)
        inputs = [(i, _shape(spec, values), spec.dtype) for i, spec in given]
        outputs = [(i, _shape(spec, values), spec.dtype) for i, spec in allocated]
        if len(self._plans) >= _CACHED_PLANS:
            self._plans.clear()
        self._plans[symbols] = inputs, outputs
        return inputs, outputs

    def _conform(self, value: object, index: int, shape: tuple[int, ...]) -> Array:
        """The input as memory that the kernel can take, if it meets its spec."""
        spec = self._signature.inputs[index]
        if spec.is_scalar and not spec.is_mutated and isinstance(value, int | float | complex):
            value = np.array(value, spec.dtype)
        if not isinstance(value, np.ndarray) or (value.dtype, value.shape) != (spec.dtype, shape):
            found = type(value).__name__
            if isinstance(value, np.ndarray):
                found = f"{value.dtype} {value.shape}"
            raise ExecutionError(
                f"The kernel {self._handle.kernel} takes {spec.dtype} {shape} as input {index} "
                f"({spec.name}), but got {found}. If a custom operator made it, that must return "
                "the dtypes and shapes that it did at compile time."
            )
        if spec.is_mutated and not value.flags.writeable:
            raise ExecutionError(f"The kernel {self._handle.kernel} cannot write to {spec.name}.")
        is_usable = value.flags.c_contiguous and value.flags.aligned
        return value if is_usable else buffers.aligned_copy(value)

    def _collect_discovered(self, context: Context, results: Stack) -> None:
        """Copies out what lies in the context's blocks, and appends the discovered symbols."""
        signature = self._signature
        names = [*(spec.name for spec in signature.symbols), *signature.discovered]
        sizes = list(context.sizes)
        values = dict(zip(names, sizes, strict=True))
        for index in self._placed_by_kernel:
            spec = signature.outputs[index]
            results[index] = array = buffers.allocate(_shape(spec, values), spec.dtype)
            if array.size:
                ffi.memmove(_from_buffer(_BYTES, array), context.outputs[index], array.nbytes)
        results += sizes[len(signature.symbols) :]

    def _failure(self, status: int, context: Context) -> BaseException:
        cause = take_failure()
        if cause is not None and status != OUT_OF_MEMORY:
            return cause
        if status == CANCELLED:  # and a second Ctrl-C came before the first was noted
            return KeyboardInterrupt()
        if status != OUT_OF_MEMORY:
            return self._kernel.describe_failure(status, context.struct.details)
        if cause is None or isinstance(cause, MemoryError | ValueError):
            return ExecutionError(
                f"The kernel {self._handle.kernel} ran out of memory. Use smaller inputs."
            )
        return cause


def _shape(spec: TensorSpec, symbols: Mapping[str, int]) -> tuple[int, ...]:
    """In the order of its memory."""
    sizes = [spec.shape[axis] for axis in spec.order] or spec.shape
    return tuple(evaluate(size, symbols) for size in sizes)


def _in_memory_order(value: object, spec: TensorSpec) -> object:
    is_ordered = spec.order and isinstance(value, np.ndarray) and value.ndim == len(spec.order)
    return np.transpose(np.asarray(value), spec.order) if is_ordered else value


def _in_own_order(value: object, spec: TensorSpec) -> object:
    return np.transpose(np.asarray(value), np.argsort(spec.order)) if spec.order else value


def on_tensor_boundary(array: Array) -> Array:
    """A file's weights always are. Those of a program fresh from the compiler may not be."""
    return buffers.aligned_copy(array) if address_of(array) % TENSOR_ALIGNMENT else array


_live_regions: weakref.WeakSet[KernelRegion] = weakref.WeakSet()


def _reseed_after_fork() -> None:
    """Contexts carry seeds, and children must not all draw the same random numbers."""
    for region in _live_regions:
        region.drop_idle_memory()


after_fork(_reseed_after_fork)
