"""Opaque objects: made from a file's portable state, they hold packed XNNPACK runtimes."""

import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

from rushlight.format.program import Weight
from rushlight.format.xnnpack import Graph, Kind, Layer
from rushlight.runtime.backends.base import Declined, Timing
from rushlight.runtime.backends.xnnpack.library import Refused, find_library
from rushlight.runtime.backends.xnnpack.pool import Pool, shared_pool
from rushlight.runtime.backends.xnnpack.runtime import Runtime, WeightsCache
from rushlight.runtime.backends.xnnpack.subgraph import function_of
from rushlight.runtime.backends.xnnpack.timing import shares_of_nodes
from rushlight.runtime.backends.xnnpack.validation import Shape, check_structure, shapes_at
from rushlight.runtime.locks import after_fork

Form = TypeVar("Form", Graph, Layer)

CACHED_RUNTIMES = 4
_SIZED_KINDS = (Kind.RESHAPE, Kind.RESIZE)
"""The nodes that are told their result's shape."""


class Sizes(NamedTuple):
    """What a runtime is made for."""

    inputs: tuple[Shape, ...]
    """With their dimensions in memory order."""
    symbols: tuple[tuple[str, int], ...] = ()


class XnnpackObject(ABC, Generic[Form]):
    """Keeps a runtime for each of the last few sizes that it met."""

    _form: Form

    def __init__(self, form: Form, weights: Sequence[Weight], threads: int) -> None:
        self._threads = threads
        self.set_state(form, weights)
        _live_objects.add(self)

    def get_state(self) -> tuple[Form, Sequence[Weight]]:
        """What a file holds. None of it depends on the CPU, or on XNNPACK's version."""
        return self._form, self._weights

    def set_state(self, form: Form, weights: Sequence[Weight]) -> None:
        """Raises Malformed if it makes no sense, and Unavailable if the library lacks a node."""
        kinds, library = self._check(form, weights), find_library()
        for kind in sorted(kinds):
            library.require(function_of(kind))
        self.library, self._form, self._weights = library, form, weights
        self.release()

    @property
    def is_resizable(self) -> bool:
        """Whether its graph states no size that varies but its inputs', so one runtime serves."""
        return True

    @abstractmethod
    def _check(self, form: Form, weights: Sequence[Weight]) -> set[Kind]:
        """Gives the kinds of node that it will need."""

    @abstractmethod
    def _graph_at(self, sizes: Sizes) -> Graph: ...

    def release(self) -> None:
        """Lets go of the runtimes and the threads. A later call makes new ones."""
        self.lock = threading.RLock()
        self.runtimes: dict[Sizes, Runtime] = {}
        """The most recently used is last."""
        self._pool: Pool | None = None
        self._cache: WeightsCache | None = None

    @property
    def pool(self) -> Pool:
        if self._pool is None:
            self._pool = shared_pool(self.library, self._threads)
        return self._pool

    def runtime_for(self, sizes: Sizes) -> Runtime:
        """The caller holds `lock` for as long as it uses the result."""
        runtime = self.runtimes.pop(sizes, None)
        if runtime is None:
            graph = self._graph_at(sizes)
            try:
                runtime = self._prepare(graph, shapes_at(graph, dict(sizes.symbols)), sizes)
            except Refused as error:
                raise Declined(str(error)) from None
        self.runtimes[sizes] = runtime
        return runtime

    def shares_of_nodes(self, sizes: Sizes) -> list[Timing]:
        graph = self._graph_at(sizes)
        shapes = shapes_at(graph, dict(sizes.symbols))
        return shares_of_nodes(self.library, self.pool, graph, shapes, self._weights)

    def _prepare(self, graph: Graph, shapes: list[Shape], sizes: Sizes) -> Runtime:
        resizes = self.is_resizable and self.library.can_reshape
        if resizes and self.runtimes:
            _, runtime = self.runtimes.popitem()
            runtime.resize(graph, shapes)
            return runtime
        if len(self.runtimes) >= CACHED_RUNTIMES:
            del self.runtimes[next(iter(self.runtimes))]
        arguments = self.library, self.pool, graph, shapes, self._weights
        if sizes.symbols and self.library.can_cache_weights and not resizes:
            # At other sizes XNNPACK may choose kernels that the cache has no packing for.
            with suppress(Refused):
                self._cache = self._cache or WeightsCache(self.library)
                return Runtime(*arguments, self._cache)
        return Runtime(*arguments)


class RegionRuntime(XnnpackObject[Graph]):
    """A whole graph."""

    @property
    def is_resizable(self) -> bool:
        graph = self._form
        stated = (graph.values[n.output].shape for n in graph.nodes if n.kind in _SIZED_KINDS)
        return all(isinstance(size, int) for shape in stated for size in shape)

    def _check(self, graph: Graph, weights: Sequence[Weight]) -> set[Kind]:
        check_structure(graph, weights)
        return {node.kind for node in graph.nodes}

    def _graph_at(self, sizes: Sizes) -> Graph:
        return self._form


_live_objects: weakref.WeakSet[XnnpackObject[Any]] = weakref.WeakSet()


def _release_after_fork() -> None:
    """A runtime is tied to its pool, whose workers a child does not have."""
    for each in _live_objects:
        each.release()


after_fork(_release_after_fork)
