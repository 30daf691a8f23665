"""Holds the sizes that a method serves to those that the user asked for."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NoReturn

import numpy as np
import sympy
from torch.export import ExportedProgram

from rushlight.compiler.frontend.exported.declared import SMALLEST_TRACED, name_of
from rushlight.compiler.frontend.exported.entry import Entry
from rushlight.compiler.frontend.exporting.tracing import was_disputed
from rushlight.compiler.frontend.sizes.grid import Grid, Mask, Point
from rushlight.compiler.frontend.sizes.guards import Author, at_least
from rushlight.compiler.frontend.sizes.serving import Served
from rushlight.compiler.frontend.sizes.variables import Sighting, find_sightings, is_variable
from rushlight.compiler.ir.graph import Method
from rushlight.errors import CompileError
from rushlight.format.sizes import Size, describe, meets

_MOST_PROBES = {True: 24, False: 4}
"""By whether trials are cheap."""
_LONGEST_RULE = 200
_REMEDY = (
    "Declare only those in dynamic_shapes, or use Dim.AUTO to take what the model allows. "
    "A branch on a size keeps both its sides if it is written with torch.cond."
)


def ordinary_points(served: Served) -> Mask:
    """Those within the declared bounds at which no size has shrunk to 0 or 1."""
    signs = (at_least(symbol, min(size, 0)) for symbol, size in served.traced.example.items())
    within = served.grid.holds(*served.traced.declared, *signs)
    return within & ~served.trials.degenerate(served.grid)


def promised_points(served: Served, entry: Entry) -> Mask:
    """With no `min`, a range stops short of where some size, of any tensor, becomes 0 or 1."""
    grid, traced = served.grid, served.traced
    promised, has_no_floor = grid.holds(*traced.declared), ~grid.holds()
    for symbol, size in traced.example.items():
        own = [each for each in traced.sightings if symbol in each.expr.free_symbols]
        lows = {each.low for each in own}
        unstated = {None, 0, 0 if entry.promises_one else 1} if symbol in served.sizes else {None}
        if not any(each.is_promised for each in own):
            promised &= grid.values(symbol) == size
        elif lows <= unstated:
            promised &= grid.values(symbol) >= min(size, SMALLEST_TRACED)
            has_no_floor |= grid.values(symbol) < size
    return promised & ~(has_no_floor & served.trials.degenerate(grid))


def point_that_eager_runs(served: Served, refused: Mask, *, most_broken: bool) -> Point | None:
    """Points that break the same conditions are much alike, so a few of each kind are tried."""
    grid, trials = served.grid, served.trials
    refused = refused & trials.affordable(grid)
    broken = np.stack([refused, *(~grid.holds(each) for each in served.conditions)], 1)
    kinds = sorted(np.unique(broken[refused], axis=0), key=np.sum, reverse=most_broken)

    def probes() -> Iterator[Point]:
        for kind in kinds:
            yield from trials.witnesses(grid, (broken == kind).all(1), 4 if trials.is_cheap else 1)

    return next(filter(trials.eager_runs, islice(probes(), _MOST_PROBES[trials.is_cheap])), None)


def serves_example(served: Served, method: Method) -> bool:
    point = _given_point(served)
    alone = Grid.of(point)
    fits = (alone.values(s.expr)[0] == s.given for s in served.traced.sightings)
    named = {ours.name: point[s] for s, ours in zip(point, method.body.symbols, strict=True)}
    return bool(alone.holds(*served.conditions)[0]) and all(fits) and meets(method.guards, named)


def _given_point(served: Served) -> Point:
    point, grid = dict(served.traced.example), served.grid
    given = [(each.expr, each.given) for each in served.traced.sightings if each.given is not None]
    point |= {expr: size for expr, size in given if expr.is_Symbol}
    for expr, size in given:
        if len(expr.free_symbols) == 1 and not expr.is_Symbol:
            (symbol,) = expr.free_symbols
            for index in np.flatnonzero(grid.values(expr) == size)[:1]:
                if Grid.of(point).values(expr)[0] != size:
                    point[symbol] = grid.point(index)[symbol]
    return point


def refuse_fixed_axes(entry: Entry, program: ExportedProgram) -> None:
    """Export refuses these itself, but a decomposition fixes a size without a word."""
    for sighting in find_sightings(entry, program):
        if sighting.is_promised and not is_variable(sighting.size) and _has_a_range(sighting):
            rule = f"{name_of(sighting.declared) or sighting.name} == {sighting.size}"
            _refuse(entry, "one of its operators needs a fixed size", [rule])


def _has_a_range(sighting: Sighting) -> bool:
    return sighting.high is None or sighting.high > max(sighting.low or 0, SMALLEST_TRACED)


def refuse_narrowed(served: Served, entry: Entry, method: Method) -> None:
    """The method's guards include those that the importer added."""
    grid, promised = served.grid, promised_points(served, entry)
    names = dict(zip(served.variables, (s.name for s in method.body.symbols), strict=True))

    def named(point: Point) -> dict[str, int]:
        return {names[symbol]: size for symbol, size in point.items()}

    allowed = grid.holds(*served.conditions)
    for index in np.flatnonzero(promised & allowed) if method.guards else ():
        allowed[index] = meets(method.guards, named(grid.point(index)))
    refused = promised & ~allowed
    if not refused.any():
        return
    if point := point_that_eager_runs(served, refused, most_broken=False):
        why = "the traced graph does not do what eager PyTorch does"
    elif len(disputed := np.flatnonzero(refused & _disputed_points(served))):
        point, why = grid.point(disputed[0]), "the model does not run as it was traced"
    else:
        return
    where = ", ".join(f"{name} = {size}" for name, size in named(point).items())
    others = [named(grid.point(index)) for index in np.flatnonzero(refused)]
    broken = [guard for guard in method.guards if not all(meets([guard], each) for each in others)]
    _refuse(entry, f"at {where}, {why}", _rules(served, broken, names))


def _disputed_points(served: Served) -> Mask:
    """Those that export objected to. Where a Dim has no `min`, small sizes were not asked for."""
    grid, traced = served.grid, served.traced
    disputed = ~grid.holds()
    for sighting in traced.sightings if was_disputed(served.shape_env) else ():
        if name_of(sighting.declared):
            expr = sighting.expr
            own = [
                guard
                for guard, author in traced.guards.items()
                if guard.free_symbols == expr.free_symbols and author is not Author.DECOMPOSITION
            ]
            kept = [each for each in served.conditions if each.free_symbols == expr.free_symbols]
            sizes = grid.values(expr)
            is_asked = sizes > sizes[0] if (sighting.low or 0) < SMALLEST_TRACED else True
            disputed |= ~grid.holds(*own) & ~grid.holds(*kept) & is_asked
    return disputed


def _rules(served: Served, guards: list[Size], names: dict[sympy.Symbol, str]) -> list[str]:
    rules = []
    for symbol, variable in served.variables.items():
        below = "" if variable.low is None else f"{variable.low} <= "
        above = "" if variable.high is None else f" <= {variable.high}"
        rules += [below + names[symbol] + above] if below or above else []
    renamed = {symbol: sympy.Symbol(name) for symbol, name in names.items()}
    inexact = [g for g in served.guards if g.has(sympy.Float) and not served.grid.holds(g).all()]
    return [*rules, *map(describe, guards), *(str(g.xreplace(renamed)) for g in inexact)]


def _refuse(entry: Entry, why: str, rules: Sequence[str]) -> NoReturn:
    shown = " and ".join(r if len(r) <= _LONGEST_RULE else f"{r[:_LONGEST_RULE]}..." for r in rules)
    raise CompileError(
        f"{type(entry.module).__name__} cannot be compiled for all the sizes that were declared: "
        f"{why}. It could take the sizes with {shown}. {_REMEDY}"
    )
