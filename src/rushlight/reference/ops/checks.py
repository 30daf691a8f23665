"""Operators that give nothing, and fail when the data is not as it must be."""

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import Array
from rushlight.reference.ops.registry import operator


@operator("rushlight::check_indices")
def check_indices(indices: Array, size: int, allow_negative: bool) -> None:
    least = -size if allow_negative else 0
    if indices.size and (indices.min() < least or indices.max() >= size):
        culprit = indices[(indices < least) | (indices >= size)][0]
        raise ExecutionError(f"index {culprit} is out of range for a dimension of size {size}")


@operator("_assert_async.msg")
def assert_true(condition: Array, message: str) -> None:
    if not condition.all():
        raise ExecutionError(message)
