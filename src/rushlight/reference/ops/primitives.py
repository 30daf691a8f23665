"""Arithmetic on sizes, and the passage from tensors to Python numbers."""

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import Array
from rushlight.reference.ops.operands import Number
from rushlight.reference.ops.registry import operator


@operator("add.int")
def add(a: int, b: int) -> int:
    return a + b


@operator("mul.int")
def multiply(a: int, b: int) -> int:
    return a * b


@operator("floordiv.int")
def floor_divide(a: int, b: int) -> int:
    if b == 0:
        raise ExecutionError(f"integer division by zero: the size {a} is divided by 0")
    return a // b


@operator("remainder.int")
def remainder(a: int, b: int) -> int:
    return a - floor_divide(a, b) * b


@operator("prim::min.int")
def smaller(a: int, b: int) -> int:
    return min(a, b)


@operator("prim::max.int")
def larger(a: int, b: int) -> int:
    return max(a, b)


@operator("size.int")
def size(x: Array, dim: int) -> int:
    return int(x.shape[dim])


@operator("_local_scalar_dense")
def item(x: Array) -> Number:
    if x.size != 1:
        raise ExecutionError(f"a tensor of shape {x.shape} is not one number")
    number: Number = x.item()
    return number


@operator("Bool.Tensor")
def truth(x: Array) -> bool:
    return bool(item(x))
