"""What becomes of a product's sums: its bias, activation and residual, and the store."""

from collections.abc import Callable
from dataclasses import replace

from rushlight.compiler.backends.native.kernel import Kernel, Span
from rushlight.compiler.backends.native.nests import cost_of
from rushlight.compiler.backends.native.schedules.policies import CACHE_LINE_FLOATS
from rushlight.compiler.backends.native.vectorization import encoded_value, is_worth_vectorizing
from rushlight.compiler.ir.symbolic import Dim, Symbol
from rushlight.compiler.loops.buffers import Home
from rushlight.compiler.loops.indices import stride_of
from rushlight.compiler.loops.scalars import (
    Load,
    Lookup,
    Op,
    Reduce,
    Scalar,
    const,
    loads_in,
    sums_in,
)
from rushlight.compiler.loops.schedule import replace_part
from rushlight.compiler.loops.steps import Store
from rushlight.compiler.loops.templates.steps import Product
from rushlight.format.dtypes import FLOAT32

_MOST_BRIEF_COST = 16


def has_brief_finish(step: Product) -> bool:
    """Whether it is a few vector instructions, which can be repeated for every register."""
    store, column = step.store, step.column
    if any(isinstance(part, Lookup | Reduce) for part in store.value.walk()):
        return False
    is_brief = cost_of(encoded_value(store.value) or store.value, (column,)) <= _MOST_BRIEF_COST
    is_dense = stride_of(store.target.offset, column) == 1
    return is_brief and is_dense and is_worth_vectorizing(store.value, column)


def finish_row(step: Product, kernel: Kernel, columns: Span, result: Callable[[Dim], str]) -> None:
    """`result` gives a vector of sums, by its distance from the first column."""
    for span in kernel.whole_and_rest(*columns):
        with kernel.vector_loop(step.column, *span, name="column"):
            kernel.accumulate(step.store.value, result(step.column.dim - columns[0]))
            kernel.store(step.store)


def prefetch_for_finish(step: Product, kernel: Kernel, rows: Span, columns: Span) -> None:
    """A strip's results and residuals lie a row apart, which the hardware does not foresee."""
    row, column, store = step.row, step.column, step.store
    inner = {x.variable for x in store.value.walk() if isinstance(x, Lookup | Reduce)}
    places = [
        load
        for load in loads_in(store.target, store.value)
        if load.buffer.home is not Home.ACCUMULATOR
        and not kernel.is_private(load.buffer)
        and row in load.symbols
        and stride_of(load.offset, column) == 1
        and inner.isdisjoint(load.symbols)
    ]
    if not places:
        return
    with kernel.loop(row, *rows, name="row"), kernel.loop(column, *columns, CACHE_LINE_FLOATS):
        for load in places:
            kernel.call("__builtin_prefetch", kernel.address(load))


def without_bias(store: Store, column: Symbol) -> tuple[Scalar, Store]:
    """What sums can start from, which spares each an addition, and the store of such sums."""
    sums = {*sums_in(store.value)}
    match [part for part in store.value.walk() if not sums.isdisjoint(part.children)]:
        case [Op("add", _, (total, Load(buffer) as bias)) as biased] if total in sums:
            if buffer.home is Home.WEIGHT and bias.symbols == {column}:
                return bias, replace(store, value=replace_part(store.value, biased, total))
    return const(0, FLOAT32), store
