"""Matrix products and attention as plain reductions, for what no template takes."""

import math

from rushlight.compiler.ir.operators import Addmm, Attention, GroupedLinear, Linear, Matmul
from rushlight.compiler.ir.symbolic import Dim
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.fields import Field, number, reduce_over
from rushlight.compiler.loops.indices import Indices
from rushlight.compiler.loops.ops.normalization import softmax
from rushlight.compiler.loops.ops.pointwise import rsqrt
from rushlight.compiler.loops.ops.reductions import combined, reduce
from rushlight.compiler.loops.ops.registry import Operand, index_function
from rushlight.compiler.loops.scalars import Scalar, branch, index, where
from rushlight.format.dtypes import BOOL, FLOAT64, INT64, DType


def as_matrices(context: Context, a: Field, b: Field) -> tuple[Field, Field, list[Dim]]:
    """The operands of matmul with vectors made matrices, and the shape of their product."""
    batch = context.shape[: len(context.shape) - (a.rank > 1) - (b.rank > 1)]
    a = a if a.rank > 1 else a.reshape([1, *a.shape])
    b = b if b.rank > 1 else b.reshape([*b.shape, 1])
    return a, b, [*batch, a.shape[-2], b.shape[-1]]


def transposed(x: Field) -> Field:
    return x if x.rank < 2 else x.permute([*range(x.rank - 2), x.rank - 1, x.rank - 2])


def product(context: Context, a: Field, b: Field, shape: list[Dim]) -> Field:
    a, b = context.rereadable(a).widened(), context.rereadable(b).widened()

    def element(i: Indices) -> Scalar:
        *batch, row, column = i
        return reduce_over(
            "add",
            [a.shape[-1]],
            lambda k: a.broadcast_at((*batch, row, *k)) * b.broadcast_at((*batch, *k, column)),
        )

    return Field.of(shape, element)


def with_bias(context: Context, x: Field, bias: Field | None) -> Field:
    if bias is None:
        return x
    return combined(lambda value, b: value + b.to(value.dtype), x, context.rereadable(bias))


def scaled_sum(context: Context, x: Field, bias: Field, beta: Operand, alpha: Operand) -> Field:
    """beta * bias + alpha * x, in which a beta of zero ignores even NaN."""
    scaled = x.map(lambda value: value * number(alpha, x.dtype))
    if beta == 0:
        return scaled
    return with_bias(context, scaled, bias.to(x.dtype).map(lambda b: b * number(beta, x.dtype)))


@index_function(*Matmul.ops)
def matmul(context: Context, a: Field, b: Field) -> Field:
    return product(context, *as_matrices(context, a, b)).reshape(context.shape)


@index_function(Linear.op)
def linear(context: Context, x: Field, weight: Field, bias: Field | None) -> Field:
    return with_bias(context, matmul(context, x, transposed(weight)), bias)


@index_function(Addmm.op)
def addmm(
    context: Context, bias: Field, a: Field, b: Field, beta: Operand, alpha: Operand
) -> Field:
    return scaled_sum(context, matmul(context, a, b), bias, beta, alpha)


def runs_of_rows(context: Context, ends: Field, rows: Dim) -> tuple[Field, Field]:
    """Where each group's rows start and end. The call fails unless they follow one another."""
    ends = context.stored(ends).to(INT64)
    starts = Field.of(ends.shape, lambda i: branch(index(i[0]) > 0, ends[[i[0] - 1]], 0))
    in_order = combined(lambda start, end: (start <= end) & (end <= index(rows)), starts, ends)
    context.require(in_order, "the offset {0} is out of order, or past the {1} rows", ends, rows)
    return starts, ends


@index_function(GroupedLinear.op)
def grouped_linear(context: Context, x: Field, weight: Field, ends: Field) -> Field:
    starts, ends = runs_of_rows(context, ends, x.shape[0])
    x, weight = context.rereadable(x).widened(), context.rereadable(weight).widened()

    def element(i: Indices) -> Scalar:
        def share(group: Indices) -> Scalar:
            output = group[0] * context.shape[1] + i[1]
            total = reduce_over("add", x.shape[1:], lambda k: x[i[0], k[0]] * weight[output, k[0]])
            return branch((starts[group] <= index(i[0])) & (index(i[0]) < ends[group]), total, 0)

        return reduce_over("add", ends.shape, share)

    return Field.of(context.shape, element)


def share_heads(x: Field, query: Field, enable_gqa: bool) -> Field:
    """Keys or values with a head for each of the query's."""
    if not enable_gqa:
        return x
    heads = query.shape[-3]
    readers = heads // x.shape[-3]
    shape = [*x.shape[:-3], heads, *x.shape[-2:]]
    return Field.of(shape, lambda i: x[(*i[:-3], i[-3] // readers, *i[-2:])])


def attention_scale(query: Field, scale: Operand | None, dtype: DType) -> Scalar:
    depth = query.shape[-1]
    if scale is None and isinstance(depth, int):
        scale = 1 / math.sqrt(max(depth, 1))
    return rsqrt(index(depth).to(FLOAT64)).to(dtype) if scale is None else number(scale, dtype)


def masked_score(score: Scalar, i: Indices, mask: Field | None, is_causal: bool) -> Scalar:
    if mask is not None:
        entry = mask.broadcast_at(i)
        is_flag = mask.dtype == BOOL
        score = where(entry, score, -math.inf) if is_flag else score + entry.to(score.dtype)
    return where(index(i[-1]) <= index(i[-2]), score, -math.inf) if is_causal else score


@index_function(Attention.op)
def attention(
    context: Context,
    query: Field,
    key: Field,
    value: Field,
    mask: Field | None,
    dropout: float,
    is_causal: bool,
    scale: Operand | None,
    enable_gqa: bool,
) -> Field:
    key, value = (share_heads(x, query, enable_gqa) for x in (key, value))
    raw = product(context, query, transposed(key), [*context.shape[:-1], key.shape[-2]])
    factor, mask = attention_scale(query, scale, raw.dtype), mask and context.rereadable(mask)
    scores = context.stored(
        Field.of(raw.shape, lambda i: masked_score(raw[i] * factor, i, mask, is_causal))
    )
    greatest = reduce("max", scores, [scores.rank - 1])
    weights = combined(
        lambda weight, top: where(top.equals(-math.inf), 0, weight),
        softmax(context, scores, -1),
        greatest,
    )
    return product(context, weights, value, list(context.shape))
