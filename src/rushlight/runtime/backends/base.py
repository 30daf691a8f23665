"""The run half of a backend: all that the interpreter knows of one."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, NewType, Protocol, TypeAlias, runtime_checkable

from rushlight.format.program import Handle, Weight
from rushlight.reference.interpreter import Stack

Call: TypeAlias = Callable[[int, Stack], Stack]
"""Runs one of the program's functions, by its index."""
Pointer = NewType("Pointer", object)
"""One of cffi's, which Python only passes on. It is false if null."""


class Unavailable(Exception):
    """This machine cannot run a region. The message says why, and what would change that."""


class Declined(Exception):
    """A bound region cannot take this one call, and has changed nothing. Its bytecode runs."""


class Trust(NamedTuple):
    """Whether code that the file holds may run, and why."""

    is_granted: bool
    reason: str

    def require(self) -> None:
        if not self.is_granted:
            raise Unavailable(self.reason)


class BoundRegion(Protocol):
    def run(self, arguments: Stack, call: Call | None = None) -> Stack:
        """Takes and returns what the region's bytecode does. Threads may call it at once.

        `call` is given if the handle has objects.
        """

    def close(self) -> None: ...


class Timing(NamedTuple):
    """One kernel's part in a call. Times are in seconds, on the clock of time.perf_counter."""

    label: str
    backend: str
    start: float
    seconds: float
    flops: int
    nbytes: int


@runtime_checkable
class TimedRegion(Protocol):
    def run_timed(self, arguments: Stack, call: Call | None, timings: list[Timing]) -> Stack:
        """As `run`, for one thread at a time. It adds a timing for each of its kernels."""


class Callee(NamedTuple):
    """One of a handle's objects."""

    function: int
    handle: Handle
    bound: BoundRegion | None
    """None if it fell back to its bytecode."""


class Backend(Protocol):
    def bind(
        self, handle: Handle, weights: Sequence[Weight], objects: Sequence[Callee] = ()
    ) -> BoundRegion:
        """Prepares a region, given what its handle names, or raises Unavailable."""
