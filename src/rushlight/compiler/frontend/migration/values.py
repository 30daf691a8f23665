"""What the interpreter holds, besides torch's tensors and numbers, while a file is migrated."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from rushlight.compiler.frontend.exported.fakes import Symbolic
from rushlight.compiler.frontend.exported.tensors import DTYPES
from rushlight.format.dtypes import Array
from rushlight.mobile.objects import ScriptObject
from rushlight.mobile.ops import prepacked, quantized

TORCH_DTYPES = {dtype: name for name, dtype in DTYPES.items() if name != torch.bfloat16}


class Refusal(Exception):
    """The bytecode does something that a compiled graph cannot. The message is a clause."""


@dataclass(eq=False)
class Known:
    """A tensor with no dimensions whose value needs no data. Traces work out sizes in these.

    Its value is an array, or a SymInt, until an operator needs a real tensor.
    """

    value: Array | Symbolic | torch.Tensor

    def as_tensor(self) -> torch.Tensor:
        if isinstance(self.value, np.ndarray):
            dtype = TORCH_DTYPES[self.value.dtype]
            return torch.scalar_tensor(self.value.item(), dtype=dtype)
        return boxed(self.value)


class UnknownText:
    """Made from values that only a call will have. It can serve as a message, and nothing else."""

    def __eq__(self, _: object) -> bool:
        raise Refusal("compares text that is made from its data")


def boxed(value: Any) -> torch.Tensor:
    """A tensor, or a number as one. Torch's annotations leave out the symbolic numbers it takes."""
    if isinstance(value, torch.Tensor):
        return value
    if isinstance(value, bool | torch.SymBool):
        dtype = torch.bool
    else:
        dtype = torch.int64 if isinstance(value, int | torch.SymInt) else torch.float64
    return torch.scalar_tensor(value, dtype=dtype)


def with_tensors(value: object) -> Any:
    return pytree.tree_map_only(Known, Known.as_tensor, value, lambda x: isinstance(x, Known))


def _register(kind: type) -> None:
    def unflatten(values: Iterable[object], names: list[str]) -> object:
        made: object = object.__new__(kind)
        vars(made).update(zip(names, values, strict=True))
        return made

    pytree.register_pytree_node(kind, lambda x: ([*vars(x).values()], [*vars(x)]), unflatten)


for _kind in (
    Known,
    ScriptObject,
    prepacked.PrepackedConvolution,
    prepacked.PrepackedLinear,
    quantized.QuantizedCell,
    quantized.QuantizedEmbedding,
    quantized.QuantizedLinear,
    quantized.QuantizedTensor,
):
    _register(_kind)
