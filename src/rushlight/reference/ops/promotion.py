"""PyTorch's type promotion, which differs from NumPy's."""

from collections.abc import Iterable
from enum import IntEnum
from functools import reduce

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import BOOL, DTYPE_OF_CODE, FLOAT16, FLOAT32, INT64, DType

_CATEGORY = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}
_DEFAULT_OF_CATEGORY = (BOOL, INT64, FLOAT32, np.dtype("complex64"))


class Priority(IntEnum):
    """An operand of a lower priority counts only if its category is higher."""

    NUMBER = 0
    ZERO_DIMENSIONAL = 1
    TENSOR = 2


def as_dtype(dtype: int | DType | None, default: DType = FLOAT32) -> DType:
    if dtype is None:
        return default
    if isinstance(dtype, int):
        return DTYPE_OF_CODE[dtype]
    if np.dtype(dtype).kind not in _CATEGORY:  # NumPy would also make arrays of text or objects
        raise ExecutionError(f"{dtype!r} is not a tensor's dtype")
    return dtype


def promote(a: DType, b: DType) -> DType:
    low, high = sorted((a, b), key=lambda dtype: _CATEGORY[dtype.kind])
    if _CATEGORY[low.kind] == _CATEGORY[high.kind] or low.kind == "f":
        return np.promote_types(low, high)
    return high


def can_cast(source: DType, target: DType) -> bool:
    """Whether a result may be written into an existing tensor."""
    return _CATEGORY[source.kind] <= _CATEGORY[target.kind]


def promote_operands(operands: Iterable[tuple[DType, Priority]]) -> DType:
    """The dtype of an elementwise result."""
    groups: dict[Priority, list[DType]] = {}
    for dtype, priority in operands:
        if priority is Priority.NUMBER:
            dtype = _DEFAULT_OF_CATEGORY[_CATEGORY[dtype.kind]]
        groups.setdefault(priority, []).append(dtype)
    result, *weaker = (reduce(promote, groups[key]) for key in sorted(groups, reverse=True))
    for dtype in weaker:
        if dtype.kind == "c" and result.kind == "f":
            result = promote(result, np.dtype("complex64"))
        elif _CATEGORY[dtype.kind] > _CATEGORY[result.kind]:
            result = dtype
    return result


def classify(operand: object) -> tuple[DType, Priority]:
    """The dtype and priority of an array or a Python number."""
    if isinstance(operand, np.ndarray | np.generic):
        return operand.dtype, Priority.TENSOR if operand.ndim else Priority.ZERO_DIMENSIONAL
    return np.dtype(type(operand)), Priority.NUMBER


def result_type(*operands: object) -> DType:
    return promote_operands(map(classify, operands))


def arithmetic_type(dtype: DType) -> DType:
    """Half-precision values are widened for each operation, and rounded after it."""
    return FLOAT32 if dtype == FLOAT16 else dtype
