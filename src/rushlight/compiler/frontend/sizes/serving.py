"""The sizes that one traced graph serves."""

from collections.abc import Callable

import numpy as np
import sympy
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from rushlight.compiler.frontend.exported.declared import SMALLEST_TRACED
from rushlight.compiler.frontend.exported.entry import Entry
from rushlight.compiler.frontend.importing.scope import MethodContext, Scope, SymbolNames
from rushlight.compiler.frontend.sizes.edges import allows_one_more, edge_guards
from rushlight.compiler.frontend.sizes.grid import Grid
from rushlight.compiler.frontend.sizes.guards import at_least, impose
from rushlight.compiler.frontend.sizes.plain_code import is_plain
from rushlight.compiler.frontend.sizes.relaxing import doubtful_guards, needed_guards
from rushlight.compiler.frontend.sizes.trials import Trials
from rushlight.compiler.frontend.sizes.variables import absorb, bounds_of, read_sizes
from rushlight.compiler.ir.symbolic import Symbol

_MOST_SEARCHED = 4096


class Served:
    def __init__(self, entry: Entry, program: ExportedProgram, shape_env: ShapeEnv) -> None:
        self.shape_env = shape_env
        self.traced = traced = read_sizes(entry, program, shape_env)
        self.variables = variables = traced.variables
        self.sizes = [symbol for symbol, variable in variables.items() if variable.is_size]
        self.trials = trials = Trials(entry, program, traced.example)
        bounds, signed = bounds_of(variables), variables.keys() - self.sizes
        self.grid = grid = Grid.around(traced.example, signed, [*bounds, *traced.guards])

        has_eager = entry.module is not None
        can_be_shown = has_eager or is_plain(entry.program)
        floors = {s: 0 if can_be_shown else self._least_traced(s) for s in self.sizes}
        raised = (variables[symbol] for symbol, low in floors.items() if low > 1)
        self.unshown = [variable.name for variable in raised if variable.allows(1)]
        """The sizes that may not be 1 only because nothing can show the graph right there."""

        doubtful = doubtful_guards(traced.guards, grid, has_eager=has_eager, is_plain=can_be_shown)
        guards = [*traced.declared, *(at_least(symbol, low) for symbol, low in floors.items())]
        guards += [guard for guard in traced.guards if guard not in doubtful]
        guards += needed_guards(doubtful, grid, grid.holds(*bounds, *guards), self.sizes, trials)
        guards += edge_guards([*bounds, *guards], variables, grid, trials)
        for symbol, variable in variables.items() if can_be_shown else ():
            if variable.high and allows_one_more(symbol, guards, variables, trials):
                variable.high += 1
        self.guards = [guard for guard in guards if not absorb(guard, variables)]
        for symbol in self.sizes:
            variables[symbol].tighten(low=self._least_allowed(symbol))

    @property
    def conditions(self) -> list[sympy.Basic]:
        return [*bounds_of(self.variables), *self.guards]

    def open_scope(self, custom_operators: dict[str, Callable[..., object]]) -> Scope:
        """The method's top block, knowing the input symbols and holding their guards."""
        names = SymbolNames()
        symbols = {
            symbol: Symbol(names.claim(v.name), v.low, v.high, self.traced.example[symbol])
            for symbol, v in self.variables.items()
        }
        scope = Scope(MethodContext(names, frozenset(symbols.values()), custom_operators))
        scope.block.symbols = list(symbols.values())
        scope.known.update({theirs: ours.dim for theirs, ours in symbols.items()})
        for guard in self.guards:
            impose(scope, guard)
        return scope

    def _least_allowed(self, symbol: sympy.Symbol) -> int:
        """A bound makes simpler code than the guards that imply it, and a plainer error."""
        own = [guard for guard in self.guards if guard.free_symbols == {symbol}]
        sizes = np.arange(min(self.traced.example[symbol], _MOST_SEARCHED) + 1.0)
        return int(Grid({symbol: sizes}).holds(*own).argmax())

    def _least_traced(self, symbol: sympy.Symbol) -> int:
        """A Dim's `min` is no evidence, as export raises it to 2 before it runs the model.

        Under `backed_size_oblivious` a test for 1 does leave a guard, though one for 0 still does
        not. A file forgets that setting, but only with it can a size be 1 and stay dynamic.
        """
        env, is_loaded = self.shape_env, not self.shape_env.var_to_sources
        least = self.traced.example[symbol] if is_loaded else env.var_to_range[symbol].lower
        return 1 if least < SMALLEST_TRACED else SMALLEST_TRACED
