"""Chooses one order in memory for each value of a region.

The release of 2022 cannot transpose. So a permutation only renames the dimensions of memory that
stays as it is, and a region ends at the first node whose needs cannot agree with the earlier ones.
"""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from rushlight.compiler.backends.xnnpack.operators import Step
from rushlight.compiler.ir.graph import Constant, Value
from rushlight.format.xnnpack import BINARY, ON_IMAGES, POOLS, Kind

Order: TypeAlias = tuple[int, ...]
"""Dimensions, outermost first."""
Layout: TypeAlias = dict[Value, Order]

_LAYOUTS_KEPT = 16
"""An elementwise node suits any order, so several stay open until later nodes decide."""


def lay_out(nodes: Sequence[Sequence[Step]]) -> tuple[int, Layout]:
    """How many of the first nodes can share a region, and their layout. It is at least one."""
    layouts: list[Layout] = [{}]
    for count, steps in enumerate(nodes):
        extended = layouts
        for step in steps:
            extended = [longer for layout in extended for longer in _extensions(layout, step)]
        if not extended:
            return count, layouts[0]
        layouts = extended[:_LAYOUTS_KEPT]
    return len(nodes), layouts[0]


def is_row_major(value: Value, order: Order) -> bool:
    return _significant(value, order) == _significant(value, _row_major(value))


def broadcast_order(order: Order, operand: Value) -> Order:
    """The order of an operand, which may lack the leading dimensions of the result."""
    missing = len(order) - operand.rank
    return tuple(axis - missing for axis in order if axis >= missing)


def image_order(step: Step) -> Order:
    x = step.operands[0]
    return (1, 2, 0) if step.kind in POOLS and x.rank == 3 else _channels_last(x)


def _extensions(layout: Layout, step: Step) -> Iterator[Layout]:
    seen = set()
    for inputs, result in _choices(step, layout):
        longer = layout | {step.output: result}
        wanted = zip(step.operands, inputs, strict=False)
        agrees = all(
            _significant(x, longer.setdefault(x, order)) == _significant(x, order)
            for x, order in wanted
            if not isinstance(x, Constant)
        )
        if agrees and (key := _significant(step.output, result)) not in seen:
            seen.add(key)
            yield longer


def _choices(step: Step, layout: Layout) -> Iterator[tuple[list[Order], Order]]:
    """Orders for the operands and the result, best first."""
    kind, x, out = step.kind, step.operands[0], step.output
    if kind is Kind.GLOBAL_AVERAGE_POOL:
        yield [image_order(step)], _channels_last(out)
    elif kind in ON_IMAGES:
        yield [image_order(step)], image_order(step)
    elif kind is Kind.BATCH_MATMUL:
        yield [_row_major(out)] * 2, _row_major(out)
    elif kind is Kind.RESHAPE and step.axes:
        wanted = (tuple(step.axes[axis] for axis in order) for order in _likely(out, [], layout))
        for order in (*_likely(x, [x], layout), *wanted):
            yield [order], tuple(map(step.axes.index, order))
    elif kind is Kind.RESHAPE:
        yield [_row_major(x)], _row_major(out)
        if x.shape[:2] == out.shape[:2]:
            yield [_channels_last(x)], _channels_last(out)
    elif kind in BINARY:
        for order in _likely(out, step.operands, layout):
            yield [broadcast_order(order, operand) for operand in step.operands], order
    else:
        innermost = (x.rank - 1,) if kind is Kind.FULLY_CONNECTED else step.axes
        for likely in _likely(x, [x], layout):
            order = (*(axis for axis in likely if axis not in innermost), *innermost)
            yield [order], order


def _likely(value: Value, operands: list[Value], layout: Layout) -> list[Order]:
    known = [layout[x] for x in operands if x in layout and x.rank == value.rank]
    return list(dict.fromkeys([*known, _row_major(value), _channels_last(value)]))


def _significant(value: Value, order: Order) -> Order:
    """A dimension of size 1 may stand anywhere."""
    return tuple(axis for axis in order if value.shape[axis] != 1)


def _row_major(value: Value) -> Order:
    return tuple(range(value.rank))


def _channels_last(value: Value) -> Order:
    return (0, *range(2, value.rank), 1) if value.rank > 2 else _row_major(value)
