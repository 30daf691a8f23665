"""Resizing bytes as Pillow does. The reference operator says how."""

import math
from collections.abc import Callable
from typing import NamedTuple

from rushlight.compiler.ir.symbolic import Dim
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.fields import Field, lookup, reduce_over
from rushlight.compiler.loops.indices import Indices, fresh_integer, with_item
from rushlight.compiler.loops.ops.reductions import reduce
from rushlight.compiler.loops.ops.registry import index_function
from rushlight.compiler.loops.scalars import Operand, Scalar, apply, const, index, where
from rushlight.compiler.loops.steps import Bind
from rushlight.format.dtypes import FLOAT64, INT32, INT64, UINT8
from rushlight.reference.ops import photographs as pillow


def _sinc(x: Scalar) -> Scalar:
    return where(x.equals(0), 1, apply("sin", x * math.pi) / (x * math.pi))


def _cubic(x: Scalar) -> Scalar:
    return where(x < 1, (x * 1.5 - 2.5) * x * x + 1, (((x - 5) * x + 8) * x - 4) * -0.5)


_KERNELS: dict[int, Callable[[Scalar], Scalar]] = {
    pillow.LANCZOS: lambda x: _sinc(x) * _sinc(x / 3),
    pillow.BILINEAR: lambda x: 1 - abs(x),
    pillow.BICUBIC: lambda x: _cubic(abs(x)),
    pillow.BOX: lambda x: ((x > -0.5) & (x <= 0.5)).to(FLOAT64),
    pillow.HAMMING: lambda x: _sinc(x) * (apply("cos", x * math.pi) * 0.46 + 0.54),
}


class _Pass(NamedTuple):
    """Along one axis, what each place is made from. Both fields are (place, tap)."""

    axis: int
    sources: Field
    weights: Field

    def over(self, pixels: Field) -> Field:
        axis, (count, taps) = self.axis, self.weights.shape

        def element(i: Indices) -> Scalar:
            def term(tap: Indices) -> Scalar:
                source, size = self.sources[i[axis], tap[0]], pixels.shape[axis]
                byte = lookup(source, size, lambda found: pixels[with_item(i, axis, found)])
                return byte.to(INT32) * self.weights[i[axis], tap[0]]

            total = reduce_over("add", [taps], term) + pillow.ONE // 2
            return _clamp(apply("right_shift", total, pillow.FRACTION_BITS), 0, 255).to(UINT8)

        return Field.of(with_item(pixels.shape, axis, count), element)


@index_function(pillow.RESIZE_BYTES)
def resize_bytes(
    context: Context,
    pixels: Field,
    resized: Field,
    corner: Field,
    window: list[Dim],
    kernel: int,
    turns: bool,
) -> Field:
    pixels, resized, corner = map(context.stored, (pixels, resized, corner))
    passes, losses = [], []
    for axis, count in enumerate(window):
        size, length = pixels.shape[axis], resized[[axis]]
        context.require((index(size) >= 1) & (length >= 1), pillow.NO_PIXELS)
        places = _from(corner[[axis]], count)
        passes.append(_pass(context, axis, size, length, places, kernel))
        losses.append(_real(size) - length)

    down, across = passes
    if not turns:
        return down.over(context.saved(across.over(pixels)))
    result = context.allocate(UINT8, context.shape)
    begins_down = _bound(context, losses[0] > apply("max", losses[1], 0) * 2)
    for times, first, second in (begins_down, down, across), (1 - begins_down, across, down):
        with context.repeat(times):
            context.assign(result, second.over(context.saved(first.over(pixels))))
    return result


def _pass(
    context: Context, axis: int, size: Dim, resized: Scalar, places: Field, kernel: int
) -> _Pass:
    inside = places.map(lambda place: _clamp(place, 0, resized - 1))
    find = _nearest if kernel == pillow.NEAREST else _weighted
    sources, weights = find(context, size, resized, inside, kernel)

    def fixed(i: Indices) -> Scalar:
        weight = weights[i] * pillow.ONE
        rounded = where(weight < 0, weight - 0.5, weight + 0.5).to(INT32)
        return where(places[i[:1]].equals(inside[i[:1]]), rounded, 0)

    in_range = sources.map(lambda source: _clamp(source.to(INT64), 0, index(size - 1)))
    return _Pass(axis, context.saved(in_range), context.saved(Field.of(weights.shape, fixed)))


def _weighted(
    context: Context, size: Dim, resized: Scalar, places: Field, kernel: int
) -> tuple[Field, Field]:
    step = _real(size) / resized
    stretch = apply("max", step, 1)
    reach, centres = stretch * pillow.RADII[kernel], places.map(lambda x: (x + 0.5) * step)

    def edge(side: Scalar) -> Field:
        return centres.map(lambda x: _clamp(apply("floor", x + side + 0.5), 0, _real(size)))

    first, end = edge(-reach), edge(reach)
    shape = places.shape[0], _bound(context, apply("floor", reach * 2) + 1)
    sources = Field.of(shape, lambda i: first[i[:1]] + _real(i[1]))

    def weight(i: Indices) -> Scalar:
        distance = (sources[i] - centres[i[:1]] + 0.5) * (1 / stretch)
        return where(sources[i] < end[i[:1]], _KERNELS[kernel](distance), 0)

    weights = context.saved(Field.of(shape, weight))
    totals = context.saved(reduce("add", weights, [1]))
    return sources, Field.of(shape, lambda i: weights[i] / totals[i[0], 0])


def _nearest(
    context: Context, size: Dim, resized: Scalar, places: Field, _kernel: int
) -> tuple[Field, Field]:
    step, count = _real(size) / resized, _bound(context, resized)
    steps = Field.of([count], lambda i: where(index(i[0]).equals(0), step / 2, step))
    centres = context.scan(lambda total, following: total + following, steps, 0)

    def source(i: Indices) -> Scalar:
        place = _clamp(places[i[:1]].to(INT64), 0, index(count - 1))
        return lookup(place, count, lambda found: centres[[found]])

    shape = places.shape[0], 1
    return Field.of(shape, source), Field.of(shape, lambda _: const(1, FLOAT64))


def _from(start: Scalar, count: Dim) -> Field:
    return Field.of([count], lambda i: start + _real(i[0]))


def _bound(context: Context, number: Scalar) -> Dim:
    """As a size, which is learnt in each call."""
    context.emit(Bind(symbol := fresh_integer(), number.to(INT64)))
    return symbol.dim


def _real(dim: Dim) -> Scalar:
    return index(dim).to(FLOAT64)


def _clamp(x: Scalar, low: Operand, high: Operand) -> Scalar:
    return apply("min", apply("max", x, low), high)
