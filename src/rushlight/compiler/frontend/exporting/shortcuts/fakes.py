"""Quicker ways to an operator's fake result."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._ops import OpOverload
from torch._prims_common import is_contiguous_or_false
from torch._subclasses import FakeTensor, FakeTensorMode

from rushlight.compiler.frontend.stand_ins.replacing import Replacements, replaced_if_present

_BATCH_NORM = torch.ops.aten._native_batch_norm_legit_no_training.default
_PROVEN_KEYS: set[str] = set()
"""The dispatch keys of results that torch's cache has been seen to make again."""


def replacements() -> Replacements:
    yield replaced_if_present(FakeTensorMode, "_get_output_info_for_cache_entry", _entry_for)
    yield replaced_if_present(FakeTensorMode, "_dispatch_impl", _result_of)


def _entry_for(original: Callable[..., object], mode: FakeTensorMode, *arguments: Any) -> object:
    """Torch makes each result twice, to see that a copy has its keys and needs no size's value."""
    result, sizes = arguments[-1], mode.shape_env
    depends_on_data = sizes and any(map(sizes.is_unbacked_symint, sizes.var_to_range))
    if depends_on_data or not isinstance(result, FakeTensor):
        return original(mode, *arguments)
    if (keys := str(torch._C._dispatch_keys(result))) not in _PROVEN_KEYS:
        entry = original(mode, *arguments)
        if getattr(entry, "metadata", None):
            _PROVEN_KEYS.add(keys)
        return entry
    vars(mode)["_output_from_cache_entry"] = lambda *_: result
    try:
        return original(mode, *arguments)
    finally:
        del vars(mode)["_output_from_cache_entry"]


def _result_of(
    original: Callable[..., object],
    mode: FakeTensorMode,
    operator: OpOverload,
    types: object,
    args: Sequence[Any],
    kwargs: Mapping[str, object],
) -> object:
    """Torch finds the shape of batch norm's result by going through all of its arithmetic."""
    if operator is _BATCH_NORM and _is_ordinary(x := args[0], args[1:5]):
        with mode:
            return x.new_empty(x.shape), x.new_empty(0), x.new_empty(0)
    return original(mode, operator, types, args, kwargs)


def _is_ordinary(x: torch.Tensor, weights: Sequence[torch.Tensor | None]) -> bool:
    tensors, channels = [each for each in weights if each is not None], x.shape[1:2]
    if not all(
        isinstance(y, FakeTensor) and y.dtype == torch.float32 and y.is_cpu for y in (x, *tensors)
    ):
        return False
    is_fixed = all(type(size) is int for y in tensors for size in (*y.shape, *channels))
    return is_fixed and all(y.shape == channels for y in tensors) and is_contiguous_or_false(x)
