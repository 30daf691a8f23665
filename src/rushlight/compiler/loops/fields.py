"""A tensor as an index function. Fusing two operators is composing their functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rushlight.compiler.ir.kept import kept
from rushlight.compiler.ir.symbolic import (
    Dim,
    Expr,
    Shape,
    Symbol,
    bounds,
    ceil_divide,
    hint,
    minimum,
    prod,
    symbols_of,
)
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.complex_numbers import from_parts, part_of, spelled_out
from rushlight.compiler.loops.encoding import grid_of
from rushlight.compiler.loops.indices import (
    Indices,
    applications,
    extent_of,
    flatten_index,
    position_of,
    positions_of,
    stride_of,
    unflatten_index,
    variable,
)
from rushlight.compiler.loops.scalars import (
    Combine,
    Const,
    Index,
    Load,
    Lookup,
    Reduce,
    Scalar,
    as_dim,
    branch,
    const,
    identity_of,
    index,
    load,
    loads_in,
    rewrite,
    substitute,
)
from rushlight.format.dtypes import FLOAT32, FLOAT64, INT64, DType
from rushlight.format.layouts import PANEL_WIDTH, Panels
from rushlight.reference.ops.promotion import arithmetic_type

# Longer float32 sums are taken in blocks, or each late term would be lost to rounding.
_SUM_BLOCK = 2048


@dataclass(frozen=True, eq=False)
class Field:
    variables: tuple[Symbol, ...]
    body: Scalar
    is_number: bool = False
    """Stands for a Python number, which counts for less in type promotion."""

    @staticmethod
    def of(shape: Sequence[Dim], element: Callable[[Indices], Scalar]) -> Field:
        variables = tuple(map(variable, shape))
        return Field(variables, element(positions_of(variables)))

    @staticmethod
    def over(buffer: Buffer, shape: Sequence[Dim], order: Sequence[int] | None = None) -> Field:
        """Dense memory, whose dimensions lie in `order`, outermost first."""
        axes = range(len(shape)) if order is None else order
        sizes = [shape[axis] for axis in axes]
        return Field.of(shape, lambda i: load(buffer, flatten_index([i[a] for a in axes], sizes)))

    @staticmethod
    def typed_over(
        buffer: Buffer, dtype: DType, shape: Sequence[Dim], order: Sequence[int] | None = None
    ) -> Field:
        """As `over`, for a buffer that is `holding` elements of this type."""
        if dtype.kind != "c":
            return Field.over(buffer, shape, order)
        with_parts = None if order is None else [*order, len(shape)]
        return Field.over(buffer, [*shape, 2], with_parts).as_complex()

    @staticmethod
    def over_panels(buffer: Buffer, shape: tuple[int, ...], layout: Panels) -> Field:
        per_group, stored = shape[0] // layout.groups, layout.stored_shape(shape)

        def element(i: Indices) -> Scalar:
            group, output = i[0] // per_group, i[0] % per_group
            place = (group, output // PANEL_WIDTH, *i[2:], i[1], output % PANEL_WIDTH)
            return load(buffer, flatten_index(place, stored))

        return Field.of(shape, element)

    @property
    def dtype(self) -> DType:
        return self.body.dtype

    @kept
    def shape(self) -> Shape:
        return tuple(map(extent_of, self.variables))

    @property
    def rank(self) -> int:
        return len(self.variables)

    @property
    def buffer(self) -> Buffer:
        """The memory that the field is a view of."""
        assert isinstance(self.body, Load)
        return self.body.buffer

    @property
    def is_free(self) -> bool:
        """Whether reading an element computes nothing, but for decoding a byte."""
        stored = self.body.children[0] if grid_of(self.body) else self.body
        return isinstance(stored, Load | Const | Index)

    @property
    def has_reduction(self) -> bool:
        return any(isinstance(part, Reduce) for part in self.body.walk())

    def __getitem__(self, indices: Sequence[Dim]) -> Scalar:
        return substitute(self.body, dict(zip(self.variables, indices, strict=True)))

    def broadcast_at(self, indices: Sequence[Dim]) -> Scalar:
        """The element that broadcasting puts at these indices."""
        return self[indices[len(indices) - self.rank :]]

    def map(self, function: Callable[[Scalar], Scalar]) -> Field:
        return Field(self.variables, function(self.body), self.is_number)

    def to(self, dtype: DType) -> Field:
        return self if dtype == self.dtype else self.map(lambda x: x.to(dtype))

    def widened(self) -> Field:
        return self.to(arithmetic_type(self.dtype))

    def as_real(self) -> Field:
        """A complex field, with its parts on a new last axis."""
        return Field.of([*self.shape, 2], lambda i: part_of(self[i[:-1]], i[-1]))

    def as_complex(self) -> Field:
        return Field.of(self.shape[:-1], lambda i: from_parts(self[(*i, 0)], self[(*i, 1)]))

    def permute(self, axes: Sequence[int]) -> Field:
        return Field(tuple(self.variables[axis] for axis in axes), self.body)

    def reshape(self, shape: Sequence[Dim]) -> Field:
        groups = _matching_axes(self.shape, tuple(shape))

        def element(i: Indices) -> Scalar:
            source: list[Dim] = []
            for old, new in groups:
                source += unflatten_index(flatten_index(i[new], shape[new]), self.shape[old])
            return self[source]

        return Field.of(shape, element)

    def stride(self, axis: int) -> Dim | None:
        """The distance in memory between neighbours on an axis, if there is one."""
        if not isinstance(self.body, Load):
            return None
        return stride_of(self.body.offset, self.variables[axis])

    def is_dense_along(self, axis: int) -> bool:
        return isinstance(self.body, Load) and 1 in (self.shape[axis], self.stride(axis))

    def reads(self, buffer: Buffer) -> bool:
        return any(part.buffer is buffer for part in loads_in(self.body))


def _matching_axes(old: Shape, new: Shape) -> list[tuple[slice, slice]]:
    """Cuts two shapes into the shortest runs of axes that hold equally many elements."""
    groups: list[tuple[slice, slice]] = []
    a = b = 0
    while a < len(old):
        ends = (
            (i, j)
            for i in range(a + 1, len(old))
            for j in range(b + 1, len(new))
            if prod(old[a:i]) == prod(new[b:j]) != 0
        )
        i, j = next(ends, (len(old), len(new)))
        groups.append((slice(a, i), slice(b, j)))
        a, b = i, j
    return groups


def number(value: Field | Expr | complex, dtype: DType) -> Scalar:
    """An operator's Scalar argument, however it arrived."""
    if isinstance(value, Field):
        return value[(0,) * value.rank].to(dtype)
    if isinstance(value, Expr):
        return index(value).to(dtype)
    if isinstance(value, int | float):
        return const(value, dtype)
    return spelled_out(from_parts(const(value.real, FLOAT64), const(value.imag, FLOAT64)).to(dtype))


def lookup(position: Scalar, size: Dim, element: Callable[[Dim], Scalar]) -> Scalar:
    """The element at a position computed from data, which must already be known to fit `size`."""
    if (known := as_dim(position)) is not None:
        return element(known)
    found = variable(size)
    return Lookup(found, position.to(INT64), element(position_of(found)))


def reduce_range(
    combine: Combine, start: Dim, stop: Dim, limit: Dim, term: Callable[[Dim], Scalar]
) -> Scalar:
    """Combines term(k) for k in range(start, stop), which lies within range(limit)."""
    k = variable(limit)
    return Reduce(combine, k, start, stop, safe_to_hoist(term(position_of(k)), limit))


def reduce_over(
    combine: Combine, extents: Sequence[Dim], term: Callable[[Indices], Scalar]
) -> Scalar:
    """Combines the terms at every index of a shape, visiting memory in order."""
    terms = Field.of(extents, term)
    if 0 in extents:
        return identity_of(combine, terms.dtype)
    loads = [part for part in loads_in(terms.body) if part.symbols.intersection(terms.variables)]
    if loads:
        strides = [abs(hint(stride_of(loads[0].offset, v) or 0)) for v in terms.variables]
        terms = terms.permute(sorted(range(terms.rank), key=lambda axis: -strides[axis]))
    flat = terms.reshape([prod(extents)])
    if terms.rank > 1 and not is_divided(flat.body, flat.variables[0]):
        terms = flat
    total = terms.body
    for k in reversed(terms.variables):
        total = _reduce_variable(combine, k, total)
    return total


def _reduce_variable(combine: Combine, k: Symbol, body: Scalar) -> Scalar:
    extent = extent_of(k)
    if extent == 1:
        return body
    body = safe_to_hoist(body, extent)
    if (combine, body.dtype) != ("add", FLOAT32) or bounds(extent)[1] <= 2 * _SUM_BLOCK:
        return Reduce(combine, k, 0, extent, body)
    block = variable(ceil_divide(extent, _SUM_BLOCK))
    start = block.dim * _SUM_BLOCK
    part = Reduce(combine, k, start, minimum(start + _SUM_BLOCK, extent), body)
    return Reduce(combine, block, 0, extent_of(block), part)


def safe_to_hoist(body: Scalar, extent: Dim) -> Scalar:
    """The body of a loop, whose parts may then be computed even if the loop has no steps.

    With an empty axis, a buffer may be empty too, and no index along it has been checked.
    """
    if bounds(extent)[0] > 0:
        return body
    sizes = symbols_of(extent)

    def guard(part: Scalar) -> Scalar:
        is_exposed = isinstance(part, Lookup) or (
            isinstance(part, Load) and sizes & symbols_of(part.buffer.count)
        )
        is_inside = any(sizes & symbols_of(v.high or 0) for v in part.symbols)
        return branch(index(extent) > 0, part, 0) if is_exposed and not is_inside else part

    return rewrite(body, {}, guard)


def is_divided(scalar: Scalar, symbol: Symbol) -> bool:
    """Whether any index arithmetic in the scalar is not linear in the symbol."""
    return any(
        symbol in symbols_of(application.left, application.right)
        for part in scalar.walk()
        for dim in part.dims
        for application in applications(dim)
    )
