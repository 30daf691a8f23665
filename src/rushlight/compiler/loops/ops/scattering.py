"""Operators that write into part of a tensor: in place, or into a copy."""

import operator
from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeAlias

from rushlight.compiler.ir.symbolic import Dim, Shape, prod
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.fields import Field, number
from rushlight.compiler.loops.indices import position_of, positions_of, variable, with_item
from rushlight.compiler.loops.ops.gathering import Selection, checked
from rushlight.compiler.loops.ops.pointwise import divide
from rushlight.compiler.loops.ops.registry import Operand, at_least_1d, axis_of, index_function
from rushlight.compiler.loops.ops.views import checked_position, narrow, slice_range, strided_offset
from rushlight.compiler.loops.scalars import (
    Combine,
    Load,
    Scalar,
    apply,
    const,
    identity_of,
    index,
    loads_in,
)
from rushlight.compiler.loops.steps import Nest, Store
from rushlight.format.dtypes import INT64

Merge: TypeAlias = Callable[[Scalar, Scalar], Scalar]
"""From the old element and the incoming one to the new."""

_COMBINE_OF_REDUCTION: Mapping[str, Combine] = {
    "sum": "add",
    "mean": "add",
    "prod": "mul",
    "amax": "max",
    "amin": "min",
}


def _overwrite(old: Scalar, new: Scalar) -> Scalar:
    return new


def _apart_from(context: Context, target: Field, source: Field) -> Field:
    """The source, computed beforehand if it reads what is about to be written."""
    return context.copy(source) if source.reads(target.buffer) else context.simple(source)


def _write(
    context: Context, target: Field, selection: Selection, source: Field, merge: Merge
) -> None:
    if 0 in selection.shape:
        return
    source = _apart_from(context, target, source)
    variables = tuple(map(variable, selection.shape))
    i = positions_of(variables)
    found = {axis: variable(target.shape[axis]) for axis in selection.positions}
    lookups = tuple(
        (found[axis], _apart_from(context, target, positions)[i])
        for axis, positions in selection.positions.items()
    )
    old = target[selection.source(i, {axis: position_of(v) for axis, v in found.items()})]
    assert isinstance(old, Load)
    store = Store(old, merge(old, source.broadcast_at(i).to(old.dtype)), lookups=lookups)
    # Two steps can meet in one element only if they agree on every axis that is not indexed.
    independent = next(k for k in range(len(i) + 1) if k not in selection.kept.values())
    context.emit(Nest(variables, store, independent))


@index_function("copy_")
def copy_into(context: Context, target: Field, source: Field, non_blocking: bool = False) -> None:
    read = loads_in(source.broadcast_at(positions_of(target.variables)))
    own = [part for part in read if part.buffer is target.buffer]
    if any(part is not target.body for part in own):
        source = context.copy(source)
    context.assign(target, source)


@index_function("index_put_")
def index_put_into(
    context: Context, target: Field, indices: list[Field | None], values: Field, accumulate: bool
) -> None:
    selection = Selection.of(context, target, indices)
    # ATen drops leading dimensions of size 1 that the selection lacks.
    values = values.reshape(values.shape[max(values.rank - len(selection.shape), 0) :])
    _write(context, target, selection, values, operator.add if accumulate else _overwrite)


@index_function("scatter_.src", "scatter_.value")
def scatter_into(
    context: Context,
    target: Field,
    dim: int,
    indices: Field,
    source: Operand,
    merge: Merge = _overwrite,
) -> None:
    if 0 in indices.shape:
        return
    target, axis = at_least_1d(target), axis_of(dim, target.rank)
    positions = checked(context, at_least_1d(indices), target.shape[axis])
    if isinstance(source, Field) and source.rank:
        values = Field.of(positions.shape, source.__getitem__)
    else:
        values = Field((), number(source, target.dtype))
    kept = {other: other for other in range(target.rank) if other != axis}
    _write(context, target, Selection(positions.shape, {axis: positions}, kept), values, merge)


index_function("scatter_add_")(partial(scatter_into, merge=operator.add))


def _into_copy(write: Callable[..., None], context: Context, x: Field, *arguments: object) -> Field:
    result = context.copy(x)
    write(context, result, *arguments)
    return result


index_function("index_put")(partial(_into_copy, index_put_into))
index_function("scatter.src", "scatter.value")(partial(_into_copy, scatter_into))


@index_function("scatter_add", "scatter_reduce.two")
def scatter_reduce(
    context: Context,
    x: Field,
    dim: int,
    indices: Field,
    source: Field,
    reduction: str = "sum",
    include_self: bool = True,
) -> Field:
    combine = _COMBINE_OF_REDUCTION[reduction]
    result = context.copy(x)
    if not include_self:
        scatter_into(context, result, dim, indices, identity_of(combine, x.dtype).value)
    scatter_into(context, result, dim, indices, source, partial(apply, combine))
    if reduction != "mean":
        return result
    counts = context.copy(Field.of(x.shape, lambda _: const(include_self, INT64)))
    scatter_into(context, counts, dim, indices, 1, operator.add)
    rounding = None if x.dtype.kind in "fc" else "floor"
    return Field.of(
        x.shape, lambda i: divide(result[i], apply("max", counts[i], 1).to(x.dtype), rounding)
    )


@index_function("select_scatter")
def select_scatter(context: Context, x: Field, source: Field, dim: int, position: Dim) -> Field:
    axis = axis_of(dim, x.rank)
    chosen = checked_position(context, position, x.shape[axis])
    result = context.copy(x)
    row = narrow(result, axis, chosen, 1)
    context.assign(row, source.reshape(with_item(x.shape, axis, 1)))
    return result


@index_function("slice_scatter")
def slice_scatter(
    context: Context,
    x: Field,
    source: Field,
    dim: int,
    start: Dim | None,
    end: Dim | None,
    step: Dim,
) -> Field:
    axis = axis_of(dim, x.rank)
    first, length = slice_range(x.shape[axis], start, end, step)
    given = source.shape[axis]
    message = "the slice has {0} elements, but is assigned {1}"
    context.require(index(length).equals(index(given)), message, length, given)
    result = context.copy(x)
    context.assign(narrow(result, axis, first, given, step), source)
    return result


@index_function("as_strided_scatter")
def as_strided_scatter(
    context: Context, x: Field, source: Field, shape: Shape, strides: Shape, start: Dim | None
) -> Field:
    result = context.copy(x)
    flat = result.reshape([prod(x.shape)])
    context.assign(Field.of(shape, lambda i: flat[[strided_offset(i, strides, start)]]), source)
    return result
