"""What a program can ask about a tensor, and its conversions to numbers, lists and other types."""

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import CODE_OF_DTYPE, DTYPE_OF_CODE, FLOAT64, Array
from rushlight.mobile.ops.forms import taking
from rushlight.mobile.ops.table import operator
from rushlight.reference.ops.operands import Ints, Number, cast
from rushlight.reference.ops.primitives import item, truth
from rushlight.reference.ops.promotion import as_dtype, promote, result_type

CONTIGUOUS, PRESERVE, CHANNELS_LAST, CHANNELS_LAST_3D = range(4)
"""ATen's memory formats."""

operator("size")(lambda x: list(x.shape))
operator("dim")(lambda x: x.ndim)
operator("numel")(lambda x: x.size)
operator("len.Tensor")(lambda x: x.shape[0])
operator("stride")(lambda x: [step // x.itemsize for step in x.strides])
operator("stride.int")(lambda x, dim: x.strides[dim] // x.itemsize)
operator("element_size")(lambda x: x.itemsize)
operator("is_same_size")(lambda a, b: a.shape == b.shape)
operator("_shape_as_tensor")(lambda x: np.array(x.shape, np.int64))
operator("_infer_size")(lambda a, b: list(np.broadcast_shapes(tuple(a), tuple(b))))

operator("prim::dtype")(lambda x: CODE_OF_DTYPE[x.dtype])
operator("is_floating_point")(lambda x: x.dtype.kind == "f")
operator("is_complex")(lambda x: x.dtype.kind == "c")
operator("is_signed")(lambda x: x.dtype.kind in "ifc")
operator("promote_types")(lambda a, b: CODE_OF_DTYPE[promote(as_dtype(a), as_dtype(b))])
operator("result_type.Tensor", "result_type.Scalar")(lambda a, b: CODE_OF_DTYPE[result_type(a, b)])

operator("prim::device")(lambda x: "cpu")
operator("prim::layout")(lambda x: 0)
operator("get_device")(lambda x: -1)
operator("prim::is_cpu", "is_leaf")(lambda x: True)
for _kind in ("cuda", "meta", "mkldnn", "mps", "sparse", "sparse_csr", "vulkan", "xla", "xpu"):
    operator(f"prim::is_{_kind}")(lambda x: False)
operator("prim::requires_grad")(lambda x: False)
operator("requires_grad_")(lambda x, requires_grad=True: x)
operator("cpu", "detach_", "lift_fresh", "resolve_conj", "resolve_neg", "positive")(lambda x: x)

operator("item", "ScalarImplicit")(item)
operator("is_nonzero")(truth)
operator("Int.Tensor", "IntImplicit")(lambda x: int(item(x)))
operator("Float.Tensor", "FloatImplicit")(lambda x: float(item(x)))
operator("_tensor_to_list")(lambda x: x.tolist())


@operator("prim::NumToTensor.Scalar", "prim::NumToTensor.bool")
def number_to_tensor(value: Number) -> Array:
    return np.array(value, FLOAT64 if isinstance(value, float) else result_type(value))


@operator("prim::tolist")
def to_list(x: Array, rank: int, element_type: int) -> object:
    """The program has declared the list's depth, and its elements: int, float, bool or complex."""
    if rank != x.ndim or x.dtype.kind not in ("iu", "f", "b", "c")[element_type]:
        raise ExecutionError(
            f"a {x.dtype} tensor of shape {x.shape} is not the list that the model declares"
        )
    return x.tolist()


def _memory_order(rank: int, memory_format: int) -> Ints:
    return range(rank) if memory_format < CHANNELS_LAST else (0, *range(2, rank), 1)


@operator("is_contiguous.memory_format")
def has_format(x: Array, memory_format: int) -> bool:
    if memory_format >= CHANNELS_LAST and x.ndim != memory_format + 2:
        return False
    return bool(x.transpose(_memory_order(x.ndim, memory_format)).flags.c_contiguous)


operator("is_contiguous")(lambda x: has_format(x, CONTIGUOUS))


@operator("clone")
def clone(x: Array, memory_format: int | None = None) -> Array:
    if memory_format is None or memory_format == PRESERVE:
        return x.copy("C" if 0 in x.strides else "K")
    order = _memory_order(x.ndim, memory_format)
    return x.transpose(order).copy().transpose(np.argsort(order))


@operator("contiguous")
def contiguous(x: Array, memory_format: int = CONTIGUOUS) -> Array:
    return x if has_format(x, memory_format) else clone(x, memory_format)


def convert(
    x: Array,
    dtype: int | None = None,
    like: Array | None = None,
    copy: bool = False,
    memory_format: int | None = None,
) -> Array:
    """Gives the very operand when nothing has to change, and later writes depend on that."""
    if dtype is not None and dtype not in DTYPE_OF_CODE:
        raise ExecutionError(f"the element type with the code {dtype} is not implemented")
    result = cast(x, as_dtype(dtype, (x if like is None else like).dtype))
    if memory_format is not None and memory_format != PRESERVE:
        result = contiguous(result, memory_format)
    return clone(result) if copy and np.may_share_memory(result, x) else result


for _name, _schema in {
    "to.device": "x _device dtype _non_blocking copy memory_format",
    "to.dtype": "x dtype _non_blocking copy memory_format",
    "to.dtype_layout": "x dtype _layout _device _pin_memory _non_blocking copy memory_format",
    "to.other": "x like _non_blocking copy memory_format",
    "to.prim_Device": "x _device dtype _non_blocking copy",
    "to.prim_dtype": "x dtype _non_blocking copy",
    "to.prim_other": "x _non_blocking copy",
    "type_as": "x like",
}.items():
    operator(_name)(taking(_schema, convert))
