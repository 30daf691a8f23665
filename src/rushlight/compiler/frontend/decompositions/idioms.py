"""Short steps that several families of decompositions share."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import SymInt, Tensor

aten = torch.ops.aten

_ADDRESSABLE_BITS = 40


def require(condition: Tensor, message: str) -> None:
    """Checked in each call of the compiled model."""
    aten._assert_async.msg(condition, message)


def size_from(count: Tensor, least: int = 0) -> int:
    """A size that depends on data. While tracing it is symbolic, as any size may be."""
    size = cast(int, count.item())
    torch._check(size >= least)
    return size


def tensor_of(number: Tensor | float, dtype: torch.dtype) -> Tensor:
    return number.to(dtype) if isinstance(number, Tensor) else torch.full((), number, dtype=dtype)


def indexed(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    """x[indices], where None takes a whole axis. Python's form may ask about sizes."""
    return cast(Tensor, aten.index(x, indices))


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


def most_bits(size: int | SymInt) -> int:
    """How many binary digits a size may have, which bounds the steps that halve or double it."""
    if isinstance(size, int):
        return size.bit_length()
    upper = size.node.shape_env.bound_sympy(size.node.expr).upper
    return int(min(upper, 2**_ADDRESSABLE_BITS - 1)).bit_length()


def segment_numbers(starts: Tensor, total: int) -> Tensor:
    """For each of `total` places, how many of `starts` are at or before it."""
    starts = starts.long()
    marks = torch.zeros(total + 1, dtype=torch.int64)
    return marks.scatter_add(0, starts, torch.ones_like(starts)).cumsum(0).narrow(0, 0, total)


def along(parameters: Tensor, x: Tensor, axis: int) -> Tensor:
    """One for each channel, shaped to broadcast against x."""
    return parameters.reshape(-1, *[1] * (x.dim() - 1 - axis % x.dim()))
