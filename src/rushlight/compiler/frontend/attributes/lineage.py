"""Says how eager PyTorch made a tensor, so that two answers are the same whatever the values.

Comparing numbers would not do: zeros hide a sum over earlier calls, and a threshold hides anything.
"""

import zlib
from collections.abc import Hashable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from rushlight.compiler.frontend.attributes.ownership import PLAIN
from rushlight.compiler.frontend.exported.fx import draws_numbers


class Lineage(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self._origins: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
        """By storage, for those whose values come from an input or a random draw."""
        self._call = 0

    def begin_call(self, inputs: list[Any]) -> None:
        self._call += 1
        for position, tensor in enumerate(filter(_is_dense, inputs)):
            self._origins[tensor.untyped_storage()] = hash((self._call, position))

    def is_from_data(self, value: Any) -> bool:
        return _is_dense(value) and value.untyped_storage() in self._origins

    def describe(self, value: Any) -> Hashable:
        """A tensor that comes from data by its history, and any other by its values."""
        if not _is_dense(value):
            is_plain = isinstance(value, (*PLAIN, torch.dtype, np.generic))
            return repr(value) if is_plain else type(value).__name__
        if self.is_from_data(value):
            origin = self._origins[value.untyped_storage()]
            return origin, value.dtype, value.shape, value.stride(), value.storage_offset()
        flat = value.detach().resolve_conj().resolve_neg().reshape(-1)
        dense = flat.clone(memory_format=torch.contiguous_format) if flat.stride() != (1,) else flat
        return value.dtype, value.shape, zlib.crc32(dense.view(torch.uint8).numpy())

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.__name__.removeprefix("new_").startswith("empty"):
            # What the memory last held would tell two calls apart.
            return func(*args, **(kwargs or {})).zero_()
        operands = pytree.tree_leaves((args, kwargs))
        is_random = draws_numbers(func)
        if getattr(func, "is_view", False) or not (is_random or self._reads_data(func, operands)):
            return func(*args, **(kwargs or {}))
        if func is torch.ops.aten.copy_.default and _is_whole(args[0]):
            operands = operands[1:]
        origin = (str(func), is_random and self._call, *map(self.describe, operands))
        result = func(*args, **(kwargs or {}))
        for position, made in enumerate(filter(_is_dense, pytree.tree_leaves(result))):
            self._origins[made.untyped_storage()] = hash((origin, position))
        return result

    def _reads_data(self, func: Any, operands: list[Any]) -> bool:
        name = func.__name__.partition(".")[0]
        reads_only_sizes = name.endswith("_like") or name.startswith("new_")
        return not reads_only_sizes and any(map(self.is_from_data, operands))


def _is_dense(value: Any) -> bool:
    if type(value) not in (torch.Tensor, torch.nn.Parameter):
        return False
    return value.layout == torch.strided and not (value.is_nested or value.is_quantized)


def _is_whole(tensor: torch.Tensor) -> bool:
    return _is_dense(tensor) and tensor.nbytes == tensor.untyped_storage().nbytes()
