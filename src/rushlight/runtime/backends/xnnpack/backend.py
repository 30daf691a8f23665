"""Restores the object that a handle's payload describes, and binds it to the handle's signature."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from rushlight.errors import ExecutionError, FileError
from rushlight.format.container import Malformed
from rushlight.format.dtypes import FLOAT32, Array
from rushlight.format.payloads import NewerPayload
from rushlight.format.program import Handle, Signature, TensorSpec, Weight
from rushlight.format.xnnpack import LAYERS, Graph, decode
from rushlight.reference.interpreter import Stack
from rushlight.runtime import buffers
from rushlight.runtime.backends.base import (
    Call,
    Callee,
    Declined,
    External,
    OpaqueObject,
    Timing,
    Unavailable,
)
from rushlight.runtime.backends.xnnpack.contexts import Context
from rushlight.runtime.backends.xnnpack.library import Refused
from rushlight.runtime.backends.xnnpack.objects import RegionRuntime, Sizes
from rushlight.runtime.backends.xnnpack.runtime import Runtime
from rushlight.runtime.backends.xnnpack.validation import Shape, concrete, require

_CACHED_PLANS = 64


class XnnpackBackend:
    def __init__(self, threads: int) -> None:
        self._threads = threads

    def bind(
        self, handle: Handle, weights: Sequence[Weight], objects: Sequence[Callee] = ()
    ) -> "XnnpackRegion":
        try:
            return XnnpackRegion(handle, self._restore(handle, weights))
        except Malformed as error:
            raise _damaged(handle, error) from error
        except NewerPayload as error:
            raise Unavailable(f"its graph has {error}. Upgrade Rushlight.") from None

    def _restore(self, handle: Handle, weights: Sequence[Weight]) -> RegionRuntime | Context:
        state, signature = decode(handle.payload), handle.signature
        specs = (*signature.inputs, *signature.outputs)
        are_plain = all(s.dtype == FLOAT32 and not (s.is_scalar or s.is_mutated) for s in specs)
        require(are_plain and not signature.discovered, "its tensors are not all plain float32")
        counts = len(signature.inputs), len(signature.outputs)
        if isinstance(state, Graph):
            require(counts == (len(state.inputs), len(state.outputs)), "it does not fit its handle")
            return RegionRuntime(state, weights, self._threads)
        is_layer = state.kind in LAYERS and counts == (1, 1) and len(weights) in (1, 2)
        require(is_layer, "it does not fit its handle")
        return Context(state, weights, self._threads)


class _Plan(NamedTuple):
    """The signature's inputs and outputs, at some values of its symbols."""

    shapes: list[Shape]
    counts: tuple[int, ...]
    sizes: Sizes


class XnnpackRegion(OpaqueObject):
    def __init__(self, handle: Handle, restored: RegionRuntime | Context) -> None:
        self.object, self._handle = restored, handle
        self._plan = lru_cache(_CACHED_PLANS)(partial(_make_plan, handle.signature))
        self._shares = lru_cache(1)(restored.shares_of_nodes)
        if not handle.signature.symbols:
            try:
                self._runtime(self._plan(()))
            except Declined as error:
                raise Unavailable(
                    f"{restored.library.name} cannot run one of its regions ({error}). "
                    "Install a newer XNNPACK."
                ) from None

    @contextmanager
    def lend(self, symbols: Sequence[int]) -> Iterator[External]:
        with self.object.lock:
            yield self._runtime(self._plan(tuple(symbols))).external

    def workers(self) -> External | None:
        return self.object.pool.workers

    def run(self, arguments: Stack, call: Call | None = None) -> Stack:
        signature, count = self._handle.signature, len(self._handle.signature.inputs)
        plan = self._plan(tuple(arguments[count:]))
        inputs = list(map(self._take, arguments, signature.inputs, plan.shapes))
        try:
            with self.object.lock:
                outputs = self._runtime(plan).run(inputs)
                return list(map(_give, outputs, signature.outputs, plan.shapes[count:]))
        except (Refused, MemoryError) as error:
            raise ExecutionError(
                f"XNNPACK cannot run {self._handle.kernel} ({error}). Try smaller inputs."
            ) from error

    def run_timed(self, arguments: Stack, call: Call | None, timings: list[Timing]) -> Stack:
        start = time.perf_counter()
        results = self.run(arguments)
        whole = time.perf_counter() - start
        plan = self._plan(tuple(arguments[len(self._handle.signature.inputs) :]))
        for share in self._shares(plan.sizes):
            begins = start + share.start * whole
            timings.append(share._replace(start=begins, seconds=share.seconds * whole))
        return results

    def close(self) -> None:
        self.object.release()

    def _runtime(self, plan: _Plan) -> Runtime:
        try:
            runtime = self.object.runtime_for(plan.sizes)
            require(runtime.counts == plan.counts, "its shapes do not fit its handle")
        except Malformed as error:
            raise _damaged(self._handle, error) from error
        return runtime

    def _take(self, value: object, spec: TensorSpec, shape: Shape) -> Array:
        if not isinstance(value, np.ndarray) or (value.dtype, value.shape) != (FLOAT32, shape):
            given = np.asarray(value)
            raise ExecutionError(
                f"{self._handle.kernel} takes float32 {shape} as {spec.name}, but got "
                f"{given.dtype} {given.shape}. If a custom operator made it, that "
                "must return the dtypes and shapes that it did at compile time."
            )
        return value.transpose(spec.order) if spec.order else value


def _give(flat: Array, spec: TensorSpec, shape: Shape) -> Array:
    """A copy in XNNPACK's order, which NumPy's operators keep until the next region takes it."""
    stored = buffers.allocate(tuple(shape[axis] for axis in spec.order) or shape, FLOAT32)
    stored[...] = flat.reshape(stored.shape)
    return stored.transpose(np.argsort(spec.order)) if spec.order else stored


def _make_plan(signature: Signature, values: tuple[int, ...]) -> _Plan:
    symbols = tuple(zip((symbol.name for symbol in signature.symbols), values, strict=True))
    specs = (*signature.inputs, *signature.outputs)
    try:
        shapes = [concrete(spec.shape, dict(symbols)) for spec in specs]
    except Malformed as error:
        raise Declined(str(error)) from None
    inputs = tuple(
        tuple(shape[axis] for axis in spec.order) or shape
        for spec, shape in zip(signature.inputs, shapes, strict=False)
    )
    return _Plan(shapes, tuple(map(math.prod, shapes)), Sizes(inputs, symbols))


def _damaged(handle: Handle, problem: Malformed) -> FileError:
    return FileError(
        f"The XNNPACK graph of {handle.kernel} is damaged: {problem}. Copy or compile it again."
    )
