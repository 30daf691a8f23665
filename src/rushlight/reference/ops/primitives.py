"""Arithmetic on sizes, and the passage from tensors to Python numbers."""

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import Array
from rushlight.reference.ops.operands import Number
from rushlight.reference.ops.registry import primitive


def _bounded(number: int) -> int:
    """Python's own integers and lists would grow until they took all memory."""
    if not abs(number) < 1 << 128:
        raise ExecutionError("an integer is too large")
    return number


primitive("add.int")(lambda a, b: _bounded(+a + b))
primitive("mul.int")(lambda a, b: _bounded(+a * +b))
primitive("prim::min.int")(lambda a, b: min(a, b))
primitive("prim::max.int")(lambda a, b: max(a, b))


@primitive("floordiv.int")
def floor_divide(a: int, b: int) -> int:
    if b == 0:
        raise ExecutionError(f"integer division by zero: the size {a} is divided by 0")
    return a // b


@primitive("remainder.int")
def remainder(a: int, b: int) -> int:
    return a - floor_divide(a, b) * b


@primitive("size.int")
def size(x: Array, dim: int) -> int:
    if not -x.ndim <= dim < x.ndim:
        raise ExecutionError(f"a tensor of shape {x.shape} has no dimension {dim}")
    return int(x.shape[dim])


@primitive("_local_scalar_dense")
def item(x: Array) -> Number:
    if x.size != 1:
        raise ExecutionError(f"a tensor of shape {x.shape} is not one number")
    number: Number = x.item()
    return number


@primitive("Bool.Tensor")
def truth(x: Array) -> bool:
    return bool(item(x))
