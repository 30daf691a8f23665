"""Attention as one step, so that the matrix of scores never exists."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from rushlight.compiler.ir.symbolic import Dim, is_at_most, prod, symbols_of
from rushlight.compiler.loops.chains import heads_fit
from rushlight.compiler.loops.context import Context, Order
from rushlight.compiler.loops.fields import Field
from rushlight.compiler.loops.indices import (
    Indices,
    position_of,
    positions_of,
    unflatten_index,
    variable,
)
from rushlight.compiler.loops.lowering import Epilogue, accumulator, store_of
from rushlight.compiler.loops.ops.matmul import (
    attention_scale,
    masked_score,
    share_heads,
    transposed,
)
from rushlight.compiler.loops.ops.registry import Operand
from rushlight.compiler.loops.scalars import (
    Load,
    Op,
    Scalar,
    conjuncts,
    const,
    index,
    margin_of,
    where,
)
from rushlight.compiler.loops.templates.operands import computes_in_float32, dense_along, place_of
from rushlight.compiler.loops.templates.steps import Attention
from rushlight.format.dtypes import FLOAT16, FLOAT32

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
    *,
    reads_narrow: bool = False,
) -> Field | None:
    """`reads_narrow` says that the backend takes keys and values in float16 or int8."""
    fits = heads_fit(key.shape[-1], value.shape[-1])
    if not (fits and computes_in_float32(context, query, key, value)):
        return None
    query = context.simple(query).to(FLOAT32)
    key, value = _in_rows(context, key, value, reads_narrow)
    key, value = (share_heads(x, query, enable_gqa) for x in (key, value))
    factor = attention_scale(query, scale, FLOAT32)
    plain, target = _unmasked(context, epilogue, query, key, value, context.order)
    plain = replace(plain, scaled_query=plain.scaled_query * factor, is_causal=is_causal)
    place = _place_of_score(context, plain)
    if mask and not is_causal:
        terms = conjuncts(mask.broadcast_at(place))
        leads = [lead for term in terms if (lead := _lead_of(term, plain)) is not None]
        if leads:
            plain = replace(plain, is_causal=True, lead=leads[0])
            mask = mask if len(terms) > 1 else None
    mask = mask and context.rereadable(mask)

    def describe(arrange: Arrange) -> Attention:
        score = masked_score(plain.score, place, mask and arrange(mask), is_causal=False)
        return replace(plain, score=score)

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
    *,
    reads_narrow: bool = False,
) -> Field:
    """A plain softmax gives NaN where every key is masked, unlike PyTorch's own attention."""
    key, value = _in_rows(context, transposed(transposed_key), value, reads_narrow)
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
    key_element, key_scale = _stored(key.broadcast_at((*outer, k, d)))
    value_element, value_scale = _stored(value.broadcast_at((*outer, k, e)))
    step = Attention(
        *variables,
        scaled_query=query.broadcast_at((*outer, q, d)),
        key_element=place_of(key_element),
        value_element=place_of(value_element),
        key_scale=key_scale,
        value_scale=value_scale,
        score=accumulator([queries, keys])[q, k],
        is_causal=False,
        unattended=const(0, FLOAT32),
        store=store_of(target, result, (*outer, q, e)),
    )
    return step, target


def _place_of_score(context: Context, step: Attention) -> Indices:
    batch, query, key = positions_of([step.batch, step.query, step.key])
    return (*unflatten_index(batch, context.shape[:-2]), query, key)


def _lead_of(term: Scalar, step: Attention) -> Dim | None:
    """If it says that a key lies at most so far past the query."""
    if (margin := margin_of(term)) is None:
        return None
    lead = margin + position_of(step.key) - position_of(step.query)
    is_fixed = symbols_of(lead).isdisjoint((step.batch, step.query, step.key))
    return lead if is_fixed and is_at_most(0, lead) else None


def _in_rows(context: Context, key: Field, value: Field, reads_narrow: bool) -> list[Field]:
    if reads_narrow and _narrow_type(key) is _narrow_type(value) is not None:
        return [key, value]
    dense = (dense_along(context, x, -1) for x in (key, value))
    return [x if x.stride(-2) is not None else context.dense(x) for x in dense]


def _narrow_type(x: Field) -> type | None:
    """Of rows in memory that are only widened, as those of a cache are."""
    element, scale = _stored(x.body)
    rows, width = Field(x.variables, element), x.shape[-1]
    if not rows.is_dense_along(-1) or rows.stride(-2) is None:
        return None
    if scale is None:
        return np.float16 if element.dtype == FLOAT16 else None
    lie_alike = place_of(element).offset == scale.offset * width + position_of(x.variables[-1])
    are_adjacent = x.shape[-2] == 1 or rows.stride(-2) == width
    return np.int8 if element.dtype == np.int8 and lie_alike and are_adjacent else None


def _stored(value: Scalar) -> tuple[Scalar, Load | None]:
    """What is widened to give it, and any scale."""
    match value:
        case Op("cast", dtype, (Load() as element,)) if dtype == FLOAT32:
            return element, None
        case Op("mul", dtype, (Op("cast", _, (element,)), Load() as scale)) if dtype == FLOAT32:
            return element, scale
        case Op("mul", _, (Load() as scale, Op("cast") as widened)):
            return _stored(widened * scale)
    return value, None
