"""A loaded model."""

from collections import Counter
from importlib import import_module
from types import TracebackType
from typing import Any, Self

from rushlight.errors import InputError, StateError
from rushlight.format.dtypes import Array
from rushlight.format.program import EXTRA_FILES, ProgramFile
from rushlight.reference.cancellation import Cancellation, of_this_call
from rushlight.reference.interpreter import Calls
from rushlight.runtime.arguments import Named, Positional
from rushlight.runtime.engines.base import Engine
from rushlight.runtime.metering import metered
from rushlight.runtime.pickling import Provenance


class Model:
    """A compiled model, as rushlight.load() returns it. Call it as you would the module.

    Threads may call a model without state at once. Calls on a model with state take turns.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine: Engine | None = engine
        self._name = engine.program.name
        self._methods = engine.methods
        self._default = engine.default_method
        self._cancellation = Cancellation()
        self.provenance: Provenance | None = None
        """Internal: the path and options that it was loaded with."""
        self._calls: Calls = Counter()
        self._counters = engine.counters

    @property
    def methods(self) -> tuple[str, ...]:
        """The names that run() accepts."""
        return self._methods

    @property
    def requires_transfers(self) -> bool:
        """Whether it takes and returns DeviceArrays, because "vulkan-transfers" was disabled."""
        return any(method.requires_transfers for method in self.program.methods)

    @property
    def extra_files(self) -> dict[str, bytes]:
        """The extra files of a .ptl file, or of the one that this was compiled from."""
        assets = self.program.assets.items()
        return {
            n.removeprefix(EXTRA_FILES): data for n, data in assets if n.startswith(EXTRA_FILES)
        }

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        """Runs `forward`, or the only method."""
        engine = self._engine  # which keeps the shortcut's code loaded
        if engine and not kwargs and (shortcut := engine.shortcut):
            result = shortcut(args, self._cancellation)
            if result is not None:
                return result
        return self._run(self._default, args, kwargs)

    def run(self, method: str, /, *args: object, **kwargs: object) -> Any:
        """Runs a method. The result has the module's structure, in arrays that are the caller's."""
        if not isinstance(method, str):
            raise InputError(
                f"run() takes a method's name first, one of {list(self._methods)}, "
                f"not a value of type {type(method).__name__}."
            )
        return self._run(method, args, kwargs)

    def cancel(self) -> None:
        """Makes the calls in flight raise CancelledError. Later calls, and clones', go on."""
        current, self._cancellation = self._cancellation, Cancellation()
        current.is_requested = True

    def reset(self) -> None:
        """Gives the state its first values again."""
        self._open().reset()

    def clone(self) -> "Model":
        """A model that shares this one's weights and code, and starts with a copy of its state."""
        twin = Model(self._open().clone())
        twin.provenance = self.provenance
        return twin

    def __deepcopy__(self, memo: object) -> "Model":
        return self.clone()

    def __reduce__(self) -> tuple[object, ...]:
        """It pickles as its path, and its state if that may have changed."""
        engine = self._open()
        if self.provenance is None:
            raise StateError(
                f"The model {self._name!r} was loaded from bytes, and a model pickles as its path. "
                "Load it from a file."
            )
        return _unpickle, (self.provenance, engine.changed_state())

    def close(self) -> None:
        """Lets go of the file, the code and the threads. Clones and calls in flight carry on."""
        self._engine = None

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
        status = "closed" if self._engine is None else f"methods: {', '.join(self._methods)}"
        return f"<rushlight.Model {self._name!r}, {status}>"

    @property
    def program(self) -> ProgramFile:
        """Internal: the file's contents."""
        return self._open().program

    @property
    def engine(self) -> Engine:
        """Internal: it goes when the model is closed."""
        return self._open()

    @property
    def cancellation(self) -> Cancellation:
        """Internal: what the next cancel() requests."""
        return self._cancellation

    @property
    def region_calls(self) -> Calls:
        """Internal: the regions that each backend has run, and the operators for "reference".

        "xnnpack in native" counts the objects that were handed to native calls.
        """
        if self._counters:
            self._calls.update(self._counters.take())
        return self._calls

    @property
    def revision(self) -> int:
        """Internal: counts the calls and resets that may have changed the state."""
        return self._open().revision

    @property
    def bound_backends(self) -> set[str]:
        """Internal: the backends to which some region was bound at load."""
        return self._open().backends

    def read_state(self) -> dict[str, Array]:
        """Internal: a copy of each state tensor, by name."""
        return self._open().read_state()

    def _open(self) -> Engine:
        engine = self._engine
        if engine is None:
            raise StateError(f"The model {self._name!r} is closed. Load it again.")
        return engine

    def _run(self, name: str, args: Positional, kwargs: Named) -> object:
        engine = self._engine or self._open()
        if name not in self._methods:
            raise InputError(
                f"The model has no method {name!r}. "
                f"Call run(name, ...) with one of {list(self._methods)}."
            )
        outer = of_this_call.set(self._cancellation)
        try:
            return metered(engine.budget, engine.run, name, args, kwargs, self._calls)
        finally:
            of_this_call.reset(outer)


def _unpickle(provenance: Provenance, state: list[Array] | None) -> Model:
    # As a pickle does, it finds the function by name.
    model: Model = import_module("rushlight.loading").load_again(provenance)
    if state is not None:
        model._open().adopt_state(state)
    return model
