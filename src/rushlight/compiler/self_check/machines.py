"""The ways in which this machine can run a file: at each CPU level, or without its code."""

import copy
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

from rushlight.compiler.capture import Capture, Example, Outcome, outcome_of
from rushlight.errors import ExecutionError, FallbackWarning, InputError, RushlightError
from rushlight.format.program import Function, Method, ProgramFile, Tree, TreeKind
from rushlight.format.reader import Contents
from rushlight.format.steps import PORTABLE
from rushlight.reference.draws import fixed_draws
from rushlight.reference.interpreter import REFERENCE
from rushlight.runtime.binding.file import CoreFile
from rushlight.runtime.cpu import host_levels, host_platform
from rushlight.runtime.custom_ops import temporary_ops
from rushlight.runtime.device_array import DeviceArray
from rushlight.runtime.loader import contents_of, instantiate, thread_count
from rushlight.runtime.model import Model


class Machine(Protocol):
    name: str
    is_emulated: bool
    """It then gives only results, and draws random numbers of its own."""

    def run(self, calls: Sequence[Example]) -> Iterator[Outcome | RushlightError]:
        """Makes the calls in a row, from the first state."""


@dataclass
class Coverage:
    """Which of the backends that a workstation may lack a check has run, and why not the rest."""

    optional: Sequence[str] = ()
    ran: set[str] = field(default_factory=set)
    fallbacks: dict[tuple[str, str], None] = field(default_factory=dict)
    """Each backend and reason, once."""

    def excuses(self, backend: str, reason: str) -> bool:
        if backend in self.optional:
            self.fallbacks[backend, reason] = None
        return backend in self.optional


class Written:
    """A file whose bytes are made once, however many machines run it."""

    def __init__(self, file: ProgramFile) -> None:
        self.file = file

    @cached_property
    def contents(self) -> Contents:
        return contents_of(self.file)

    @property
    def data_if_made(self) -> memoryview | None:
        return self.contents.data if "contents" in vars(self) else None

    def open(self) -> CoreFile:
        return CoreFile(self.contents, thread_count(None))


@dataclass
class InProcess:
    file: ProgramFile
    captured: Capture
    coverage: Coverage = field(default_factory=Coverage)
    name: str = REFERENCE
    written: Written | None = None
    is_emulated: bool = False

    def load(self) -> Model:
        written, is_strict = self.written, self.name != REFERENCE
        with self._as_eager_ran():
            return instantiate(
                self.file,
                file=written.open() if written else None,
                strict=is_strict,
                gpu="unchecked",
                excuses=self.coverage.excuses,
                level=self.name.rpartition(":")[2] if is_strict else None,
            )

    def run(self, calls: Sequence[Example]) -> Iterator[Outcome | RushlightError]:
        with closing(self.load()) as model:
            for call in calls:
                try:
                    yield self._make(call, model)
                except (ExecutionError, InputError) as error:
                    yield error

    def _make(self, call: Example, model: Model) -> Outcome:
        method = self.file.find_method(call.method)
        assert method is not None
        arguments = copy.deepcopy(call.arguments)
        with self._as_eager_ran():
            result = model.run(method.name, **_moved_to_device(arguments, method.arguments, method))
        self.coverage.ran |= {name.partition(" in ")[0] for name in +model.region_calls}
        states = model.read_state() if call.states_after else {}
        shown = {name: states[name] for name in call.states_after if name in states}
        outcome = outcome_of(result, arguments, shown)
        return {at: x.numpy() if isinstance(x, DeviceArray) else x for at, x in outcome.items()}

    @contextmanager
    def _as_eager_ran(self) -> Iterator[None]:
        with (
            warnings.catch_warnings(action="ignore", category=FallbackWarning),
            temporary_ops(self.captured.custom_operators),
            fixed_draws() if self.captured.has_fixed_draws else nullcontext(),
        ):
            yield


def native_machines(written: Written, captured: Capture, coverage: Coverage) -> list[InProcess]:
    return [
        InProcess(written.file, captured, coverage, f"{library.platform}:{level}", written)
        for library in written.file.libraries
        for level in library.levels
        if library.platform == host_platform() and level in host_levels()
    ]


def host_machines(written: Written, captured: Capture, coverage: Coverage) -> list[InProcess]:
    """First comes the one that a load here would choose."""
    file, machines = written.file, native_machines(written, captured, coverage)
    handles = [function.handle for function in file.functions if function.handle]
    if not machines and not (handles and {x.backend for x in handles} <= {"native", PORTABLE}):
        machines.append(InProcess(file, captured, coverage))
    if any(handle.steps is not None for handle in handles):
        on_steps = replace(file, functions=tuple(map(_on_steps, file.functions)))
        machines.append(InProcess(on_steps, captured, coverage, PORTABLE, written))
    return machines


def _on_steps(function: Function) -> Function:
    if function.handle is None or function.handle.steps is None:
        return function
    return replace(function, handle=replace(function.handle, backend=PORTABLE))


def _moved_to_device(value: Any, tree: Tree, method: Method) -> Any:
    if tree.kind is TreeKind.TENSOR and method.signature.inputs[tree.index].is_on_device:
        return DeviceArray(value)
    if not method.requires_transfers or not tree.children:
        return value
    if isinstance(value, Mapping):
        pairs = zip(tree.keys, tree.children, strict=True)
        return {key: _moved_to_device(value[key], child, method) for key, child in pairs}
    return [_moved_to_device(*pair, method) for pair in zip(value, tree.children, strict=True)]
