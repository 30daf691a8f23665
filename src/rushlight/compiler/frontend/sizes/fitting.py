"""Chooses the trace of a method that serves the most sizes."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from torch.export import ExportedProgram

from rushlight.compiler.frontend.exported.entry import Call, Entry
from rushlight.compiler.frontend.exported.resizing import enlarge
from rushlight.compiler.frontend.exported.weights import Weights
from rushlight.compiler.frontend.exporting.exporter import decompose
from rushlight.compiler.frontend.exporting.tracing import exact_slices, shape_env_of
from rushlight.compiler.frontend.importing.methods import import_method
from rushlight.compiler.frontend.importing.scope import (
    MethodContext,
    Scope,
    SymbolNames,
    UnimportableError,
)
from rushlight.compiler.frontend.sizes import promises
from rushlight.compiler.frontend.sizes.arithmetic import symbolic_arithmetic
from rushlight.compiler.frontend.sizes.guards import asking_files
from rushlight.compiler.frontend.sizes.serving import Served
from rushlight.compiler.frontend.sizes.variables import find_sightings, is_variable
from rushlight.compiler.ir.graph import Method
from rushlight.errors import CompileError

_MOST_RETRACES = 2
_FEW_SIZES = 0.5


@dataclass(frozen=True)
class Fitted:
    entry: Entry
    program: ExportedProgram
    """The entry's, decomposed."""
    served: Served | None
    """None if every size is fixed."""

    @property
    def caveats(self) -> list[str]:
        if self.served is None or not self.served.unshown:
            return []
        return [
            f"The method {self.entry.name!r} refuses calls in which "
            f"{' or '.join(self.served.unshown)} is 0 or 1. torch.export assumed larger sizes, and "
            "the program does not show what the model does at these. To serve them, compile the "
            "nn.Module itself, with dynamic_shapes."
        ]

    def import_method(
        self, weights: Weights, custom_operators: dict[str, Callable[..., object]]
    ) -> Method:
        try:
            if self.served is None:
                scope = Scope(MethodContext(SymbolNames(), frozenset(), custom_operators))
            else:
                scope = self.served.open_scope(custom_operators)
            return import_method(self.entry, self.program, weights, scope)
        except UnimportableError as reason:
            raise reason.of_method(self.entry.name) from None

    def refuse_if_narrowed(self, method: Method) -> None:
        if self.entry.module is not None:
            promises.refuse_fixed_axes(self.entry, self.program)
            if self.served is not None:
                promises.refuse_narrowed(self.served, self.entry, method)


def fit_sizes(entry: Entry) -> Fitted:
    """An example may be a special case, such as one that needs no padding or has one window.

    Then the model is traced again at a size that was refused, as that graph often serves both.
    """
    if entry.module is None:
        return _fit(entry)
    best = _fit_example(entry)
    files: set[str] = set()
    for _ in range(_MOST_RETRACES):
        if best.served is None or (call := _better_example(best.served, entry)) is None:
            break
        files |= asking_files(best.served.shape_env)
        other = _refit(entry, call, files)
        if other is None or _share_served(other) <= _share_served(best):
            break
        best = other
    return best


def _fit_example(entry: Entry) -> Fitted:
    """An axis of size 1 that was enlarged for Dim.AUTO may have to stay as it is."""
    assert entry.example is not None and entry.declared is not None and entry.retrace is not None
    axes = find_sightings(entry, entry.program)
    if not any(each.was_enlarged and not each.is_promised for each in axes):
        return _fit(entry)
    with suppress(CompileError):
        if _serves_example(fitted := _fit(entry)):
            return fitted
    exact = enlarge(entry.example, entry.declared, automatic=False)
    return _fit(replace(entry, program=entry.retrace(exact)))


def _fit(entry: Entry) -> Fitted:
    program = decompose(entry.program)
    shape_env, sightings = shape_env_of(program), find_sightings(entry, program)
    if shape_env is None or not any(is_variable(each.size) for each in sightings):
        return Fitted(entry, program, None)
    try:
        return Fitted(entry, program, Served(entry, program, shape_env))
    except UnimportableError as reason:
        raise reason.of_method(entry.name) from None


def _refit(entry: Entry, call: Call, files: set[str]) -> Fitted | None:
    """The trials come afterwards, and so hold the graph to the model as it was written."""
    assert entry.retrace is not None
    with suppress(CompileError), exact_slices():
        with symbolic_arithmetic(files):
            program = entry.retrace(call)
        fitted = _fit(replace(entry, program=program))
        served = fitted.served
        if served and served.trials.works(served.traced.example) and _serves_example(fitted):
            return fitted
    return None


def _serves_example(fitted: Fitted) -> bool:
    sightings = find_sightings(fitted.entry, fitted.program)
    if any(not is_variable(each.size) and int(each.size) != each.given for each in sightings):
        return False
    if fitted.served is None:
        return True
    method = fitted.import_method(Weights([fitted.program]), {})
    return promises.serves_example(fitted.served, method)


def _better_example(served: Served, entry: Entry) -> Call | None:
    ordinary = promises.ordinary_points(served)
    refused = ordinary & ~served.grid.holds(*served.conditions)
    promised = promises.promised_points(served, entry)
    if (refused & promised).any() or refused.sum() < _FEW_SIZES * ordinary.sum():
        refused &= promised
    point = promises.point_that_eager_runs(served, refused, most_broken=True)
    return served.trials.call_at(point) if point else None


def _share_served(fitted: Fitted) -> tuple[int, float]:
    """First of all, how many sizes vary."""
    if (served := fitted.served) is None:
        return 0, 0
    allowed = served.grid.holds(*served.conditions)[promises.ordinary_points(served)]
    return len(served.variables), float(allowed.mean())
