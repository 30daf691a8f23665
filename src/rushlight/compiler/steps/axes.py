"""Finds the plain strides behind offsets that unflatten a variable."""

from collections.abc import Sequence, Set
from typing import NamedTuple

from rushlight.compiler.ir.symbolic import Dim, Symbol, substitute, symbols_of
from rushlight.compiler.loops.indices import applications, extent_of, stride_of, variable


class Axis(NamedTuple):
    count: Dim  # type: ignore[assignment]
    steps: list[Dim]
    """One for each offset."""


def axes_of(symbol: Symbol, offsets: Sequence[Dim], variables: Set[Symbol]) -> list[Axis] | None:
    """Outermost first, or None if there are none. No step may depend on any of `variables`."""
    extent = extent_of(symbol)
    if extent == 1:
        return []
    steps = [step for offset in offsets if (step := stride_of(offset, symbol)) is not None]
    if len(steps) == len(offsets):
        return [Axis(extent, steps)] if symbols_of(*steps).isdisjoint(variables) else None
    for division in (part for offset in offsets for part in applications(offset)):
        factor = division.right
        is_factor = (
            division.op in ("//", "%") and extent % factor == 0 and factor not in (1, extent)
        )
        if (
            is_factor
            and stride_of(division.left, symbol) == 1
            and symbols_of(factor).isdisjoint(variables)
        ):
            parts = outer, inner = variable(extent // factor), variable(factor)
            split = [substitute(x, {symbol: outer.dim * factor + inner.dim}) for x in offsets]
            first, second = (axes_of(part, split, {*variables, *parts}) for part in parts)
            if first is not None and second is not None:
                return first + second
    return None


def start_of(offset: Dim, variables: Set[Symbol]) -> Dim:
    return substitute(offset, dict.fromkeys(variables, 0))


def listed(axes: Sequence[Axis]) -> list[Dim]:
    return [number for axis in axes for number in (axis.count, *axis.steps)]
