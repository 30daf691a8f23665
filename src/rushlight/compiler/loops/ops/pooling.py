"""Pooling. Each window's loops stop at the input's edge, so padding is never read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from rushlight.compiler.ir.operators import AveragePool, MaxPool
from rushlight.compiler.ir.symbolic import Dim, ceil_divide, maximum, minimum, prod
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.fields import Field, reduce_range
from rushlight.compiler.loops.indices import Indices, flatten_index
from rushlight.compiler.loops.ops.reductions import position_if_extreme
from rushlight.compiler.loops.ops.registry import index_function
from rushlight.compiler.loops.scalars import Combine, Scalar, index, is_nan, where
from rushlight.reference.ops.operands import per_dimension


@dataclass(frozen=True)
class _Span:
    """The positions start + k * step, for k in range(count), along an axis of `size`."""

    start: Dim
    count: Dim
    step: Dim
    size: Dim

    @property
    def first_inside(self) -> Dim:
        return maximum(ceil_divide(-self.start, self.step), 0)

    def stop_before(self, edge: Dim) -> Dim:
        return minimum(ceil_divide(edge - self.start, self.step), self.count)


def _reduce_window(
    combine: Combine, spans: Sequence[_Span], term: Callable[[Indices], Scalar], outer: Indices = ()
) -> Scalar:
    if not spans:
        return term(outer)
    span, *inner = spans
    return reduce_range(
        combine,
        span.first_inside,
        span.stop_before(span.size),
        span.count,
        lambda k: _reduce_window(combine, inner, term, (*outer, span.start + k * span.step)),
    )


def _spans(pool: MaxPool | AveragePool, rank: int, i: Indices) -> list[_Span]:
    given = pool.kernel, pool.stride or pool.kernel, pool.padding, pool.dilation
    settings = (per_dimension(setting, rank) for setting in given)
    axes = zip(i[-rank:], pool.x.shape[-rank:], *settings, strict=True)
    return [_Span(p * step - pad, count, gap, size) for p, size, count, step, pad, gap in axes]


def _max_pool(rank: int, context: Context, x: Field, *_: object) -> list[Field]:
    x = context.rereadable(x).widened()
    spans = partial(_spans, MaxPool.read(context.node), rank)
    greatest = Field.of(
        context.shape, lambda i: _reduce_window("max", spans(i), lambda p: x[(*i[:-rank], *p)])
    )

    def place(i: Indices) -> Scalar:
        def candidate(p: Indices) -> Scalar:
            value, flat = x[(*i[:-rank], *p)], flatten_index(p, x.shape[-rank:])
            return where(is_nan(value), ~index(flat), position_if_extreme(value, greatest[i], flat))

        # ATen gives the first of equal values but the last NaN, which complementing makes least.
        least = _reduce_window("min", spans(i), candidate)
        return where(least < 0, ~least, least)

    return [greatest, Field.of(context.shape, place)]


def _average_pool(rank: int, context: Context, x: Field, *_: object) -> Field:
    x, pool = context.rereadable(x).widened(), AveragePool.read(context.node)
    spans = partial(_spans, pool, rank)

    def element(i: Indices) -> Scalar:
        total = _reduce_window("add", spans(i), lambda p: x[(*i[:-rank], *p)])
        counts = (
            span.stop_before(span.size + pad)
            if pool.counts_padding
            else span.stop_before(span.size) - span.first_inside
            for span, pad in zip(spans(i), per_dimension(pool.padding, rank), strict=True)
        )
        count = index(pool.divisor or prod(counts))
        return where(count.equals(0), 0, total / count.to(x.dtype))

    return Field.of(context.shape, element)


def _adaptive_average_pool(rank: int, context: Context, x: Field, sizes: list[Dim]) -> Field:
    x = context.rereadable(x).widened()

    def element(i: Indices) -> Scalar:
        spans = []
        for p, old, new in zip(i[-rank:], x.shape[-rank:], context.shape[-rank:], strict=True):
            start = p * old // new
            spans.append(_Span(start, ceil_divide((p + 1) * old, new) - start, 1, old))
        total = _reduce_window("add", spans, lambda p: x[(*i[:-rank], *p)])
        return total / index(prod(span.count for span in spans)).to(x.dtype)

    return Field.of(context.shape, element)


for _rank, _max, _average in zip((2, 3), MaxPool.ops, AveragePool.ops, strict=True):
    index_function(_max)(partial(_max_pool, _rank))
    index_function(_average)(partial(_average_pool, _rank))
    index_function(f"_adaptive_avg_pool{_rank}d")(partial(_adaptive_average_pool, _rank))
