"""Attention as one step, so that the matrix of scores never exists."""

from collections.abc import Callable
from typing import Any, TypeAlias

from rushlight.compiler.ir.symbolic import product
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.fields import Field
from rushlight.compiler.loops.indices import positions_of, unflatten_index, variable
from rushlight.compiler.loops.lowering import Epilogue, accumulator, store_of
from rushlight.compiler.loops.ops.matmul import attention_scale, masked_score, share_heads
from rushlight.compiler.loops.templates.operands import computes_in_float32, dense_along, place_of
from rushlight.compiler.loops.templates.steps import Attention
from rushlight.format.dtypes import FLOAT32

Describe: TypeAlias = Callable[[Field | None], Attention]
"""Gives the step, for the mask in whichever layout a backend wants."""
Emit: TypeAlias = Callable[[Context, Describe, Field | None], None]

_WIDEST_HEAD = 512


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
    scale: Any,
    enable_gqa: bool,
) -> Field | None:
    heads_fit = all(
        isinstance(x.shape[-1], int) and x.shape[-1] <= _WIDEST_HEAD for x in (key, value)
    )
    if not (heads_fit and computes_in_float32(context, query, key, value)):
        return None
    *leading, queries, width = context.shape
    query = context.simple(query).to(FLOAT32)
    key, value = (share_heads(_in_rows(context, x), query, enable_gqa) for x in (key, value))
    result = epilogue(accumulator(context.shape))
    target = context.allocate(result.dtype, result.shape, context.order)
    keys, depth = key.shape[-2:]
    batch = variable(product(leading))
    variables = (batch, variable(queries), variable(keys), variable(depth), variable(width))
    b, q, k, d, e = positions_of(variables)
    outer = unflatten_index(b, leading)

    def describe(mask: Field | None) -> Attention:
        score = masked_score(accumulator([queries, keys])[q, k], (*outer, q, k), mask, is_causal)
        return Attention(
            *variables,
            scaled_query=query.broadcast_at((*outer, q, d))
            * attention_scale(query, scale, FLOAT32),
            key_element=place_of(key.broadcast_at((*outer, k, d))),
            value_element=place_of(value.broadcast_at((*outer, k, e))),
            score=score,
            is_causal=is_causal,
            store=store_of(target, result, (*outer, q, e)),
        )

    emit(context, describe, mask and context.rereadable(mask))
    return target


def _in_rows(context: Context, x: Field) -> Field:
    x = dense_along(context, x, -1)
    return x if x.stride(-2) is not None else context.dense(x)
