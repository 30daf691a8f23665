"""Runs a .ptl file's methods."""

import copy

from rushlight.errors import ExecutionError, FileError, StateError
from rushlight.format.container import Malformed
from rushlight.format.upgraders import upgrade
from rushlight.mobile.arguments import Arguments, by_parameter, detached
from rushlight.mobile.interpreter import ScriptInterpreter
from rushlight.mobile.ops.prepacked import Prepacked
from rushlight.mobile.reader import MobileFile
from rushlight.mobile.state import ModuleState
from rushlight.mobile.writes import may_write_state
from rushlight.reference.interpreter import Calls, Interpreter
from rushlight.reference.tracing import watch
from rushlight.runtime.arguments import Named, Positional
from rushlight.runtime.backends.base import Unavailable
from rushlight.runtime.engines.base import Engine
from rushlight.runtime.locks import ForkSafeLock

MAX_RESTORING_STEPS = 1_000_000
"""The instructions that all of a file's __setstate__ functions may run."""


def first_state(file: MobileFile) -> ModuleState:
    """Upgrades the program, and finishes the objects that restore themselves."""
    program = upgrade(file.program)
    if file.restorers:
        interpreter = ScriptInterpreter(program, [index for index, *_ in file.restorers])
        steps = iter(range(MAX_RESTORING_STEPS))

        def count_step(*_: object) -> None:
            if next(steps, None) is None:
                raise ExecutionError(f"it takes over {MAX_RESTORING_STEPS} instructions")

        watch(interpreter, count_step)
        for index, made, state in file.restorers:
            try:
                interpreter.call(index, [made, state], Calls())
            except ExecutionError as error:
                raise FileError(
                    f"The model {program.name!r} cannot restore its {made.class_name}: {error}. "
                    "Save it again."
                ) from error
    return ModuleState(file.module, program)


def pack_layers(layers: list[Prepacked], threads: int) -> str | None:
    """Hands the layers to XNNPACK. Says why, if they must run in NumPy instead."""
    try:
        for layer in layers:
            layer.pack(threads)
    except Unavailable as reason:
        return str(reason)
    except Malformed as problem:
        raise FileError(f"A prepacked layer is damaged: {problem}. Save it again.") from None
    return None


class ScriptEngine(Engine):
    """A method that may write to the module works on a copy, which is kept if the call succeeds."""

    def __init__(self, file: MobileFile) -> None:
        self._methods = file.methods
        self.first = first_state(file)
        self.program = self.first.program
        self.methods = tuple(file.methods)
        self.backends = {"xnnpack"} if any(layer.context for layer in file.layers) else set()
        self.writers = {
            name
            for name, method in file.methods.items()
            if may_write_state(file.program, file.program.functions[method.function])
        }
        self._lock = ForkSafeLock()
        self._current = self._prepare(self.first)

    def run(self, name: str, args: Positional, kwargs: Named, calls: Calls) -> object:
        method = self._methods[name]
        arguments = Arguments(
            method.parameters, by_parameter(name, method.parameters, args, kwargs)
        )

        def call(state: ModuleState, interpreter: Interpreter) -> object:
            (result,) = interpreter.call(method.function, [state.module, *arguments.values], calls)
            try:
                result = detached(result)
            except (MemoryError, RecursionError) as error:
                raise ExecutionError("The result is too large, or holds itself.") from error
            arguments.write_back()
            return result

        if name not in self.writers:
            return call(*self._current)
        with self._lock:
            following = self._prepare(self._current[0].copy())
            result = call(*following)
            self._current = following
            return result

    def reset(self) -> None:
        with self._lock:
            self._current = self._prepare(self.first)

    def clone(self) -> "ScriptEngine":
        twin = copy.copy(self)
        twin._lock = ForkSafeLock()
        return twin

    def changed_state(self) -> None:
        if self._current[0] is not self.first:
            raise StateError(
                "This .ptl model has changed its attributes, which cannot be pickled. Call reset() "
                "first, or migrate it with `rushlight compile`."
            )

    def _prepare(self, state: ModuleState) -> tuple[ModuleState, Interpreter]:
        roots = [method.function for method in self._methods.values()]
        return state, ScriptInterpreter(state.program, roots)
