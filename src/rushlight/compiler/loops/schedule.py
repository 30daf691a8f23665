"""Reshapes the loops of an elementwise nest, so that the innermost is long and free of division."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

from rushlight.compiler.ir.symbolic import Symbol, prod
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.fields import is_divided, safe_to_hoist
from rushlight.compiler.loops.indices import (
    applications,
    extent_of,
    flatten_index,
    positions_of,
    stride_of,
    variable,
)
from rushlight.compiler.loops.scalars import Branch, Lookup, Reduce, Scalar, load, rewrite
from rushlight.compiler.loops.steps import Allocate, Nest, Step, Store


def schedule(variables: tuple[Symbol, ...], store: Store) -> list[Step]:
    """Steps that run the store at every index, in any order."""
    variables, store = _split_divided(tuple(v for v in variables if extent_of(v) != 1), store)
    steps: list[Step] = []
    while (repeated := _repeated_reduction(variables, store.value)) is not None:
        earlier, store = computed_first(repeated, variables, store)
        steps += earlier
    variables, store = _merge_adjacent(variables, store)
    return [*steps, Nest(variables, store, len(variables))]


def computed_first(
    part: Scalar, variables: tuple[Symbol, ...], store: Store
) -> tuple[list[Step], Store]:
    """Steps that save a part of the store's value in memory, and the store that reads it there."""
    own = tuple(v for v in variables if v in part.symbols)
    shape = [extent_of(v) for v in own]
    buffer = Buffer(part.dtype, prod(shape))
    saved = load(buffer, flatten_index(positions_of(own), shape))
    value = reduce(safe_to_hoist, (extent_of(v) for v in variables if v not in own), part)
    steps = [Allocate(buffer), *schedule(own, Store(saved, value))]
    return steps, replace(store, value=replace_part(store.value, part, saved))


def outer_reductions(value: Scalar) -> Iterator[Reduce]:
    """Reductions that are always evaluated and depend on no inner binding, innermost first."""
    parts = list(value.walk())
    inner = {part.variable for part in parts if isinstance(part, Reduce | Lookup)}
    always = {value}
    for part in reversed(parts):
        if part in always:
            always.update([part.condition] if isinstance(part, Branch) else part.children)
    for part in parts:
        if isinstance(part, Reduce) and part in always and part.symbols.isdisjoint(inner):
            yield part


def _repeated_reduction(variables: tuple[Symbol, ...], value: Scalar) -> Reduce | None:
    """A reduction that cannot be hoisted out of every loop that it does not depend on."""
    for reduction in outer_reductions(value):
        depends = [v in reduction.symbols for v in variables]
        if depends != sorted(depends, reverse=True):
            return reduction
    return None


def replace_part(root: Scalar, old: Scalar, new: Scalar) -> Scalar:
    return rewrite(root, {}, lambda part: new if part is old else part)


def _split_divided(variables: tuple[Symbol, ...], store: Store) -> tuple[tuple[Symbol, ...], Store]:
    """Turns a loop whose variable is divided by a factor of its extent into two loops."""
    dims = (dim for scalar in store.scalars for part in scalar.walk() for dim in part.dims)
    for division in (part for dim in dims for part in applications(dim) if part.op in ("//", "%")):
        for axis, old in enumerate(variables):
            extent, factor = extent_of(old), division.right
            is_factor = extent % factor == 0 and factor not in (1, extent)
            if is_factor and stride_of(division.left, old) == 1:
                outer, inner = variable(extent // factor), variable(factor)
                split = store.substitute({old: outer.dim * factor + inner.dim})
                if not any(is_divided(scalar, inner) for scalar in split.scalars):
                    loops = (*variables[:axis], outer, inner, *variables[axis + 1 :])
                    return _split_divided(loops, split)
    return variables, store


def _merge_adjacent(
    variables: tuple[Symbol, ...], store: Store
) -> tuple[tuple[Symbol, ...], Store]:
    """Joins two loops wherever everything steps through them as through one."""
    dims = [dim for scalar in store.scalars for part in scalar.walk() for dim in part.dims]
    for axis in range(len(variables) - 1):
        outer, inner = variables[axis : axis + 2]
        strides = ((stride_of(dim, outer), stride_of(dim, inner)) for dim in dims)
        if all(fine is not None and coarse == fine * extent_of(inner) for coarse, fine in strides):
            merged = variable(extent_of(outer) * extent_of(inner))
            loops = (*variables[:axis], merged, *variables[axis + 2 :])
            return _merge_adjacent(loops, store.substitute({outer: 0, inner: merged.dim}))
    return variables, store
