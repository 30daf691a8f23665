"""`len` of a tensor whose length is data. Python's own insists on a plain int."""

import sys
from collections.abc import Iterator, Sized
from contextlib import contextmanager

import torch
from torch import nn
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from rushlight.compiler.frontend.stand_ins.replacing import Replacements

_HELPERS = ("torchvision.ops.poolers",)


def replacements(module: nn.Module) -> Replacements:
    """Only in the files that define the model: replacing the built-in would slow all of tracing."""
    names = {kind.__module__ for part in module.modules() for kind in type(part).__mro__}
    for name in sorted({*names, *_HELPERS} & sys.modules.keys()):
        if name.partition(".")[0] not in sys.stdlib_module_names | {"torch"}:
            yield _hiding_len(vars(sys.modules[name]))


@contextmanager
def _hiding_len(namespace: dict[str, object]) -> Iterator[None]:
    namespace.setdefault("len", _length)
    try:
        yield
    finally:
        if namespace.get("len") is _length:
            del namespace["len"]


def _length(sized: Sized) -> int:
    if torch.compiler.is_dynamo_compiling() or not isinstance(sized, torch.Tensor):
        return len(sized)
    return sized.shape[0] if sized.dim() and free_unbacked_symbols(sized.shape[0]) else len(sized)
