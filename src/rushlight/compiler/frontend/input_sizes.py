"""Names and true bounds for the sizes that a caller chooses."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram

from rushlight.compiler.frontend.declared import declared_axis, name_of, root_of
from rushlight.compiler.frontend.edge_sizes import Range, allows_one_more, revise_guards
from rushlight.compiler.frontend.entry import Entry
from rushlight.compiler.frontend.fx import user_inputs
from rushlight.compiler.frontend.guards import impose, traced_guards
from rushlight.compiler.frontend.scope import MethodContext, Scope, SymbolNames
from rushlight.compiler.frontend.trees import input_paths
from rushlight.compiler.frontend.trials import Trials
from rushlight.compiler.ir.symbolic import Symbol

_ASSUMED_LOW = 2
_NO_LIMIT = 1 << 62


@dataclass
class _Variable:
    """What is known so far about one of torch's symbols."""

    name: str
    low: int | None
    high: int | None
    is_size: bool
    """As against an int argument."""

    def tighten(self, low: int | None = None, high: int | None = None) -> None:
        if low is not None:
            self.low = low if self.low is None else max(self.low, low)
        if high is not None and high < _NO_LIMIT:
            self.high = high if self.high is None else min(self.high, high)


@dataclass(frozen=True)
class _Sighting:
    """An input's axis, or an int argument, that is not fixed."""

    size: torch.SymInt
    name: str
    declared: Any
    is_size: bool


def open_scope(
    entry: Entry, program: ExportedProgram, custom_operators: dict[str, Callable[..., Any]]
) -> Scope:
    """The method's top block, knowing the input symbols and holding their guards."""
    names = SymbolNames()
    sightings = list(_sightings(entry, program))
    if not sightings:
        return Scope(MethodContext(names, frozenset(), custom_operators))

    shape_env = sightings[0].size.node.shape_env
    _tie_shared_dims(sightings, shape_env)
    traced = traced_guards(entry.program, program, shape_env)
    variables: dict[Any, _Variable] = {}
    for sighting in sorted(sightings, key=lambda sighting: not sighting.size.node.expr.is_Symbol):
        for symbol in sorted(sighting.size.node.expr.free_symbols - variables.keys(), key=str):
            variables[symbol] = _variable(symbol, sighting, entry, program, list(traced))
    traced = {g: author for g, author in traced.items() if g.free_symbols <= variables.keys()}
    declared = _declared_bounds(sightings, program)
    for bound in declared:
        _absorb(bound, variables)

    hints = _hints(sightings, shape_env)
    ranges = {symbol: Range(v.low or 0, v.high, v.is_size) for symbol, v in variables.items()}
    trials = Trials(entry, program, hints)
    guards = revise_guards(declared, traced, ranges, trials)
    for symbol, variable in variables.items():
        if variable.high and trials.has_eager and allows_one_more(symbol, guards, ranges, trials):
            variable.high += 1
    guards = [guard for guard in guards if not _absorb(guard, variables)]

    symbols = {
        symbol: Symbol(names.claim(v.name), v.low, v.high, hints[symbol])
        for symbol, v in variables.items()
    }
    scope = Scope(MethodContext(names, frozenset(symbols.values()), custom_operators))
    scope.block.symbols = list(symbols.values())
    scope.known.update({theirs: ours.dim for theirs, ours in symbols.items()})
    for guard in guards:
        impose(scope, guard)
    return scope


def _sightings(entry: Entry, program: ExportedProgram) -> Iterator[_Sighting]:
    nodes = user_inputs(program)
    declarations = entry.declared or [None] * len(nodes)
    for node, path, declared in zip(nodes, input_paths(entry.program), declarations, strict=True):
        fake, name = node.meta.get("val"), "_".join(map(str, path))
        if isinstance(fake, torch.Tensor):
            for axis, size in enumerate(fake.shape):
                if _is_variable(size):
                    dim = declared_axis(declared, axis, fake.ndim)
                    yield _Sighting(size, f"{name}_{axis}", dim, is_size=True)
        elif _is_variable(fake):
            yield _Sighting(fake, name, declared, is_size=False)


def _tie_shared_dims(sightings: list[_Sighting], shape_env: Any) -> None:
    """Torch takes a Dim whose maximum is 2 for a constant, and so never equates its uses."""
    symbols: dict[str, Any] = {}
    for sighting in sightings:
        name, expr = getattr(sighting.declared, "__name__", None), sighting.size.node.expr
        if name and expr.is_Symbol and symbols.setdefault(name, expr) != expr:
            shape_env._set_replacement(expr, symbols[name], "one Dim")


def _is_variable(size: Any) -> bool:
    return isinstance(size, torch.SymInt) and not size.node.expr.is_number


def _variable(
    symbol: Any, sighting: _Sighting, entry: Entry, program: ExportedProgram, guards: list[Any]
) -> _Variable:
    shape_env = sighting.size.node.shape_env
    sources = shape_env.var_to_sources.get(symbol, ())
    recorded = (shape_env.source_name_to_debug_name.get(_source_name(s), "") for s in sources)
    name = name_of(sighting.declared) or next(filter(str.isidentifier, recorded), None)
    limits = program.range_constraints.get(symbol) or shape_env.var_to_range[symbol]
    low, high = _limit(limits.lower), _limit(limits.upper)

    guarded = _Variable("", None, None, sighting.is_size)
    for guard in guards:
        _absorb(guard, {symbol: guarded})
    if low == guarded.low:
        low = None  # it stands or falls with that guard
    elif low == (_ASSUMED_LOW if sighting.is_size else 0):
        # This is what torch reports where the user gave no minimum.
        if entry.declared is not None:
            is_declared = getattr(root_of(sighting.declared), "min", None) == low
        elif sources or not sighting.is_size:
            is_declared = name is not None and sighting.size.node.expr.is_Symbol
        else:
            # A file keeps no names. A maximum that no guard explains is a sign of a named Dim.
            is_declared = high not in (None, guarded.high) and sighting.size.node.expr.is_Symbol
        low = low if is_declared else None
    variable = _Variable(name or sighting.name, low, high, sighting.is_size)
    variable.tighten(low=0 if sighting.is_size else None)
    return variable


def _source_name(source: Any) -> Any:
    return source.name() if callable(source.name) else source.name


def _limit(bound: Any) -> int | None:
    return int(bound) if bound.is_Integer and abs(int(bound)) < _NO_LIMIT else None


def _declared_bounds(sightings: list[_Sighting], program: ExportedProgram) -> list[Any]:
    """The bounds of every axis, since torch may have merged its symbol with another's."""
    bounds = []
    for sighting in sightings:
        expr = sighting.size.node.expr
        lows = [getattr(sighting.declared, "min", None), 0 if sighting.is_size else None]
        highs = [getattr(sighting.declared, "max", None)]
        if not expr.is_Symbol and (limits := program.range_constraints.get(expr)):
            highs.append(limits.upper)
        bounds += [expr >= low for low in lows if isinstance(low, int)]
        bounds += [expr <= high for high in highs if isinstance(high, int | sympy.Integer)]
    return [bound for bound in bounds if bound != sympy.true]


def _absorb(guard: Any, variables: dict[Any, _Variable]) -> bool:
    """Makes a bound of a linear inequality in one symbol, and says whether it was one."""
    if not isinstance(guard, sympy.Le | sympy.Lt | sympy.Ge | sympy.Gt):
        return False
    slack = guard.gts - guard.lts - int(isinstance(guard, sympy.Lt | sympy.Gt))
    constant, term = slack.as_coeff_Add()
    scale, symbol = term.as_coeff_Mul()
    if symbol not in variables or not (constant.is_Integer and scale.is_Integer):
        return False
    if scale > 0:
        variables[symbol].tighten(low=-(int(constant) // int(scale)))
    else:
        variables[symbol].tighten(high=int(constant) // -int(scale))
    return True


def _hints(sightings: list[_Sighting], shape_env: Any) -> dict[Any, int]:
    """Each symbol's value in the traced example."""
    values = getattr(shape_env, "backed_var_to_val", None) or shape_env.var_to_val
    hints: dict[Any, int] = {}
    for sighting in sorted(sightings, key=lambda each: len(each.size.node.expr.free_symbols)):
        node = sighting.size.node
        for symbol in node.expr.free_symbols - hints.keys():
            if symbol in values:
                hints[symbol] = int(values[symbol])
            else:
                roots = sympy.solve(node.expr.xreplace(hints) - (node.hint or _ASSUMED_LOW), symbol)
                hints[symbol] = next((int(r) for r in roots if r.is_Integer), _ASSUMED_LOW)
    return hints
