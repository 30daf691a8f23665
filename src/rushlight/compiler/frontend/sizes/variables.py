"""Names and true bounds for the sizes that a caller chooses."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias, TypeGuard

import sympy
import torch
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from rushlight.compiler.frontend.exported.declared import (
    SMALLEST_TRACED,
    declared_axis,
    is_automatic,
    name_of,
    root_of,
)
from rushlight.compiler.frontend.exported.entry import Entry
from rushlight.compiler.frontend.exported.fakes import expr_of
from rushlight.compiler.frontend.exported.fx import user_inputs
from rushlight.compiler.frontend.exported.trees import input_paths
from rushlight.compiler.frontend.sizes.grid import Point
from rushlight.compiler.frontend.sizes.guards import Author, at_least, traced_guards

_NO_LIMIT = 1 << 62


@dataclass
class Variable:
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

    def allows(self, size: int) -> bool:
        return (self.low is None or self.low <= size) and (self.high is None or size <= self.high)


Variables: TypeAlias = Mapping[sympy.Symbol, Variable]


def bounds_of(variables: Variables) -> list[sympy.Basic]:
    bounds = []
    for symbol, variable in variables.items():
        bounds += [] if variable.low is None else [at_least(symbol, variable.low)]
        bounds += [] if variable.high is None else [symbol <= variable.high]
    return bounds


@dataclass(frozen=True)
class Sighting:
    """An input's axis, or an int argument, that is or was meant to be dynamic."""

    size: int | torch.SymInt
    name: str
    declared: object
    is_size: bool
    given: int | None
    """Its value in the user's example, which may not be the one that was traced."""

    @property
    def expr(self) -> sympy.Basic:
        return expr_of(self.size)

    @property
    def low(self) -> int | None:
        return getattr(self.declared, "min", None)

    @property
    def high(self) -> int | None:
        return getattr(self.declared, "max", None)

    @property
    def was_enlarged(self) -> bool:
        return self.is_size and is_variable(self.size) and self.given in range(SMALLEST_TRACED)

    @property
    def is_promised(self) -> bool:
        """Whether the user asked for a range, and did not leave that to Dim.AUTO."""
        return self.declared is not None and not is_automatic(self.declared)


@dataclass(frozen=True)
class Traced:
    """What export says of the input sizes."""

    sightings: list[Sighting]
    variables: dict[sympy.Symbol, Variable]
    example: Point
    declared: list[sympy.Basic]
    guards: dict[sympy.Basic, Author]


def read_sizes(entry: Entry, program: ExportedProgram, shape_env: ShapeEnv) -> Traced:
    sightings = [each for each in find_sightings(entry, program) if is_variable(each.size)]
    _tie_shared_dims(sightings, shape_env)
    guards = traced_guards(entry.program, program, shape_env)
    variables: dict[sympy.Symbol, Variable] = {}
    for sighting in sorted(sightings, key=lambda sighting: not sighting.expr.is_Symbol):
        for symbol in sorted(sighting.expr.free_symbols - variables.keys(), key=str):
            variables[symbol] = _variable(symbol, sighting, entry, program, guards, shape_env)
    guards = {g: author for g, author in guards.items() if g.free_symbols <= variables.keys()}
    for symbol, variable in variables.items():
        if entry.module is not None and variable.is_size and (variable.low or 0) > SMALLEST_TRACED:
            # Unless it was declared, torch inferred it from guards that may yet be dropped.
            guards.setdefault(at_least(symbol, variable.low or 0), Author.TORCH)
            variable.low = 0
    declared = _declared_bounds(sightings, program)
    for bound in declared:
        absorb(bound, variables)
    hints = _hints(sightings, shape_env)
    return Traced(sightings, variables, {s: hints[s] for s in variables}, declared, guards)


def find_sightings(entry: Entry, program: ExportedProgram) -> Iterator[Sighting]:
    nodes = user_inputs(program)
    declarations = entry.declared or [None] * len(nodes)
    leaves = entry.example.leaves if entry.example else [None] * len(nodes)
    paths = input_paths(entry.program)
    for node, path, declared, leaf in zip(nodes, paths, declarations, leaves, strict=False):
        fake, name = node.meta.get("val"), "_".join(map(str, path))
        if isinstance(fake, torch.Tensor):
            for axis, size in enumerate(fake.shape):
                dim = declared_axis(declared, axis, fake.ndim)
                if dim is not None or is_variable(size):
                    given = dict(enumerate(getattr(leaf, "shape", ()))).get(axis)
                    yield Sighting(size, f"{name}_{axis}", dim, True, given)
        elif is_variable(fake):
            yield Sighting(fake, name, declared, False, leaf if isinstance(leaf, int) else None)


def _tie_shared_dims(sightings: list[Sighting], shape_env: ShapeEnv) -> None:
    """Torch takes a Dim whose maximum is 2 for a constant, and so never equates its uses."""
    symbols: dict[str, sympy.Symbol] = {}
    for sighting in sightings:
        name, expr = getattr(sighting.declared, "__name__", None), sighting.expr
        if name and expr.is_Symbol and symbols.setdefault(name, expr) != expr:
            shape_env._set_replacement(expr, symbols[name], "one Dim")


def is_variable(size: object) -> TypeGuard[torch.SymInt]:
    return isinstance(size, torch.SymInt) and not size.node.expr.is_number


def _variable(
    symbol: sympy.Symbol,
    sighting: Sighting,
    entry: Entry,
    program: ExportedProgram,
    guards: Iterable[sympy.Basic],
    shape_env: ShapeEnv,
) -> Variable:
    sources = shape_env.var_to_sources.get(symbol, ())
    names = (s.name() if callable(s.name) else s.name for s in sources)
    recorded = (shape_env.source_name_to_debug_name.get(name, "") for name in names)
    name = name_of(sighting.declared) or next(filter(str.isidentifier, recorded), None)
    limits = program.range_constraints.get(symbol) or shape_env.var_to_range[symbol]
    low, high = _limit(limits.lower), _limit(limits.upper)

    guarded = Variable("", None, None, sighting.is_size)
    for guard in guards:
        absorb(guard, {symbol: guarded})
    # A bound that a guard explains stands or falls with that guard.
    if entry.module is not None and high == guarded.high:
        high = None
    if low == guarded.low:
        low = None
    elif low == (SMALLEST_TRACED if sighting.is_size else 0):
        # This is what torch reports where the user gave no minimum.
        if entry.declared is not None:
            is_declared = getattr(root_of(sighting.declared), "min", None) == low
        elif sources or not sighting.is_size:
            is_declared = name is not None and sighting.expr.is_Symbol
        else:
            # A file keeps no names. A maximum that no guard explains is a sign of a named Dim.
            is_declared = high not in (None, guarded.high) and sighting.expr.is_Symbol
        low = low if is_declared else None
    variable = Variable(name or sighting.name, low, high, sighting.is_size)
    variable.tighten(low=0 if sighting.is_size else None)
    return variable


def _limit(bound: sympy.Basic) -> int | None:
    return int(bound) if bound.is_Integer and abs(int(bound)) < _NO_LIMIT else None


def _declared_bounds(sightings: list[Sighting], program: ExportedProgram) -> list[sympy.Basic]:
    """The bounds of every axis, since torch may have merged its symbol with another's."""
    bounds = []
    for sighting in sightings:
        expr = sighting.expr
        lows = [sighting.low, 0 if sighting.is_size else None]
        highs = [sighting.high]
        if not expr.is_Symbol and (limits := program.range_constraints.get(expr)):
            highs.append(limits.upper)
        bounds += [at_least(expr, low) for low in lows if isinstance(low, int)]
        bounds += [expr <= high for high in highs if isinstance(high, int | sympy.Integer)]
    return [bound for bound in bounds if bound != sympy.true]


def absorb(guard: sympy.Basic, variables: Variables) -> bool:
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


def _hints(sightings: list[Sighting], shape_env: ShapeEnv) -> dict[sympy.Symbol, int]:
    """Each symbol's value in the traced example."""
    values = getattr(shape_env, "backed_var_to_val", None) or shape_env.var_to_val
    hints: dict[sympy.Symbol, int] = {}
    for sighting in sorted(sightings, key=lambda each: len(each.expr.free_symbols)):
        for symbol in sighting.expr.free_symbols - hints.keys():
            if symbol in values:
                hints[symbol] = int(values[symbol])
            else:
                assert is_variable(sighting.size)
                hint = sighting.size.node.hint or SMALLEST_TRACED
                roots = sympy.solve(sighting.expr.xreplace(hints) - hint, symbol)
                hints[symbol] = next((int(r) for r in roots if r.is_Integer), SMALLEST_TRACED)
    return hints
