"""Resizing images."""

from collections.abc import Callable

from rushlight.compiler.ir.symbolic import Dim, maximum
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.fields import Field, lookup
from rushlight.compiler.loops.indices import Indices
from rushlight.compiler.loops.ops.pointwise import clamp
from rushlight.compiler.loops.ops.registry import index_function
from rushlight.compiler.loops.scalars import Scalar, apply, const, index, where
from rushlight.format.dtypes import INT64
from rushlight.reference.ops.promotion import arithmetic_type


class _Axis:
    """For each output position, the two input positions round it and the second one's share."""

    def __init__(
        self, context: Context, size: Dim, count: Dim, aligned: bool, zoom: float | None
    ) -> None:
        real = arithmetic_type(context.dtype)
        self._size, is_same = size, index(size).equals(index(count))

        def ratio(a: Dim, b: Dim) -> Scalar:
            return index(a).to(real) / index(b).to(real)

        def place(i: Indices) -> Scalar:
            position = index(i[0]).to(real)
            if aligned:
                moved = position * ratio(size - 1, maximum(count - 1, 1))
            else:
                scale = const(1 / zoom, real) if zoom else ratio(size, count)
                moved = apply("max", (position + 0.5) * scale - 0.5, 0)
            return where(is_same, position, moved)

        places, last = Field.of([count], place), index(size - 1)
        below = places.map(lambda p: apply("min", p.to(INT64), last))
        above = below.map(lambda p: where(is_same, p, apply("min", p + 1, last)))
        bounds = const(0, real), const(1, real)
        share = Field.of([count], lambda i: clamp(places[i] - below[i].to(real), *bounds))
        self._below, self._above, self._share = map(context.stored, (below, above, share))

    def blend(self, position: Dim, element: Callable[[Dim], Scalar]) -> Scalar:
        low, high = (lookup(f[[position]], self._size, element) for f in (self._below, self._above))
        share = self._share[[position]]
        return low * (1 - share) + high * share


@index_function("upsample_bilinear2d")
def upsample_bilinear(
    context: Context, x: Field, sizes: list[Dim], align_corners: bool, *zooms: float | None
) -> Field:
    x = context.rereadable(x).widened()
    rows, columns = (
        _Axis(context, size, count, align_corners, zoom)
        for size, count, zoom in zip(x.shape[2:], context.shape[2:], zooms, strict=True)
    )
    return Field.of(
        context.shape,
        lambda i: rows.blend(i[2], lambda y: columns.blend(i[3], lambda p: x[i[0], i[1], y, p])),
    )
