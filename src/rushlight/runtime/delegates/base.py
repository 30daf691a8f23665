"""The run half of a backend: all that the interpreter knows of one."""

from collections.abc import Sequence
from typing import Any, Protocol

from rushlight.format.program import Handle, Weight


class Unavailable(Exception):
    """This machine cannot run a region. The message says why, and what would change that."""


class BoundRegion(Protocol):
    def run(self, arguments: Sequence[Any]) -> list[Any]:
        """Takes and returns what the region's bytecode does. Threads may call it at once."""

    def close(self) -> None: ...


class Delegate(Protocol):
    def bind(self, handle: Handle, weights: Sequence[Weight]) -> BoundRegion:
        """Prepares a region, given the weights that its handle names, or raises Unavailable."""
