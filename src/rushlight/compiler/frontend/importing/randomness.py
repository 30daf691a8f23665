"""Dropout that stays random in eval mode, spelled as arithmetic on aten::rand."""

from collections.abc import Callable
from typing import Any

import torch

from rushlight.compiler.frontend.exported.fx import all_nodes, bind_schema
from rushlight.compiler.frontend.importing.scope import Scope
from rushlight.compiler.ir.graph import Value
from rushlight.format.dtypes import BOOL, FLOAT64

_ATTENTION = torch.ops.aten.scaled_dot_product_attention.default


def drop(scope: Scope, x: Value, probability: float) -> tuple[Value, Value]:
    """The result, and the mask of what was kept. It draws as bernoulli does, like eager's."""
    noise = scope.emit("aten::rand", [list(x.shape), FLOAT64, None, None, None], FLOAT64, x.shape)
    kept = scope.emit("aten::lt.Scalar", [noise, 1 - probability], BOOL, x.shape)
    masked = scope.emit("aten::mul.Tensor", [x, kept], x.dtype, x.shape)
    scale = 1 / (1 - probability) if probability < 1 else 0.0
    return scope.emit("aten::mul.Tensor", [masked, scale], x.dtype, x.shape), kept


def attention_decompositions(
    program: torch.export.ExportedProgram,
) -> dict[Any, Callable[..., Any]]:
    """Opens up the attention that has dropout, if there is any, and no other."""
    has_dropout = any(
        bind_schema(node.target, node.args, node.kwargs)["dropout_p"]
        for node in all_nodes(program)
        if node.target is _ATTENTION
    )
    return {_ATTENTION: _attention_with_dropout} if has_dropout else {}


def _attention_with_dropout(*args: Any, **kwargs: Any) -> Any:
    bound = bind_schema(_ATTENTION, args, kwargs)
    if not bound["dropout_p"]:
        return NotImplemented
    mask = bound["attn_mask"]
    if mask is not None and mask.dtype == torch.bool:
        bound["attn_mask"] = torch.where(mask, 0.0, -torch.inf).to(bound["query"].dtype)
    return torch.ops.aten._scaled_dot_product_attention_math(**bound)[0]
