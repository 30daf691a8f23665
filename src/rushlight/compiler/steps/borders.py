"""Splits a nest that pads or pools into its inside, which then needs no masks, and its borders."""

from collections.abc import Iterator

from rushlight.compiler.ir.symbolic import Dim, Symbol, substitute
from rushlight.compiler.loops.indices import applications, count_of, extent_of, stride_of, variable
from rushlight.compiler.loops.scalars import Branch, Const, Reduce, conjuncts, margin_of
from rushlight.compiler.loops.schedule import schedule
from rushlight.compiler.loops.steps import Step, Store

_LEAST_ELEMENTS = 1 << 14
"""With fewer, starting more steps would cost as much as the masks do."""


def split_at_borders(variables: tuple[Symbol, ...], store: Store) -> list[Step] | None:
    """Along the outermost variable that has any."""
    if not isinstance(count := count_of(variables), int) or count < _LEAST_ELEMENTS:
        return None
    for axis in variables:
        extent = extent_of(axis)
        assert isinstance(extent, int)
        if cuts := sorted({x for x in _borders(store, axis) if 0 < x < extent}):
            spans = zip((0, *cuts), (*cuts, extent), strict=True)
            return [step for span in spans for step in _part(variables, store, axis, *span)]
    return None


def _margins(store: Store) -> Iterator[Dim]:
    """Each changes sign where a constant takes a value's place, or a window meets an edge."""
    for part in store.value.walk():
        if isinstance(part, Branch) and isinstance(part.otherwise, Const):
            yield from (x for x in map(margin_of, conjuncts(part.condition)) if x is not None)
        elif isinstance(part, Reduce):
            limits = (x for bound in (part.start, part.stop) for x in applications(bound))
            yield from (x.left - x.right for x in limits if x.op in ("min", "max"))


def _borders(store: Store, axis: Symbol) -> Iterator[int]:
    for margin in _margins(store):
        first, step = substitute(margin, {axis: 0}), stride_of(margin, axis)
        if isinstance(first, int) and isinstance(step, int) and step:
            yield -(first // step) if step > 0 else first // -step + 1


def _part(
    variables: tuple[Symbol, ...], store: Store, axis: Symbol, start: int, stop: int
) -> list[Step]:
    own = variable(stop - start)
    position = start + own.dim if stop - start > 1 else start
    loops = tuple(own if v is axis else v for v in variables)
    return schedule(loops, store.substitute({axis: position}))
