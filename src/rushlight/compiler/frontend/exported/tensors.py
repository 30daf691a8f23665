"""Torch's tensors and dtypes as NumPy's. bfloat16 is widened to float32."""

from typing import TypeGuard

import numpy as np
import torch

from rushlight.compiler.frontend.exported.deferred_tensor import DeferredTensor
from rushlight.errors import CompileError
from rushlight.format.dtypes import DTYPE_OF_CODE, FLOAT32, Array, DType

DTYPES: dict[torch.dtype, DType] = {getattr(torch, t.name): t for t in DTYPE_OF_CODE.values()}
DTYPES[torch.bfloat16] = FLOAT32
_MANY_ELEMENTS = 1 << 16


def check_tensor(tensor: torch.Tensor, what: str) -> None:
    """Refuses a tensor that is not a plain dense one in the CPU's memory."""
    if torch.nn.parameter.is_lazy(tensor):
        raise CompileError(f"{what} is not initialised. Run the lazy module once, then compile it.")
    if tensor.is_meta or isinstance(tensor, torch._subclasses.FakeTensor):
        raise CompileError(f"{what} is a meta or fake tensor and has no data. Give it real values.")
    if tensor.device.type != "cpu":
        raise CompileError(f"{what} is on {tensor.device}. Move it with .cpu() before compiling.")
    if tensor.is_nested:
        raise CompileError(f"{what} is a nested tensor. Pad it to an ordinary one.")
    if tensor.layout != torch.strided:
        raise CompileError(f"{what} is sparse ({tensor.layout}). Convert it with .to_dense().")
    if tensor.is_quantized:
        raise CompileError(f"{what} is quantized ({tensor.dtype}). Compile the float model.")
    if tensor.dtype not in DTYPES:
        raise CompileError(
            f"{what} has the unsupported dtype {tensor.dtype}. Convert it, as with .float()."
        )


def is_inexact(x: object) -> TypeGuard[torch.Tensor]:
    return isinstance(x, torch.Tensor) and (x.is_floating_point() or x.is_complex())


def is_blank(tensor: torch.Tensor) -> bool:
    """Whether it is large, plain and float32, and all its bits are zero."""
    is_plain = type(tensor) is torch.Tensor and tensor.dtype == torch.float32 and tensor.is_cpu
    is_large = is_plain and tensor.numel() >= _MANY_ELEMENTS and not tensor.is_neg()
    return is_large and not tensor.detach().numpy().view(np.uint32).max()


def to_array(tensor: torch.Tensor) -> Array:
    """A C-contiguous copy."""
    if isinstance(tensor, DeferredTensor):
        tensor = tensor.whole()
    if tensor.dtype == torch.bfloat16:
        tensor = tensor.float()
    return np.array(tensor.numpy(force=True), order="C")


def to_tensor(array: Array | np.generic) -> torch.Tensor:
    """A contiguous copy."""
    return torch.from_numpy(np.array(array, dtype=array.dtype.newbyteorder("="), order="C"))


def fresh_copy(tensor: torch.Tensor) -> torch.Tensor:
    """The same values with row-major strides, sharing nothing with the original."""
    return torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor.detach())
