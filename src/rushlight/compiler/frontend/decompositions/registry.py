"""The table of Rushlight's own decompositions, and what several families of them share.

A decomposition runs on fake tensors beneath functionalisation, so it mutates nothing, and it
branches on a size only where it must, since a branch freezes that size. It may return
NotImplemented, which leaves the operator in the graph to be refused.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch
from torch import Tensor

Decomposition = Callable[..., Any]
Function = TypeVar("Function", bound=Decomposition)

OWN_DECOMPOSITIONS: dict[Any, Decomposition] = {}

_ADDRESSABLE_BITS = 40


def overloads(*names: str) -> Iterator[Any]:
    """Those of the operators, named like "max.dim" or "prims::sum", that this PyTorch has."""
    for name in names:
        namespace, _, rest = name.rpartition("::")
        base, _, overload = rest.partition(".")
        packet = getattr(getattr(torch.ops, namespace or "aten"), base, None)
        if hasattr(packet, overload or "default"):
            yield getattr(packet, overload or "default")


def decomposes(*names: str) -> Callable[[Function], Function]:
    def register(decomposition: Function) -> Function:
        OWN_DECOMPOSITIONS.update(dict.fromkeys(overloads(*names), decomposition))
        return decomposition

    return register


def dense(x: Tensor, like: Tensor | None = None) -> Tensor:
    """Row-major, or channels-last if `like` is, as eager's result would be: a view may follow."""
    if like is None:
        return x.clone(memory_format=torch.contiguous_format)
    return x.clone(memory_format=torch._prims_common.suggest_memory_format(like))


def widened(x: Tensor) -> Tensor:
    """Half precision computes in float32."""
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


def positions(x: Tensor, dim: int) -> Tensor:
    """0, 1, 2... along one dimension, shaped to broadcast against x."""
    shape = [1] * x.dim()
    shape[dim] = x.shape[dim]
    return torch.arange(x.shape[dim]).view(shape)


def most_bits(size: Any) -> int:
    """How many binary digits a size may have, which bounds the steps that halve or double it."""
    if isinstance(size, int):
        return size.bit_length()
    upper = size.node.shape_env.bound_sympy(size.node.expr).upper
    return int(min(upper, 2**_ADDRESSABLE_BITS - 1)).bit_length()


def segment_numbers(starts: Tensor, total: Any) -> Tensor:
    """For each of `total` places, how many of `starts` are at or before it."""
    starts = starts.long()
    marks = torch.zeros(total + 1, dtype=torch.int64).scatter_add(
        0, starts, torch.ones_like(starts)
    )
    return marks.cumsum(0).narrow(0, 0, total)
