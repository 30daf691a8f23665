"""What a Model asks of its engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeAlias

from rushlight.format.dtypes import Array
from rushlight.format.program import ProgramFile
from rushlight.reference.cancellation import Cancellation
from rushlight.reference.interpreter import Calls
from rushlight.runtime.arguments import Named, Positional
from rushlight.runtime.binding.models import CoreModel, Counters
from rushlight.runtime.budget import Budget

Shortcut: TypeAlias = Callable[[Positional, Cancellation], object]


class Engine(ABC):
    """All that an open model holds. A call keeps it alive, which makes close() safe at any time."""

    program: ProgramFile
    methods: tuple[str, ...]
    backends: set[str]
    """Those to which some part was bound at load."""
    budget: Budget | None = None
    """Its clones share it."""
    revision = 0
    shortcut: Shortcut | None = None
    """For the default method. It gives None if the call has to go the long way."""
    counters: Counters | None = None
    description: CoreModel | None = None
    """Says what the methods take and give. It is not for running them."""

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
