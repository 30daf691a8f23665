"""The kernel for a loop nest."""

from contextlib import ExitStack

from rushlight.compiler.backends.native.byte_pixels import BytePixels
from rushlight.compiler.backends.native.kernel import Kernel
from rushlight.compiler.backends.native.vectorization import is_worth_vectorizing
from rushlight.compiler.ir.symbolic import Dim, Symbol, bounds, ceil_divide, hint, minimum
from rushlight.compiler.loops.indices import count_of, extent_of, variable
from rushlight.compiler.loops.scalars import QUICK_OPS, TRUE, Load, Op, Reduce, Scalar
from rushlight.compiler.loops.schedule import outer_reductions
from rushlight.compiler.loops.steps import Nest

_ENOUGH_UNITS = 128
_CHUNK_WORK = 1 << 14
_CHUNK_ALIGNMENT = 64
_QUICK_OPS = QUICK_OPS | {"where"}
_SLOW_OP_COST = 10


def write_nest(nest: Nest, kernel: Kernel) -> None:
    variables, store = nest.variables, nest.store
    cost = cost_of(store.value, variables)
    is_plain = nest.independent == len(variables) and store.condition is TRUE and not store.lookups
    if is_plain and (pixels := BytePixels.of(nest)):
        with kernel.parallel(variables[:-2], count_of(variables[:-1]) * cost):
            pixels.write_line(kernel)
        return
    shared = _shared_loops(nest)
    outer, inner = list(variables[:shared]), variables[shared:]
    start: Dim = 0
    stop: Dim | None = None
    if len(inner) == 1 and _may_share(nest) == len(variables):
        # Too few outer steps to go round, so the innermost loop is cut into chunks too.
        extent = extent_of(inner[0])
        size = -(-_CHUNK_WORK // cost // _CHUNK_ALIGNMENT) * _CHUNK_ALIGNMENT
        if bounds(extent)[1] > size:
            outer.append(variable(ceil_divide(extent, size)))
            start = outer[-1].dim * size
            stop = minimum(start + size, extent)
    with kernel.parallel(outer, count_of(variables) * cost), ExitStack() as loops:
        for depth, symbol in enumerate(inner):
            if is_plain:
                kernel.hoist([store.value], set(inner[depth:]))
            if symbol is not inner[-1]:
                loops.enter_context(kernel.loop(symbol))
            elif is_plain and is_worth_vectorizing(store.value, symbol):
                loops.enter_context(kernel.vector_loop(symbol, start, stop))
            else:
                loops.enter_context(kernel.loop(symbol, start, stop))
        kernel.store(store)


def _may_share(nest: Nest) -> int:
    """How many outer loops threads can share without a race, or repeating a hoisted reduction."""
    depths = (
        sum(v in reduction.symbols for v in nest.variables)
        for reduction in outer_reductions(nest.store.value)
    )
    return min(nest.independent, *depths, len(nest.variables))


def _shared_loops(nest: Nest) -> int:
    most = min(_may_share(nest), max(len(nest.variables) - 1, 0))
    counts = (hint(count_of(nest.variables[:depth])) for depth in range(most))
    return next((depth for depth, count in enumerate(counts) if count >= _ENOUGH_UNITS), most)


def cost_of(value: Scalar, variables: tuple[Symbol, ...]) -> int:
    """Roughly how many simple operations an element takes, at the example's sizes."""
    parts = list(value.walk())
    cost = 1 + sum(
        1 if isinstance(part, Load) or part.name in _QUICK_OPS else _SLOW_OP_COST
        for part in parts
        if isinstance(part, Load | Op)
    )
    repeated = [p for p in parts if isinstance(p, Reduce) and set(variables[-1:]) <= p.symbols]
    return cost * max((reduction.terms for reduction in repeated), default=1)
