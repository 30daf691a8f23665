"""Attention as one step, so that the matrix of scores never exists."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

from rushlight.compiler.ir.symbolic import prod
from rushlight.compiler.loops.chains import heads_fit
from rushlight.compiler.loops.context import Context, Order
from rushlight.compiler.loops.fields import Field
from rushlight.compiler.loops.indices import Indices, positions_of, unflatten_index, variable
from rushlight.compiler.loops.lowering import Epilogue, accumulator, store_of
from rushlight.compiler.loops.ops.matmul import (
    attention_scale,
    masked_score,
    share_heads,
    transposed,
)
from rushlight.compiler.loops.ops.registry import Operand
from rushlight.compiler.loops.scalars import const, index, where
from rushlight.compiler.loops.templates.operands import computes_in_float32, dense_along, place_of
from rushlight.compiler.loops.templates.steps import Attention
from rushlight.format.dtypes import FLOAT32

Arrange: TypeAlias = Callable[[Field], Field]
"""Gives a mask or a bias in whichever layout a backend wants."""
Describe: TypeAlias = Callable[[Arrange], Attention]
Emit: TypeAlias = Callable[[Context, Describe], None]


def attention(
    emit: Emit,
    context: Context,
    epilogue: Epilogue,
    query: Field,
    key: Field,
    value: Field,
    mask: Field | None,
    dropout: float,
    is_causal: bool,
    scale: Operand | None,
    enable_gqa: bool,
) -> Field | None:
    fits = heads_fit(key.shape[-1], value.shape[-1])
    if not (fits and computes_in_float32(context, query, key, value)):
        return None
    query = context.simple(query).to(FLOAT32)
    key, value = (share_heads(_in_rows(context, x), query, enable_gqa) for x in (key, value))
    factor = attention_scale(query, scale, FLOAT32)
    plain, target = _unmasked(context, epilogue, query, key, value, context.order)
    mask = mask and context.rereadable(mask)

    def describe(arrange: Arrange) -> Attention:
        place = _place_of_score(context, plain)
        score = masked_score(plain.score, place, mask and arrange(mask), is_causal)
        return replace(
            plain, scaled_query=plain.scaled_query * factor, score=score, is_causal=is_causal
        )

    emit(context, describe)
    return target


def spelled_out(
    emit: Emit,
    context: Context,
    epilogue: Epilogue,
    query: Field,
    transposed_key: Field,
    value: Field,
    to_scores: Callable[[Field, Arrange], Field],
) -> Field:
    """A plain softmax gives NaN where every key is masked, unlike PyTorch's own attention."""
    key, value = (_in_rows(context, x) for x in (transposed(transposed_key), value))
    heads_joined = (0, 2, 1, 3) if len(context.shape) == 4 else None
    plain, target = _unmasked(context, epilogue, context.simple(query), key, value, heads_joined)
    unattended = where(index(key.shape[-2]) > 0, const(math.nan, FLOAT32), 0)
    raw = accumulator(context.node.blocks[0].params[0].shape)

    def describe(arrange: Arrange) -> Attention:
        scores = to_scores(raw, lambda x: arrange(context.rereadable(x)))
        score = scores.broadcast_at(_place_of_score(context, plain))
        return replace(plain, score=score, unattended=unattended)

    emit(context, describe)
    return target


def with_queries_adjacent(context: Context, mask: Field) -> Field:
    if mask.rank < 2 or mask.variables[-2] not in mask.body.symbols or mask.is_dense_along(-2):
        return mask
    return context.dense(mask, [*range(mask.rank - 2), mask.rank - 1, mask.rank - 2])


def _unmasked(
    context: Context, epilogue: Epilogue, query: Field, key: Field, value: Field, order: Order
) -> tuple[Attention, Field]:
    """The step, with scores that are the bare products, and the result that it will leave."""
    *leading, queries, width = context.shape
    result = epilogue(accumulator(context.shape))
    target = context.allocate(result.dtype, result.shape, order)
    keys, depth = key.shape[-2:]
    batch = variable(prod(leading))
    variables = (batch, variable(queries), variable(keys), variable(depth), variable(width))
    b, q, k, d, e = positions_of(variables)
    outer = unflatten_index(b, leading)
    step = Attention(
        *variables,
        scaled_query=query.broadcast_at((*outer, q, d)),
        key_element=place_of(key.broadcast_at((*outer, k, d))),
        value_element=place_of(value.broadcast_at((*outer, k, e))),
        score=accumulator([queries, keys])[q, k],
        is_causal=False,
        unattended=const(0, FLOAT32),
        store=store_of(target, result, (*outer, q, e)),
    )
    return step, target


def _place_of_score(context: Context, step: Attention) -> Indices:
    batch, query, key = positions_of([step.batch, step.query, step.key])
    return (*unflatten_index(batch, context.shape[:-2]), query, key)


def _in_rows(context: Context, x: Field) -> Field:
    x = dense_along(context, x, -1)
    return x if x.stride(-2) is not None else context.dense(x)
