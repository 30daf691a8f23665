"""The table of Rushlight's own decompositions.

A decomposition runs on fake tensors beneath functionalisation, so it mutates nothing, and it
branches on a size only where it must, since a branch freezes that size. It may return
NotImplemented, which leaves the operator in the graph to be refused.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias, TypeVar

import torch
from torch._ops import OperatorBase, OpOverload

Decomposition: TypeAlias = Callable[..., object]
Decompositions: TypeAlias = dict[OperatorBase, Decomposition]
Function = TypeVar("Function", bound=Decomposition)

OWN_DECOMPOSITIONS: Decompositions = {}


def overloads(*names: str) -> Iterator[OpOverload]:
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
