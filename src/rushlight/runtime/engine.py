"""What stands behind a Model, and that of a compiled file."""

import copy
from abc import ABC, abstractmethod
from functools import partial

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.format.mapping import reading
from rushlight.format.program import Method, ProgramFile
from rushlight.reference import cancellation
from rushlight.reference.interpreter import Calls, Stack
from rushlight.runtime.arguments import ArgumentBinder, Named, Positional
from rushlight.runtime.budget import Budget
from rushlight.runtime.custom_ops import require_custom_ops
from rushlight.runtime.device_array import DeviceArray
from rushlight.runtime.dispatcher import Dispatcher
from rushlight.runtime.results import build_result, check_outputs
from rushlight.runtime.shortcut import Direct, prepare_shortcut
from rushlight.runtime.state import State


class Engine(ABC):
    """All that an open model holds. A call keeps it alive, which makes close() safe at any time."""

    program: ProgramFile
    methods: tuple[str, ...]
    backends: set[str]
    """Those to which some part was bound at load."""
    budget: Budget | None = None
    """Its clones share it."""
    revision = 0
    shortcut: Direct | None = None
    """For the default method."""
    shortcut_backend = ""

    @property
    def default_method(self) -> str:
        return self.methods[0] if len(self.methods) == 1 else "forward"

    @abstractmethod
    def run(self, name: str, args: Positional, kwargs: Named, calls: Calls) -> object: ...

    @abstractmethod
    def reset(self) -> None: ...

    @abstractmethod
    def clone(self) -> "Engine": ...

    def read_state(self) -> dict[str, Array]:
        return {}

    @abstractmethod
    def changed_state(self) -> list[Array] | None:
        """What `adopt_state` takes, or None while the state is the first."""

    def adopt_state(self, arrays: list[Array]) -> None:
        raise NotImplementedError


class _Runner:
    """Takes one method from a caller's arguments to its result. Clones share it."""

    def __init__(self, interpreter: Dispatcher, method: Method) -> None:
        self.method = method
        self._interpreter, self._file = interpreter, interpreter.program.mapping
        self._binder = ArgumentBinder(method)
        self._custom_ops = interpreter.custom_operators(method.function)
        self._on_device = [
            i for i, spec in enumerate(method.signature.outputs) if spec.is_on_device
        ]

    def run(self, args: Positional, kwargs: Named, states: list[Array], calls: Calls) -> object:
        inputs, symbols, mutated = self._binder.bind(args, kwargs)
        if self._custom_ops:
            require_custom_ops(self._custom_ops)
        arguments = [*states, *inputs, *symbols.values()]
        result = reading(self._file, self._compute, arguments, symbols, calls)
        for target in mutated:
            target.write_back()
        return result

    def _compute(self, arguments: Stack, symbols: dict[str, int], calls: Calls) -> object:
        taken = set(map(id, arguments))
        outputs = self._interpreter.call(self.method.function, arguments, calls)
        if self._custom_ops:
            check_outputs(self.method.signature, outputs, symbols)
        for index in self._on_device:
            if not isinstance(array := outputs[index], DeviceArray):
                outputs[index] = DeviceArray.adopt(array.copy(), array.shape, array.dtype)
        return build_result(self.method, outputs, symbols, taken)


class CompiledEngine(Engine):
    def __init__(self, interpreter: Dispatcher, budget: Budget | None) -> None:
        self.program = program = interpreter.program
        self.budget = budget
        self._runners = {method.name: _Runner(interpreter, method) for method in program.methods}
        self._state = State(program, budget)
        self.methods = tuple(self._runners)
        self.backends = {handle.backend for handle, _ in interpreter.regions.values()}
        if runner := self._runners.get(self.default_method):
            self.shortcut = direct = prepare_shortcut(interpreter, runner.method)
            if direct:
                self.shortcut_backend = interpreter.regions[runner.method.function].handle.backend
            if direct and program.mapping:
                self.shortcut = partial(reading, program.mapping, direct)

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

    def clone(self) -> "CompiledEngine":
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
