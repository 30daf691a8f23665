"""Element types. Files and bytecode name them by ATen's ScalarType codes."""

from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]
DType: TypeAlias = np.dtype[Any]

BOOL: DType = np.dtype("bool")
UINT8: DType = np.dtype("uint8")
INT32: DType = np.dtype("int32")
INT64: DType = np.dtype("int64")
FLOAT16: DType = np.dtype("float16")
FLOAT32: DType = np.dtype("float32")
FLOAT64: DType = np.dtype("float64")
COMPLEX64: DType = np.dtype("complex64")
COMPLEX128: DType = np.dtype("complex128")

DTYPE_OF_CODE: dict[int, DType] = {
    0: UINT8,
    1: np.dtype("int8"),
    2: np.dtype("int16"),
    3: INT32,
    4: INT64,
    5: FLOAT16,
    6: FLOAT32,
    7: FLOAT64,
    9: COMPLEX64,
    10: COMPLEX128,
    11: BOOL,
    27: np.dtype("uint16"),
    28: np.dtype("uint32"),
    29: np.dtype("uint64"),
}
CODE_OF_DTYPE: dict[DType, int] = {dtype: code for code, dtype in DTYPE_OF_CODE.items()}


def complex_type(dtype: DType) -> DType:
    return np.promote_types(dtype, COMPLEX64)


def real_type(dtype: DType) -> DType:
    """That of a complex number's parts. Any other type is its own."""
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


def raw_bytes(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)
