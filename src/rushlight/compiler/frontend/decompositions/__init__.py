"""Reduces PyTorch's two thousand operators to the small set that the backends implement."""

from functools import cache

import torch
from torch._decomp import decomposition_table as pytorch_decompositions

from rushlight.compiler.frontend.decompositions import (  # noqa: F401 (importing registers them)
    algebra,
    fake_quantization,
    indexing,
    layers,
    ordering,
    random,
    resampling,
    sound,
    special,
    windows,
    zooming,
)
from rushlight.compiler.frontend.decompositions.registry import (
    OWN_DECOMPOSITIONS,
    Decompositions,
    overloads,
)

_KEPT_WHOLE = (
    "batch_norm",
    "dropout",
    "group_norm",
    "layer_norm",
    "linear",
    "matmul",
    "rms_norm",
    "scaled_dot_product_attention",
    "select_scatter",
)

# PyTorch has decompositions for these, but does not apply them by default.
_FROM_PYTORCH = (
    "_addmm_activation",
    "_batch_norm_no_update",
    "_batch_norm_with_update_functional",
    "_native_batch_norm_legit.no_stats",
    "_native_batch_norm_legit_functional",
    "addmv",
    "dist",
    "linalg_vector_norm",
    "native_layer_norm",
    "tril_indices",
    "triu_indices",
    "upsample_bicubic2d",
    "upsample_trilinear3d",
)


def decomposition_table() -> Decompositions:
    """A fresh table for `ExportedProgram.run_decompositions`, which consumes it."""
    return dict(_build_table())


@cache
def _build_table() -> Decompositions:
    table = dict(torch.export.default_decompositions().materialize())
    for overload in overloads(*_KEPT_WHOLE):
        table.pop(overload, None)
    for overload in overloads(*_FROM_PYTORCH):
        if overload in pytorch_decompositions:
            table[overload] = pytorch_decompositions[overload]
    return table | OWN_DECOMPOSITIONS
