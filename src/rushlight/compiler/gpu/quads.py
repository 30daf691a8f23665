"""Runs of four floats, which a GPU loads, computes and stores as one."""

from rushlight.compiler.ir.symbolic import Dim, Symbol, substitute
from rushlight.compiler.loops.indices import extent_of, is_multiple, stride_of, variable
from rushlight.compiler.loops.scalars import Load
from rushlight.compiler.loops.steps import Store

LANE = variable(4)
"""Where a scalar depends on this, one invocation computes all four."""


def quad_of(load: Load) -> Dim | None:
    """Which aligned run of four floats the lanes make up, if they do."""
    first = substitute(load.offset, {LANE: 0})
    is_run = load.dtype.kind == "f" and stride_of(load.offset, LANE) == 1
    return first // 4 if is_run and is_multiple(first, 4) else None


def in_quads(symbol: Symbol, store: Store) -> tuple[Symbol, Store]:
    """The store for four steps of the symbol at once, if those write one aligned run."""
    if is_multiple(extent_of(symbol), 4) and symbol not in store.condition.symbols:
        quad = variable(extent_of(symbol) // 4)
        widened = store.substitute({symbol: quad.dim * 4 + LANE.dim})
        if quad_of(widened.target) is not None:
            return quad, widened
    return symbol, store
