"""Says how eager PyTorch made a tensor, so that two answers are the same whatever the values.

Comparing numbers would not do: zeros hide a sum over earlier calls, and a threshold hides anything.
"""

import zlib
from collections.abc import Hashable
from typing import TypeGuard
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch.utils import _pytree as pytree

from rushlight.compiler.frontend.attributes.ownership import PLAIN
from rushlight.compiler.frontend.exported.deferred_tensor import DeferredTensor
from rushlight.compiler.frontend.exported.fx import draws_numbers
from rushlight.compiler.frontend.exported.operations import Intercepting, Operation
from rushlight.compiler.ir.literals import literal_key


class Lineage(Intercepting):
    def __init__(self) -> None:
        super().__init__()
        self._origins: WeakKeyDictionary[torch.UntypedStorage, int] = WeakKeyDictionary()
        """By storage, for those whose values come from an input or a random draw."""
        self._call = 0

    def begin_call(self, inputs: list[object]) -> None:
        self._call += 1
        for position, tensor in enumerate(filter(_is_dense, inputs)):
            self._origins[tensor.untyped_storage()] = hash((self._call, position))

    def is_from_data(self, value: object) -> bool:
        return _is_dense(value) and value.untyped_storage() in self._origins

    def describe(self, value: object) -> Hashable:
        """A tensor that comes from data by its history, and any other by its values."""
        if isinstance(value, DeferredTensor):
            return value.place
        if not _is_dense(value):
            is_plain = isinstance(value, (*PLAIN, torch.dtype, np.generic))
            return literal_key(value) if is_plain else type(value).__name__
        if self.is_from_data(value):
            origin = self._origins[value.untyped_storage()]
            return origin, value.dtype, value.shape, value.stride(), value.storage_offset()
        flat = value.detach().resolve_conj().resolve_neg().reshape(-1)
        dense = flat.clone(memory_format=torch.contiguous_format) if flat.stride() != (1,) else flat
        return value.dtype, value.shape, zlib.crc32(dense.view(torch.uint8).numpy().data)

    def intercept(self, operation: Operation) -> object:
        op, name = operation.op, operation.op.__name__.partition(".")[0]
        if name.removeprefix("new_").startswith("empty"):
            # What the memory last held would tell two calls apart.
            return operation.run().zero_()
        operands, is_random = operation.operands, draws_numbers(op)
        reads_only_sizes = name.endswith("_like") or name.startswith("new_")
        reads_data = not reads_only_sizes and any(map(self.is_from_data, operands))
        if getattr(op, "is_view", False) or not (is_random or reads_data):
            return operation.run()
        if op is torch.ops.aten.copy_.default and _is_whole(operation.args[0]):
            operands = operands[1:]
        origin = (str(op), is_random and self._call, *map(self.describe, operands))
        result = operation.run()
        for position, made in enumerate(filter(_is_dense, pytree.tree_leaves(result))):
            self._origins[made.untyped_storage()] = hash((origin, position))
        return result


def _is_dense(value: object) -> TypeGuard[torch.Tensor]:
    if not isinstance(value, torch.Tensor) or type(value) not in (torch.Tensor, torch.nn.Parameter):
        return False
    return value.layout == torch.strided and not (value.is_nested or value.is_quantized)


def _is_whole(tensor: torch.Tensor) -> bool:
    return _is_dense(tensor) and tensor.nbytes == tensor.untyped_storage().nbytes()
