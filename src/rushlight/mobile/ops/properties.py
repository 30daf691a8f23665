"""What a program can ask about a tensor, and its conversions to numbers, lists and other types."""

from typing import Any

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import CODE_OF_DTYPE, DTYPE_OF_CODE, FLOAT64, Array, DType
from rushlight.mobile.ops.table import operator, primitive
from rushlight.reference.ops.operands import DTypeArgument, Ints, Number, cast
from rushlight.reference.ops.primitives import item, truth
from rushlight.reference.ops.promotion import as_dtype, promote, result_type

CONTIGUOUS, PRESERVE, CHANNELS_LAST, CHANNELS_LAST_3D = range(4)
"""ATen's memory formats."""

primitive("size")(lambda x: list(x.shape))
primitive("dim")(lambda x: x.ndim)
primitive("numel")(lambda x: x.size)
primitive("len.Tensor")(lambda x: x.shape[0])
primitive("stride")(lambda x: [step // x.itemsize for step in x.strides])
primitive("stride.int")(lambda x, dim: x.strides[dim] // x.itemsize)
primitive("element_size")(lambda x: x.itemsize)
primitive("is_same_size")(lambda a, b: a.shape == b.shape)
primitive("_shape_as_tensor")(lambda x: np.array(x.shape, np.int64))
primitive("_infer_size")(lambda a, b: list(np.broadcast_shapes(tuple(a), tuple(b))))

primitive("prim::dtype")(lambda x: CODE_OF_DTYPE[x.dtype])
primitive("is_floating_point")(lambda x: x.dtype.kind == "f")
primitive("is_complex")(lambda x: x.dtype.kind == "c")
primitive("is_signed")(lambda x: x.dtype.kind in "ifc")
primitive("promote_types")(lambda a, b: CODE_OF_DTYPE[promote(as_dtype(a), as_dtype(b))])
primitive("result_type.Tensor", "result_type.Scalar")(lambda a, b: CODE_OF_DTYPE[result_type(a, b)])

primitive("prim::device")(lambda x: "cpu")
primitive("prim::layout")(lambda x: 0)
primitive("get_device")(lambda x: -1)
primitive("prim::is_cpu", "is_leaf")(lambda x: True)
for _kind in ("cuda", "meta", "mkldnn", "mps", "sparse", "sparse_csr", "vulkan", "xla", "xpu"):
    primitive(f"prim::is_{_kind}")(lambda x: False)
primitive("prim::requires_grad")(lambda x: False)
primitive("requires_grad_")(lambda x, requires_grad=True: x)
primitive("cpu", "detach_", "lift_fresh", "resolve_conj", "resolve_neg", "positive")(lambda x: x)

primitive("item", "ScalarImplicit")(item)
primitive("is_nonzero")(truth)
primitive("Int.Tensor", "IntImplicit")(lambda x: int(item(x)))
primitive("Float.Tensor", "FloatImplicit")(lambda x: float(item(x)))
primitive("_tensor_to_list")(lambda x: x.tolist())


@primitive("size.int")
def size(x: Array, dim: int) -> int:
    if not -x.ndim <= dim < x.ndim:
        raise ExecutionError(f"a tensor of shape {x.shape} has no dimension {dim}")
    return int(x.shape[dim])


@primitive("prim::NumToTensor.Scalar", "prim::NumToTensor.bool")
def number_to_tensor(value: Number) -> Array:
    return np.array(value, FLOAT64 if isinstance(value, float) else result_type(value))


@primitive("prim::tolist")
def to_list(x: Array, rank: int, element_type: int) -> Any:
    """The program has declared the list's depth, and its elements: int, float, bool or complex."""
    if rank != x.ndim or x.dtype.kind not in ("iu", "f", "b", "c")[element_type]:
        raise ExecutionError(
            f"a {x.dtype} tensor of shape {x.shape} is not the list that the model declares"
        )
    return x.tolist()


def _memory_order(rank: int, memory_format: int) -> Ints:
    return range(rank) if memory_format < CHANNELS_LAST else (0, *range(2, rank), 1)


@primitive("is_contiguous.memory_format")
def has_format(x: Array, memory_format: int) -> bool:
    if memory_format >= CHANNELS_LAST and x.ndim != memory_format + 2:
        return False
    return bool(x.transpose(_memory_order(x.ndim, memory_format)).flags.c_contiguous)


primitive("is_contiguous")(lambda x: has_format(x, CONTIGUOUS))


@primitive("clone")
def clone(x: Array, memory_format: int | None = None) -> Array:
    if memory_format is None or memory_format == PRESERVE:
        return x.copy("C" if 0 in x.strides else "K")
    order = _memory_order(x.ndim, memory_format)
    return x.transpose(order).copy().transpose(np.argsort(order))


@primitive("contiguous")
def contiguous(x: Array, memory_format: int = CONTIGUOUS) -> Array:
    return x if has_format(x, memory_format) else clone(x, memory_format)


def _convert(x: Array, dtype: DType, copy: bool, memory_format: int | None = None) -> Array:
    """Gives the very operand when nothing has to change, and later writes depend on that."""
    result = cast(x, dtype)
    if memory_format is not None and memory_format != PRESERVE:
        result = contiguous(result, memory_format)
    return clone(result) if copy and np.may_share_memory(result, x) else result


@operator("to.dtype")
def to_dtype(
    x: Array,
    dtype: DTypeArgument,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: int | None = None,
) -> Array:
    if dtype not in DTYPE_OF_CODE:
        raise ExecutionError(f"the element type with the code {dtype} is not implemented")
    return _convert(x, as_dtype(dtype), copy, memory_format)


@operator("to.other")
def to_other(
    x: Array,
    other: Array,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: int | None = None,
) -> Array:
    return _convert(x, other.dtype, copy, memory_format)


@operator("to.device")
def to_device(
    x: Array,
    device: str,
    dtype: DTypeArgument,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: int | None = None,
) -> Array:
    return _convert(x, as_dtype(dtype), copy, memory_format)


@operator("to.dtype_layout")
def to_placement(
    x: Array,
    dtype: DTypeArgument = None,
    layout: int | None = None,
    device: str | None = None,
    pin_memory: bool | None = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: int | None = None,
) -> Array:
    return _convert(x, as_dtype(dtype, x.dtype), copy, memory_format)


@operator("to.prim_dtype")
def to_optional_dtype(
    x: Array, dtype: DTypeArgument = None, non_blocking: bool = False, copy: bool = False
) -> Array:
    return _convert(x, as_dtype(dtype, x.dtype), copy)


@operator("to.prim_Device")
def to_optional_device(
    x: Array,
    device: str | None,
    dtype: DTypeArgument = None,
    non_blocking: bool = False,
    copy: bool = False,
) -> Array:
    return to_optional_dtype(x, dtype, non_blocking, copy)


operator("to.prim_other")(lambda x, non_blocking=False, copy=False: _convert(x, x.dtype, copy))
operator("type_as")(lambda x, other: cast(x, other.dtype))
