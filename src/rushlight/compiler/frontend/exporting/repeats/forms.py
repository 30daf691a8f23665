"""Descriptions of what is traced, which are equal only where tracing would treat two alike."""

from collections.abc import Callable
from dataclasses import dataclass
from types import EllipsisType

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from rushlight.compiler.frontend.attributes.ownership import PLAIN
from rushlight.compiler.frontend.exported.fakes import SYMBOLIC, Symbolic
from rushlight.compiler.ir.literals import literal_key

_LITERALS = (*PLAIN, EllipsisType, torch.dtype, torch.device, torch.layout, torch.memory_format)


class IndescribableError(Exception):
    """Such as a function or a storage, of which two cannot be shown to be alike."""


@dataclass(eq=False)
class _Size:
    """Its expression is read late, since torch simplifies it as it learns more."""

    number: Symbolic

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Size) and bool(self.number.node.expr == other.number.node.expr)


def describe(value: object, name: Callable[[Tensor], object]) -> object:
    """An operator's arguments or its results, with a name in place of each tensor."""
    if isinstance(value, Tensor):
        return Tensor, name(value)
    if isinstance(value, SYMBOLIC):
        return _Size(value)
    if isinstance(value, _LITERALS):
        return literal_key(value)
    if isinstance(value, tuple | list):
        return type(value), [describe(item, name) for item in value]
    if isinstance(value, slice):
        return slice, describe((value.start, value.stop, value.step), name)
    if isinstance(value, dict):
        return dict, describe(list(value.items()), name)
    raise IndescribableError


def form_of(tensor: Tensor) -> object:
    """All but its values. A stride along an axis of one element means nothing."""
    with torch._C.DisableTorchFunction():
        sizes = [describe(size, id) for size in tensor.shape]
        strides = [x for x, size in zip(tensor.stride(), sizes, strict=True) if size != "1"]
        return sizes, describe((tensor.dtype, tensor.device, strides, tensor.storage_offset()), id)


def torch_settings() -> object:
    """What bears on a call besides its arguments. Changing one is not itself a call."""
    autocast = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu")
    return autocast, torch.get_default_dtype()


def outline_of(arguments: object) -> object:
    """Of a layer's arguments, what is likely to change its course."""
    leaves = pytree.tree_leaves(arguments)
    identities = [*map(id, leaves)]

    def outline(leaf: object) -> object:
        if isinstance(leaf, Tensor):
            return identities.index(id(leaf)), form_of(leaf)
        return leaf if isinstance(leaf, bool) else type(leaf)

    return [*map(outline, leaves)]
