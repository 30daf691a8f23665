"""A plan bound to a device: stages each call's tensors, and replays a recording."""

import threading
import time
from collections.abc import Hashable, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.alignment import round_up
from rushlight.format.dtypes import INT64, Array
from rushlight.format.gpu import INT_LIMIT, STATUS_WORDS, Payload, Place, Plan
from rushlight.format.program import Handle, TensorSpec
from rushlight.format.sizes import Size, evaluate
from rushlight.reference.interpreter import Stack
from rushlight.runtime import buffers
from rushlight.runtime.backends import base
from rushlight.runtime.backends.base import Adopt, Call, Declined, Resident, Timing
from rushlight.runtime.backends.vulkan.device import Device, require_own_process
from rushlight.runtime.backends.vulkan.memory import Span
from rushlight.runtime.backends.vulkan.pipelines import Pipelines
from rushlight.runtime.backends.vulkan.recording import Recording
from rushlight.runtime.backends.vulkan.transfers import TensorBuffer, copy, view_of

_CACHED_RECORDINGS, _CACHED_SIZES = 8, 4096
# Mesa's software driver silently leaves a shader's loops after 65,535 trips in all.
_SOFTWARE_TRIPS = 50_000
_Shape = tuple[int, ...]


class _Sizes(NamedTuple):
    inputs: list[_Shape]
    outputs: list[_Shape]
    capacities: tuple[int, ...]


class VulkanRegion:
    def __init__(
        self,
        device: Device,
        handle: Handle,
        payload: Payload,
        plan: Plan,
        weights: Mapping[int, Span],
        adopt: Adopt,
    ) -> None:
        self._device, self._handle, self._plan, self._weights = device, handle, plan, weights
        self._adopt, self._pipelines = adopt, Pipelines(device, payload.shaders)
        self._lock = threading.Lock()
        self.recordings: dict[Hashable, Recording] = {}
        """The most recently used is last."""
        extents = (size for dispatch in plan.dispatches for size in dispatch.extents)
        sizes = dict.fromkeys((*(value.size for value in plan.values), *extents))
        self._varying: list[Size] = [size for size in sizes if not isinstance(size, int)]
        self._states = {n: v.number for n, v in enumerate(plan.values) if v.place is Place.STATE}
        sizes_at = partial(_sizes_at, device, handle, payload, self._varying)
        self._sizes_at = lru_cache(_CACHED_SIZES)(sizes_at)
        if not handle.signature.symbols and not self._states:
            self._recording(self._sizes_at(()), [])

    def run(self, arguments: Stack, call: Call | None = None) -> Stack:
        return self.run_timed(arguments, call, None)

    def run_timed(self, arguments: Stack, call: Call | None, timings: list[Timing] | None) -> Stack:
        require_own_process()
        signature, plan = self._handle.signature, self._plan
        symbols = tuple(arguments[len(plan.inputs) :])
        sizes = self._sizes_at(symbols)
        inputs = list(zip(arguments, plan.inputs, signature.inputs, sizes.inputs, strict=False))
        with self._lock:
            recording = self._recording(sizes, arguments)
            recording.sizes[:] = symbols
            for argument, value, spec, shape in inputs:
                self._put(recording, argument, value, spec, shape)
            status = None
            if plan.status is not None:
                status = view_of(recording.staged[plan.status], (STATUS_WORDS,), np.dtype("uint32"))
                status.fill(0)
            if timings is None:
                recording.commands.run()
            else:
                timings += self._time_dispatches(recording, symbols)
            for argument, value, spec, _ in inputs:
                if spec.is_mutated and not spec.is_on_device:
                    argument[...] = view_of(recording.staged[value], argument.shape, spec.dtype)
            if status is not None and status[0]:
                details = status[1:].view(INT64).tolist()
                raise base.describe_failure(self._handle, int(status[0]), details)
            outputs = zip(plan.outputs, signature.outputs, sizes.outputs, strict=True)
            return [self._get(recording, *output) for output in outputs]

    def close(self) -> None:
        self.recordings.clear()

    def _time_dispatches(self, recording: Recording, values: tuple[int, ...]) -> list[Timing]:
        """By the GPU's own clock."""
        symbols = dict(zip((s.name for s in self._handle.signature.symbols), values, strict=True))
        times = [0.0, *recording.graph.time_dispatches()]
        origin, timings = time.perf_counter() - times[-1], []
        for each, start, end in zip(recording.dispatches, times, times[1:], strict=False):
            used = {*each.gathered, *each.bound}
            moved = sum(evaluate(self._plan.values[value].size, symbols) for value in used)
            work = evaluate(each.flops, symbols), moved
            timings.append(Timing(each.label, "vulkan", origin + start, end - start, *work))
        return timings

    def _recording(self, sizes: _Sizes, arguments: Stack) -> Recording:
        states = {value: self._buffer_of(arguments[n]) for value, n in self._states.items()}
        key = sizes.capacities, *(span.buffer for span in states.values())
        recording = self.recordings.pop(key, None)
        if recording is None:
            if len(self.recordings) >= _CACHED_RECORDINGS:
                del self.recordings[next(iter(self.recordings))]
            capacities: dict[Size, int] = dict(zip(self._varying, sizes.capacities, strict=True))
            with self._device.explaining_errors():
                recording = Recording(
                    self._device,
                    self._plan,
                    self._handle.signature,
                    self._pipelines,
                    {**self._weights, **states},
                    lambda size: size if isinstance(size, int) else capacities[size],
                )
        self.recordings[key] = recording
        return recording

    def _buffer_of(self, array: Resident | Array) -> Span:
        """A region that fell back gives an ordinary array."""
        if isinstance(array, np.ndarray):
            array = self._adopt(array, array.shape, array.dtype)
        memory = array.on_device()
        if not isinstance(memory, TensorBuffer) or memory.span.buffer.device is not self._device:
            raise ExecutionError(
                "A DeviceArray is on another device, or on one that was lost. Make it again."
            )
        return memory.span

    def _put(
        self, recording: Recording, argument: Any, value: int, spec: TensorSpec, shape: _Shape
    ) -> None:
        if not spec.is_scalar and (argument.shape, argument.dtype) != (shape, spec.dtype):
            raise ExecutionError(
                f"{self._handle.kernel} takes {spec.dtype} {shape} as {spec.name}, but got "
                f"{argument.dtype} {argument.shape}. If a custom operator made it, that must "
                "return the dtypes and shapes that it did at compile time."
            )
        if not spec.is_on_device:
            view_of(recording.staged[value], shape, spec.dtype)[...] = argument
        elif value not in self._states:
            copy(self._buffer_of(argument), recording.span(value))

    def _get(
        self, recording: Recording, value: int, spec: TensorSpec, shape: _Shape
    ) -> Array | Resident:
        if spec.is_on_device:
            with self._device.explaining_errors():
                made = TensorBuffer(self._device, shape, spec.dtype)
            copy(recording.span(value), made.span)
            return self._adopt(made, shape, spec.dtype)
        result = buffers.allocate(shape, spec.dtype)
        result[...] = view_of(recording.staged[value], shape, spec.dtype)
        return result


def _sizes_at(
    device: Device, handle: Handle, payload: Payload, varying: list[Size], values: tuple[int, ...]
) -> _Sizes:
    signature = handle.signature
    symbols = dict(zip((symbol.name for symbol in signature.symbols), values, strict=True))
    try:
        if any(evaluate(size, symbols) >= INT_LIMIT for size in payload.magnitudes):
            raise Declined("a size does not fit 32 bits")
        trips = (evaluate(size, symbols) for size in payload.trips)
        if device.adapter.kind == "software" and max(trips, default=0) > _SOFTWARE_TRIPS:
            raise Declined("a shader's loops are too long for a software driver")
        specs = (*signature.inputs, *signature.outputs)
        shapes = [tuple(evaluate(size, symbols) for size in spec.shape) for spec in specs]
        capacities = tuple(_capacity(evaluate(size, symbols)) for size in varying)
    except ZeroDivisionError:
        raise Declined("a size divides by zero") from None
    if any(size < 0 for shape in shapes for size in shape):
        raise Declined("a size is negative")
    return _Sizes(shapes[: len(signature.inputs)], shapes[len(signature.inputs) :], capacities)


def _capacity(size: int) -> int:
    """The next power of two, or of a finer series where that would waste much memory."""
    if size <= 0:
        return 0
    step = 1 << max((size - 1).bit_length() - 3 * (size > 1 << 24), 0)
    return round_up(size, step)
