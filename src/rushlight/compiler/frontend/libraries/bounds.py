"""Makes an error of what torchvision's kernels would read out of bounds.

Compiling runs a model on sizes and values that its user never gave, and those must not end the
process. The check stays in place afterwards, where it changes no defined result.
"""

from functools import cache, partial

import torch
from torch import Tensor
from torch._ops import OpOverload

UNCHECKED = {
    f"torchvision::{name}" for name in ("roi_align", "roi_pool", "ps_roi_align", "ps_roi_pool")
}


@cache
def check_regions_of(name: str) -> torch.library.Library:
    """The check lasts as long as the library that holds it."""
    namespace, operator = name.split("::")
    library = torch.library.Library(namespace, "IMPL")
    library.impl(operator, partial(_checked, operator), "BackendSelect", with_keyset=True)
    return library


def _checked(
    operator: str, keys: torch.DispatchKeySet, x: Tensor, rois: Tensor, *options: object
) -> object:
    if type(rois) is Tensor and rois.is_cpu and rois.dim() == 2 and rois.numel():
        is_inside = (rois[:, 0] > -1) & (rois[:, 0] < len(x))
        if 0 in x.shape[2:] or not (is_inside.all() and rois.isfinite().all()):
            raise IndexError(f"{operator} was given a region that is in none of its images")
    original: OpOverload = getattr(torch.ops.torchvision, operator).default
    return original.redispatch(keys.remove(torch.DispatchKey.BackendSelect), x, rois, *options)
