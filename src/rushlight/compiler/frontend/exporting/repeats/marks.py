"""The operators that carry what is known of layers through torch's export and decomposition."""

import torch
from torch import Tensor


class RepeatError(Exception):
    """A layer cannot be shown to repeat another, so the model must be traced again."""


_LIBRARY = torch.library.Library("rushlight_tracing", "DEF")
_LIBRARY.define("read(Tensor outer, int first) -> ()")
_LIBRARY.define("end(Tensor[] results, Tensor[] outers, int first) -> ()")
_LIBRARY.define("repeat(Tensor[] like, Tensor[] outers, int first) -> Tensor[]")

READ = torch.ops.rushlight_tracing.read.default
"""Comes before a first layer's first use of an *outer* tensor: one that it did not make."""
END = torch.ops.rushlight_tracing.end.default
"""Follows that layer. Its results are what it returns, and then the outer tensors that it wrote."""
REPEAT = torch.ops.rushlight_tracing.repeat.default
"""Stands for that layer on other outer tensors."""


def _results(like: list[Tensor], outers: list[Tensor], first: int) -> list[Tensor]:
    return [x.new_empty_strided(x.shape, x.stride()) for x in like]


# `register_fake` would note its caller, for which it first looks up the file of every module.
_LIBRARY.impl(REPEAT, _results, "Meta")
for _mark in (READ, END):
    torch.fx.node.has_side_effect(_mark)
    _LIBRARY.impl(_mark, lambda *_: None, "Meta")
