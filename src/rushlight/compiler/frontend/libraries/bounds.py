"""Makes an error of what torchvision's kernels would read out of bounds.

Compiling runs a model on sizes and values that its user never gave, and those must not end the
process.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from threading import Lock
from weakref import WeakValueDictionary

import torch
from torch import Tensor
from torch._ops import OpOverload

_UNCHECKED = ("roi_align", "roi_pool", "ps_roi_align", "ps_roi_pool")

# A check lasts as long as its library. An operator can have only one, so compiles share it.
_libraries: WeakValueDictionary[str, torch.library.Library] = WeakValueDictionary()
_lock = Lock()


@contextmanager
def checking_regions() -> Iterator[None]:
    """For the operators that are defined by now."""
    with _lock:
        held = [_library(name) for name in _UNCHECKED if hasattr(torch.ops.torchvision, name)]
    try:
        yield
    finally:
        with _lock:
            held.clear()


def _library(operator: str) -> torch.library.Library:
    if operator not in _libraries:
        _libraries[operator] = library = torch.library.Library("torchvision", "IMPL")
        library.impl(operator, partial(_checked, operator), "BackendSelect", with_keyset=True)
    return _libraries[operator]


def _checked(
    operator: str, keys: torch.DispatchKeySet, x: Tensor, rois: Tensor, *options: object
) -> object:
    is_real = type(x) is type(rois) is Tensor and rois.is_cpu
    if is_real and rois.dim() == 2 and rois.numel():
        is_inside = (rois[:, 0] > -1) & (rois[:, 0] < len(x))
        if 0 in x.shape[2:] or not (is_inside.all() and rois.isfinite().all()):
            raise IndexError(f"{operator} was given a region that is in none of its images")
    original: OpOverload = getattr(torch.ops.torchvision, operator).default
    return original.redispatch(keys.remove(torch.DispatchKey.BackendSelect), x, rois, *options)
