"""What the interpreter holds, besides torch's tensors and numbers, while a file is migrated."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from rushlight.compiler.frontend.exported.tensors import DTYPES
from rushlight.mobile.objects import ScriptObject
from rushlight.mobile.ops import prepacked, quantized

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
TORCH_DTYPES = {dtype: name for name, dtype in DTYPES.items() if name != torch.bfloat16}


class Refusal(Exception):
    """The bytecode does something that a compiled graph cannot. The message is a clause."""


@dataclass(eq=False)
class Known:
    """A tensor with no dimensions whose value needs no data. Traces work out sizes in these.

    Its value is an array, or a SymInt, until an operator needs a real tensor.
    """

    value: Any

    def as_tensor(self) -> torch.Tensor:
        if isinstance(self.value, np.ndarray):
            dtype = TORCH_DTYPES[self.value.dtype]
            return torch.scalar_tensor(self.value.item(), dtype=dtype)
        return boxed(self.value)


class UnknownText:
    """Made from values that only a call will have. It can serve as a message, and nothing else."""

    def __eq__(self, _: object) -> bool:
        raise Refusal("compares text that is made from its data")


def boxed(number: Any) -> torch.Tensor:
    if isinstance(number, Known):
        return number.as_tensor()
    for kinds, dtype in (
        (bool | torch.SymBool, torch.bool),
        (int | torch.SymInt, torch.int64),
        (float | torch.SymFloat, torch.float64),
    ):
        if isinstance(number, kinds):
            return torch.scalar_tensor(number, dtype=dtype)
    return number


def with_tensors(value: Any) -> Any:
    return pytree.tree_map_only(Known, boxed, value, is_leaf=lambda x: isinstance(x, Known))


def _register(kind: type) -> None:
    def unflatten(values: Any, names: list[str]) -> Any:
        made: Any = object.__new__(kind)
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
