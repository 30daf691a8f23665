"""A loaded model."""

from collections import Counter
from types import TracebackType
from typing import Any, NamedTuple, Self

from rushlight.errors import InputError, StateError
from rushlight.format.dtypes import Array
from rushlight.format.program import Method, ProgramFile
from rushlight.runtime.arguments import ArgumentBinder
from rushlight.runtime.custom_ops import is_built_in, require_custom_ops
from rushlight.runtime.interpreter import Calls, Interpreter
from rushlight.runtime.results import build_result, check_outputs
from rushlight.runtime.state import State


class _Runner:
    """Takes one method from a caller's arguments to its result. Clones share it."""

    def __init__(self, interpreter: Interpreter, method: Method) -> None:
        self.method = method
        self._interpreter = interpreter
        self._binder = ArgumentBinder(method)
        operators = interpreter.operators_of([method.function])
        self._custom_ops = [name for name in operators if not is_built_in(name)]

    def run(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], states: list[Array], calls: Calls
    ) -> Any:
        inputs, symbols, mutated = self._binder.bind(args, kwargs)
        if self._custom_ops:
            require_custom_ops(self._custom_ops)
        arguments = [*states, *inputs, *symbols.values()]
        taken = set(map(id, arguments))
        outputs = self._interpreter.call(self.method.function, arguments, calls)
        if self._custom_ops:
            check_outputs(self.method.signature, outputs, symbols)
        result = build_result(self.method, outputs, symbols, taken)
        for target in mutated:
            target.write_back()
        return result


class _Parts(NamedTuple):
    """All that an open model holds. A call keeps it alive, which makes close() safe at any time."""

    program: ProgramFile
    runners: dict[str, _Runner]
    state: State
    backends: set[str]


class Model:
    """A compiled model, as rushlight.load() returns it. Call it as you would the module.

    Threads may call a model without state at once. Calls on a model with state take turns.
    """

    def __init__(self, parts: _Parts) -> None:
        self._parts: _Parts | None = parts
        self._name = parts.program.name
        self._methods = tuple(parts.runners)
        self._default = self._methods[0] if len(self._methods) == 1 else "forward"
        self.region_calls: Calls = Counter()
        """Internal: the regions that each backend has run, and the operators for "reference".

        "xnnpack in native" counts the objects that were handed to native calls.
        """

    @property
    def methods(self) -> tuple[str, ...]:
        """The names that run() accepts."""
        return self._methods

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs `forward`, or the only method."""
        return self._run(self._default, args, kwargs)

    def run(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        """Runs a method. The result has the module's structure, in arrays that are the caller's."""
        if not isinstance(method, str):
            raise InputError(
                f"run() takes a method's name first, one of {list(self._methods)}, "
                f"not a value of type {type(method).__name__}."
            )
        return self._run(method, args, kwargs)

    def reset(self) -> None:
        """Gives the state its first values again."""
        state = self._open().state
        with state.lock:
            state.reset()

    def clone(self) -> "Model":
        """A model that shares this one's weights and code, and starts with a copy of its state."""
        parts = self._open()
        with parts.state.lock:
            return Model(parts._replace(state=State(parts.program, parts.state)))

    def close(self) -> None:
        """Lets go of the file, the code and the threads. Clones and calls in flight carry on."""
        self._parts = None

    def __enter__(self) -> Self:
        self._open()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close()

    def __repr__(self) -> str:
        status = "closed" if self._parts is None else f"methods: {', '.join(self._methods)}"
        return f"<rushlight.Model {self._name!r}, {status}>"

    @property
    def program(self) -> ProgramFile:
        """Internal: the file's contents."""
        return self._open().program

    @property
    def bound_backends(self) -> set[str]:
        """Internal: the backends to which some region was bound at load."""
        return self._open().backends

    def read_state(self) -> dict[str, Array]:
        """Internal: a copy of each state tensor, by name."""
        state = self._open().state
        with state.lock:
            return state.snapshot()

    def _open(self) -> _Parts:
        parts = self._parts
        if parts is None:
            raise StateError(f"The model {self._name!r} is closed. Load it again.")
        return parts

    def _run(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        _, runners, state, _ = self._parts or self._open()
        runner = runners.get(name)
        if runner is None:
            raise InputError(
                f"The model has no method {name!r}. "
                f"Call run(name, ...) with one of {list(self._methods)}."
            )
        if not state.arrays:
            return runner.run(args, kwargs, state.arrays, self.region_calls)
        with state.lock:
            state.require_whole()
            arrays = [state.arrays[index] for index in runner.method.states]
            result = runner.run(args, kwargs, arrays, self.region_calls)
            state.mark_whole()
            return result


def create_model(interpreter: Interpreter) -> Model:
    program = interpreter.program
    runners = {method.name: _Runner(interpreter, method) for method in program.methods}
    return Model(_Parts(program, runners, State(program), interpreter.bound_backends))
