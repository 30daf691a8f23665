"""Reduces PyTorch's two thousand operators to the small set that the backends implement."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch._decomp import decomposition_table as pytorch_decompositions

aten = torch.ops.aten

_KEPT_WHOLE = """
    linear matmul scaled_dot_product_attention layer_norm rms_norm group_norm batch_norm dropout
    select_scatter
"""

_FROM_PYTORCH = """
    _native_batch_norm_legit_no_training native_layer_norm native_group_norm addmv
    linalg_vector_norm var_mean.correction upsample_bilinear2d.vec upsample_nearest2d.vec
    upsample_bilinear2d upsample_bicubic2d grid_sampler_2d
"""


def decomposition_table() -> dict[Any, Callable[..., Any]]:
    """A fresh table for `ExportedProgram.run_decompositions`, which consumes it."""
    return dict(_build_table())


@cache
def _build_table() -> dict[Any, Callable[..., Any]]:
    table = dict(torch.export.default_decompositions().materialize())
    for overload in _overloads(_KEPT_WHOLE):
        table.pop(overload, None)
    for overload in _overloads(_FROM_PYTORCH):
        table[overload] = pytorch_decompositions[overload]
    return table


def _overloads(names: str) -> list[Any]:
    parts = (name.partition(".") for name in names.split())
    return [getattr(getattr(aten, base), overload or "default") for base, _, overload in parts]
