"""Joins the regions that Python's backends take to those that the core runs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from rushlight.errors import BackendError
from rushlight.format.program import Handle, ProgramFile
from rushlight.reference.interpreter import REFERENCE
from rushlight.runtime.backends.base import Backend, Callee, Unavailable
from rushlight.runtime.binding.models import TIERS, Clones, CoreModel
from rushlight.runtime.dispatcher import Binding, Dispatcher

_IN_THE_CORE = {*TIERS} - {REFERENCE}


class Tier(NamedTuple):
    """Where the regions that were compiled for one backend run, and why."""

    backend: str
    runs_on: str
    reason: str


class Binder:
    def __init__(self, program: ProgramFile, open_backend: Callable[[str], Backend]) -> None:
        self._program, self._backend = program, open_backend
        functions = enumerate(program.functions)
        self._handles = {i: f.handle for i, f in functions if f.handle is not None}
        self._in_python = {i: x for i, x in self._handles.items() if x.backend not in _IN_THE_CORE}
        self._obstacles: dict[int, str] = {}
        self.regions: dict[int, Binding] = {}
        """By function."""

    def bind_in_python(self) -> None:
        for index, handle in self._in_python.items():
            weights = [self._program.weights[parameter] for parameter in handle.parameters]
            try:
                region = self._backend(handle.backend).bind(handle, weights, self._objects(handle))
                self.regions[index] = Binding(handle, region)
            except Unavailable as reason:
                self._obstacles[index] = str(reason)

    def open_in_python(self) -> None:
        """Notes only what would stop a whole backend."""
        for index, handle in self._in_python.items():
            try:
                self._backend(handle.backend)
            except (Unavailable, BackendError) as reason:
                self._obstacles[index] = str(reason)

    def tiers(self, model: CoreModel) -> list[Tier]:
        """For each region. One that runs on its own backend has no reason."""
        return [self._tier(index, handle, model) for index, handle in self._handles.items()]

    def dispatcher(self, clones: Clones) -> Dispatcher:
        # Objects come before the regions that take them.
        for index in sorted(self._handles, key=lambda index: bool(self._handles[index].objects)):
            if index not in self.regions and (binding := self._in_core(clones, index)):
                self.regions[index] = binding
        return Dispatcher(self._program, self.regions, partial(self._stand_in, clones))

    def _tier(self, index: int, handle: Handle, model: CoreModel) -> Tier:
        if index in self._in_python and index not in self._obstacles:
            return Tier(handle.backend, handle.backend, "")
        tier, reason = model.tier_of(index)
        reason = self._obstacles.get(index, reason)
        if tier == REFERENCE and self._program.format_version == 1 and handle.backend != "custom":
            reason += " A format 1 file has no steps for `portable`: `rushlight upgrade` adds them."
        return Tier(handle.backend, tier, reason)

    def _objects(self, handle: Handle) -> list[Callee]:
        bound = {i: self.regions[i].region for i in handle.objects if i in self.regions}
        return [Callee(i, self._handles[i], bound.get(i)) for i in handle.objects]

    def _stand_in(self, clones: Clones, index: int) -> Binding | None:
        """The core has already tried the steps of a region of its own."""
        return self._in_core(clones, index) if index in self._in_python else None

    def _in_core(self, clones: Clones, index: int) -> Binding | None:
        from rushlight.runtime.binding.regions import CoreRegion

        tier_of = clones.origin.tier_of
        handle = replace(self._handles[index], backend=tier_of(index)[0])
        if handle.backend == REFERENCE:
            return None
        objects = [None if tier_of(x.function)[0] == "custom" else x for x in self._objects(handle)]
        return Binding(handle, CoreRegion(clones, index, handle, objects))
