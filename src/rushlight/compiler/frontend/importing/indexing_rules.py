"""Rules for masks, data-dependent lengths, and views that are given by strides."""

from collections.abc import Sequence

import torch

from rushlight.compiler.frontend.exported.fx import operand_of, viewed_base
from rushlight.compiler.frontend.importing import expressions, scalars
from rushlight.compiler.frontend.importing.broadcasting import broadcastable, common_shape
from rushlight.compiler.frontend.importing.rules import Site, rule
from rushlight.compiler.frontend.importing.scope import Scope, UnimportableError
from rushlight.compiler.ir.graph import Argument, Value
from rushlight.compiler.ir.operators import Add
from rushlight.compiler.ir.symbolic import Dim, Shape, hint, is_at_most, minimum, prod, substitute
from rushlight.format.dtypes import BOOL, INT64, UINT8

Indices = list[Value | None]


@rule("nonzero")
def _nonzero(site: Site, x: Value) -> Value:
    return expressions.conform(site.scope, _positions(site.scope, x), site.fake)


@rule("index.Tensor", "_unsafe_index.Tensor")
def _index(site: Site, x: Value, indices: Indices) -> Value:
    scope = site.scope
    if any(map(_is_mask, indices)):
        indices, counted = _expand_masks(scope, indices)
        size = site.fake.shape[_counted_axis(indices)]
        expressions.learn(scope, size, counted[0].shape[0])
        indices = _fit_columns(scope, indices, counted, expressions.dim_of(scope, size))
    indices, _ = _selection(scope, x, indices)
    return scope.emit("aten::index.Tensor", [x, [*indices]], x.dtype, site.shape)


@rule("index_put", "_unsafe_index_put")
def _index_put(site: Site, x: Value, indices: Indices, values: Value, accumulate: bool) -> Value:
    scope = site.scope
    given = [index for index in indices if index is not None]
    if len(given) == 1 and _is_mask(mask := given[0]) and values.numel == 1:
        trailing = x.rank - indices.index(mask) - mask.rank
        mask = scope.view(scope.cast(mask, BOOL), (*mask.shape, *[1] * trailing))
        mask = broadcastable(scope, mask, x.shape)
        values = scope.cast(scope.view(values, ()), x.dtype)
        if accumulate:
            values = scope.build(Add(x, values), x.dtype, x.shape)
        return scope.where(mask, values, x)
    if any(map(_is_mask, indices)):
        indices, counted = _expand_masks(scope, indices)
        given = [index for index in indices if index is not None]
        rank = x.rank - len(given) + max(index.rank for index in given)
        axis = _counted_axis(indices) - rank + values.rank
        lengths = [index.shape[-1] for index in given if index.rank and index not in counted]
        lengths += [values.shape[axis]] if axis >= 0 else []
        length = next((length for length in lengths if length != 1), counted[0].shape[0])
        indices = _fit_columns(scope, indices, counted, length)
    indices, shape = _selection(scope, x, indices)
    values = broadcastable(scope, values, shape)
    return scope.emit("aten::index_put", [x, [*indices], values, accumulate], x.dtype, x.shape)


@rule("as_strided")
def _as_strided(site: Site, _: Value, __: object, strides: list[Dim], offset: Dim | None) -> Value:
    # The strides address the storage, which may be larger than the view that they are applied to.
    base = viewed_base(operand_of(site.node))
    memory, _order = _in_memory_order(site.scope, site.look_up(base), base.meta["val"])
    offset = _offset(site.scope, offset, site.traced(0), base.meta["val"])
    _require_inside(site.scope, memory, site.shape, strides, offset)
    return site.emit("aten::as_strided", memory, [*site.shape], [*strides], offset)


@rule("as_strided_scatter")
def _as_strided_scatter(
    site: Site, x: Value, source: Value, shape: list[Dim], strides: list[Dim], offset: Dim | None
) -> Value:
    scope, fake = site.scope, site.traced(0)
    memory, order = _in_memory_order(scope, x, fake)
    offset = _offset(scope, offset, fake, fake)
    _require_inside(scope, memory, shape, strides, offset)
    args: list[Argument] = [memory, source, [*shape], [*strides], offset]
    written = scope.emit("aten::as_strided_scatter", args, x.dtype, memory.shape)
    return scope.permute(written, [order.index(axis) for axis in range(x.rank)])


def _is_mask(index: Value | None) -> bool:
    return index is not None and index.dtype in (BOOL, UINT8)


def _positions(scope: Scope, mask: Value) -> Value:
    if mask not in scope.positions:
        count = scope.symbol("count", 0, mask.numel, hint(mask.numel))
        scope.positions[mask] = Value(INT64, (count.dim, mask.rank))
        scope.add("aten::nonzero", [mask], [scope.positions[mask]], binds=[count])
    return scope.positions[mask]


def _expand_masks(scope: Scope, indices: Indices) -> tuple[Indices, list[Value]]:
    """The indices with a column of positions for each axis of a mask, and those columns."""
    expanded: Indices = []
    counted: list[Value] = []
    for index in indices:
        if index is None or not _is_mask(index):
            expanded.append(index)
            continue
        if index.rank == 0:
            raise UnimportableError("takes a mask with no dimensions")
        columns = [scope.select(_positions(scope, index), 1, axis) for axis in range(index.rank)]
        expanded += columns
        counted += columns
    return expanded, counted


def _fit_columns(scope: Scope, indices: Indices, counted: Sequence[Value], length: Dim) -> Indices:
    return [
        expressions.fit(scope, index, 0, length) if index and index in counted else index
        for index in indices
    ]


def _selection(scope: Scope, x: Value, indices: Indices) -> tuple[Indices, Shape]:
    """Integer indices that broadcast together, and the shape of what they select."""
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    shared = common_shape(scope, list(given.values()))
    kept = [size for axis, size in enumerate(x.shape) if axis not in given]
    first = _counted_axis(indices) + 1 - len(shared)
    indices = [broadcastable(scope, index, shared) for index in indices]
    return indices, (*kept[:first], *shared, *kept[first:])


def _counted_axis(indices: Indices) -> int:
    """Where the last axis of the broadcast indices lies in the result."""
    given = {position: index for position, index in enumerate(indices) if index is not None}
    are_adjacent = max(given) - min(given) + 1 == len(given)
    return (min(given) if are_adjacent else 0) + max(index.rank for index in given.values()) - 1


def _in_memory_order(scope: Scope, x: Value, fake: torch.Tensor) -> tuple[Value, list[int]]:
    """`x` permuted so that its row-major order is the order of torch's storage, and that order."""
    strides = [expressions.dim_of(scope, stride) for stride in fake.stride()]
    order = sorted(range(x.rank), key=lambda axis: -hint(strides[axis]))
    expected: Dim = 1
    for axis in reversed(order):
        if x.shape[axis] != 1 and strides[axis] != expected and x.numel != 0:
            raise UnimportableError("addresses a tensor that has gaps or overlaps in memory")
        expected *= x.shape[axis]
    return scope.permute(x, order), order


def _require_inside(
    scope: Scope, memory: Value, shape: Sequence[Dim], strides: list[Dim], offset: Dim
) -> None:
    last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    example = {symbol: symbol.hint for symbol in scope.context.input_symbols}
    count, first, room = (
        substitute(x, example) for x in (prod(shape), offset, memory.numel - last)
    )
    if count != 0 and (is_at_most(first, -1) or is_at_most(room, 0)):
        raise UnimportableError("addresses storage outside the tensor that it was given")
    # Scaled by this, an empty view may lie anywhere.
    is_filled = minimum(prod(shape), 1)
    for low, high in ((0, offset), (last + 1, memory.numel)):
        if not is_at_most(low, high):
            holds = scalars.compare("le", is_filled * low, is_filled * high)
            scalars.require(scope, holds, "as_strided reaches outside its tensor")


def _offset(scope: Scope, given: Dim | None, view: torch.Tensor, base: torch.Tensor) -> Dim:
    offset = expressions.dim_of(scope, view.storage_offset()) if given is None else given
    return offset - expressions.dim_of(scope, base.storage_offset())
