"""The engine of a file that needs NumPy, or a backend that only Python has."""

import copy

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.format.mapping import reading
from rushlight.reference import cancellation
from rushlight.reference.interpreter import Calls, Stack
from rushlight.runtime.arguments import Named, Positional, Sizes
from rushlight.runtime.binding.calls import MethodPorts
from rushlight.runtime.binding.models import Clones
from rushlight.runtime.budget import Budget
from rushlight.runtime.custom_ops import custom_ops_of, require_custom_ops
from rushlight.runtime.device_array import DeviceArray
from rushlight.runtime.dispatcher import Dispatcher
from rushlight.runtime.engines.base import Engine
from rushlight.runtime.results import build_result, check_outputs
from rushlight.runtime.state import State


class _Runner:
    """Takes one method from a caller's arguments to its result. Clones share it."""

    def __init__(self, interpreter: Dispatcher, clones: Clones, number: int) -> None:
        program = interpreter.program
        self.method = method = program.methods[number]
        self._interpreter, self._clones, self._file = interpreter, clones, program.mapping
        self._ports = MethodPorts(clones.origin, number, method)
        self._custom_ops = custom_ops_of(program, method.function, interpreter.is_bound)
        signature = method.signature
        self._scalars = [n for n, spec in enumerate(signature.inputs) if spec.is_scalar]
        self._from_device = [n for n, spec in enumerate(signature.inputs) if spec.is_on_device]
        self._on_device = [n for n, spec in enumerate(signature.outputs) if spec.is_on_device]

    def run(self, args: Positional, kwargs: Named, states: list[Array], calls: Calls) -> object:
        inputs, sizes, mutated = self._ports.binder.bind(args, kwargs)
        symbols = self._solve(sizes)
        if self._custom_ops:
            require_custom_ops(self._custom_ops)
        for index in self._scalars:
            inputs[index] = inputs[index].item()
        for index in self._from_device:
            inputs[index] = inputs[index].numpy()
        arguments = [*states, *inputs, *symbols.values()]
        result = reading(self._file, self._compute, arguments, symbols, calls)
        for target in mutated:
            target.write_back()
        return result

    def _solve(self, sizes: Sizes) -> dict[str, int]:
        model = self._clones.take()
        try:
            return self._ports.prepare(model, sizes).symbols
        finally:
            self._clones.idle.append(model)

    def _compute(self, arguments: Stack, symbols: dict[str, int], calls: Calls) -> object:
        taken = set(map(id, arguments))
        outputs = self._interpreter.call(self.method.function, arguments, calls)
        if self._custom_ops:
            check_outputs(self.method.signature, outputs, symbols)
        for index in self._on_device:
            outputs[index] = DeviceArray.adopt(outputs[index].copy())
        return build_result(self.method, outputs, symbols, taken)


class InterpretedEngine(Engine):
    def __init__(self, interpreter: Dispatcher, clones: Clones, budget: Budget | None) -> None:
        self.program = program = interpreter.program
        self.budget, self.description = budget, clones.origin
        self._runners = {
            method.name: _Runner(interpreter, clones, number)
            for number, method in enumerate(program.methods)
        }
        self._state = State(program, budget)
        self.methods = tuple(self._runners)
        self.backends = {handle.backend for handle, _ in interpreter.regions.values()}

    def run(self, name: str, args: Positional, kwargs: Named, calls: Calls) -> object:
        runner, state = self._runners[name], self._state
        if not state.arrays:
            return runner.run(args, kwargs, state.arrays, calls)
        with state.lock:
            cancellation.of_this_call.get().check()  # it may have waited its turn
            self.revision += 1
            state.require_whole()
            arrays = [state.arrays[index] for index in runner.method.states]
            result = runner.run(args, kwargs, arrays, calls)
            state.mark_whole()
            return result

    def reset(self) -> None:
        with self._state.lock:
            self.revision += 1
            reading(self.program.mapping, self._state.reset)

    def clone(self) -> "InterpretedEngine":
        twin = copy.copy(self)
        with self._state.lock:
            twin._state = State(self.program, self.budget, self._state.arrays)
        return twin

    def read_state(self) -> dict[str, Array]:
        with self._state.lock:
            return self._state.snapshot()

    def changed_state(self) -> list[Array] | None:
        with self._state.lock:
            return list(map(np.array, self._state.arrays)) if self.revision else None

    def adopt_state(self, arrays: list[Array]) -> None:
        del self._state  # so that the two never count together
        self._state, self.revision = State(self.program, self.budget, arrays), self.revision + 1
