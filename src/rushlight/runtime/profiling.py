"""Times each kernel of a call. A model that is loaded outside `profiling` pays nothing for this."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.format.program import Function
from rushlight.reference.interpreter import (
    BOOKKEEPING,
    REFERENCE,
    Implementation,
    Interpreter,
    Stack,
)
from rushlight.reference.tracing import attaching, watch
from rushlight.runtime.backends.base import BoundRegion, Call, TimedRegion, Timing
from rushlight.runtime.binding.profiler import wanted_timings
from rushlight.runtime.binding.regions import CoreRegion
from rushlight.runtime.dispatcher import Binding, Dispatcher

_PRODUCTS = "linear matmul mm bmm quantized_linear bounded_linear byte_linear".split()


@contextmanager
def profiling() -> Iterator[list[Timing]]:
    """Models that are loaded within the block add to the list whenever they run."""
    timings: list[Timing] = []
    token = wanted_timings.set(timings)
    try:
        with attaching(lambda interpreter: _Profiler(timings).attach(interpreter)):
            yield timings
    finally:
        wanted_timings.reset(token)


class _Profiler:
    """For what Python runs itself. The core reports the rest."""

    def __init__(self, timings: list[Timing]) -> None:
        self._timings = timings
        self._origin = ""

    def attach(self, interpreter: Interpreter) -> None:
        if isinstance(interpreter, Dispatcher):
            interpreter.entry_of = partial(self._entry_of, interpreter.program.functions)
            for index, binding in interpreter.regions.items():
                interpreter.entries[index] = interpreter.entry_of(index, binding)
        watch(interpreter, self._note_origin)
        for bytecode in interpreter.bytecode.values():
            for n, row in enumerate(bytecode.operators):
                if row.name not in BOOKKEEPING:
                    timed = partial(self._run_operator, row.name, bytecode.implementations[n])
                    bytecode.implementations[n] = timed

    def _entry_of(
        self, functions: Sequence[Function], index: int, binding: Binding
    ) -> Callable[..., Stack]:
        name, (handle, region) = functions[index].name, binding
        if isinstance(region, CoreRegion):
            return region.run
        return partial(self._run_region, name, handle.backend, region)

    def _note_origin(self, function: Function, position: int) -> None:
        self._origin = function.origins[position] if function.origins else ""

    def _run_region(
        self,
        name: str,
        backend: str,
        region: BoundRegion,
        arguments: Stack,
        call: Call | None = None,
    ) -> Stack:
        if isinstance(region, TimedRegion):
            return region.run_timed(arguments, call, self._timings)
        start = time.perf_counter()
        results = region.run(arguments, call)
        seconds, moved = time.perf_counter() - start, _bytes_in([*arguments, *results])
        self._timings.append(Timing(name, backend, start, seconds, 0, moved))
        return results

    def _run_operator(
        self, name: str, implementation: Implementation, *arguments: object
    ) -> object:
        start = time.perf_counter()
        result = implementation(*arguments)
        seconds = time.perf_counter() - start
        results = result if isinstance(result, list | tuple) else [result]
        outputs = [x for x in results if isinstance(x, np.ndarray)]
        if outputs:
            label = f"{name} {self._origin.partition(' (')[0]}".strip()
            flops, moved = _flops(name, arguments, outputs[0]), _bytes_in([*arguments, *outputs])
            self._timings.append(Timing(label, REFERENCE, start, seconds, flops, moved))
        return result


def _bytes_in(values: Sequence[object]) -> int:
    return sum(value.nbytes for value in values if isinstance(value, np.ndarray))


def _flops(name: str, arguments: Sequence[object], output: Array) -> int:
    """Two for each multiply-add of a product, and otherwise one an element."""
    shapes = [x.shape for x in arguments if isinstance(x, np.ndarray)]
    match name.partition("::")[2], shapes:
        case kind, [(*_, depth), *_] if kind in _PRODUCTS:
            return int(2 * output.size * depth)
        case "addmm", [_, (*_, depth), *_]:
            return int(2 * output.size * depth)
        case "convolution" | "conv1d" | "conv2d", [_, (_, *window), *_]:
            return int(2 * output.size * math.prod(window))
        case "scaled_dot_product_attention", [_, (*_, keys, _), *_]:
            return int(4 * output.size * keys)
    return int(output.size)
