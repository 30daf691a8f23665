"""Finds what each of TorchScript's operators does to torch's tensors and symbolic numbers."""

import math
import operator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from rushlight.compiler.frontend.exported.fakes import SYMBOLIC
from rushlight.compiler.frontend.exported.tensors import DTYPES
from rushlight.compiler.frontend.migration.layers import LAYERS
from rushlight.compiler.frontend.migration.values import (
    TORCH_DTYPES,
    Known,
    Refusal,
    UnknownText,
    with_tensors,
)
from rushlight.format.dtypes import CODE_OF_DTYPE, DTYPE_OF_CODE, INT64
from rushlight.mobile.ops import effects
from rushlight.mobile.ops.properties import number_to_tensor
from rushlight.mobile.ops.table import FAMILIES, aten
from rushlight.reference.interpreter import Implementation, Stack

_FORMATS = "contiguous_format preserve_format channels_last channels_last_3d"
_ON_SYMBOLS: dict[str, Implementation] = {
    **{name: getattr(operator, name) for name in ["add", "sub", "mul", "floordiv", "neg", "abs"]},
    **{name: getattr(operator, name) for name in "eq ne lt le gt ge __and__ __or__".split()},
    "div": operator.truediv,
    "remainder": operator.mod,
    "floor": math.floor,
    "ceil": math.ceil,
    "sqrt": torch.sym_sqrt,
    "min": torch.sym_min,
    "max": torch.sym_max,
    "__not__": torch.sym_not,
    "Int": torch.sym_int,
    "Float": torch.sym_float,
    "Bool": lambda number: number != 0,
    "__range_length": lambda start, stop, step: torch.sym_max(0, -((start - stop) // step)),
}
_ON_SIZES: dict[str, Implementation] = {
    "add": lambda a, b, alpha=1: a + alpha * b,
    "sub": lambda a, b, alpha=1: a - alpha * b,
    "mul": operator.mul,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "detach": lambda a: a,
    **dict.fromkeys(("Int", "IntImplicit", "ScalarImplicit"), lambda a: a),
}
_ON_TENSORS: dict[str, Implementation] = {
    "aten::Bool.Tensor": lambda x: x.to(torch.bool).item(),
    "aten::is_nonzero": lambda x: x.to(torch.bool).item(),
    "aten::Int.Tensor": lambda x: x.to(torch.int64).item(),
    "aten::IntImplicit": lambda x: x.to(torch.int64).item(),
    "aten::Float.Tensor": lambda x: x.to(torch.float64).item(),
    "aten::FloatImplicit": lambda x: x.to(torch.float64).item(),
    "aten::ScalarImplicit": lambda x: x.item(),
    "aten::size.int": lambda x, dim: x.shape[dim],
    "aten::numel": lambda x: x.numel(),
    "prim::dtype": lambda x: CODE_OF_DTYPE[DTYPES[x.dtype]],
    "prim::data": lambda x: x.detach(),
    "prim::is_nested": lambda x: False,
    "prim::tolist": lambda x, *_: x.tolist(),
    "aten::cpu": lambda x: x,
    "aten::to.prim_Device": lambda x, _, dtype=None, __=False, copy=False: _to(x, dtype, copy),
    "aten::to.prim_dtype": lambda x, dtype=None, _=False, copy=False: _to(x, dtype, copy),
    "aten::index.Tensor_hacked_twin": torch.ops.aten.index.Tensor,
    "aten::index_put_.hacked_twin": torch.ops.aten.index_put_.default,
    "aten::index_put.hacked_twin": torch.ops.aten.index_put.default,
    "aten::_add_relu.Tensor": lambda a, b, alpha=1: a.add(b, alpha=alpha).relu(),
    "aten::_add_relu_.Tensor": lambda a, b, alpha=1: a.add_(b, alpha=alpha).relu_(),
    **{f"aten::copy_.{kind}": lambda x, y: x.copy_(y) for kind in ("Tensor", "int", "float")},
    **LAYERS,
}
_ASKED_OF_SHAPES = ("aten::size", "aten::dim", "aten::len.Tensor", "aten::is_same_size")


def find(name: str) -> Implementation:
    own, base = aten(name), effects.split_name(name)[0]
    family = FAMILIES.get(name)
    if effects.is_structural(name):
        return own
    if name.startswith("prim::NumToTensor"):
        return lambda n: Known(n if isinstance(n, SYMBOLIC) else number_to_tensor(n))
    if family == "strings":
        return partial(_on_text, own)
    if family == "numbers":
        return partial(_on_numbers, own, _ON_SYMBOLS.get(base, own))
    if base in ("tensor", "as_tensor"):
        return lambda data, dtype=None, *_: torch.tensor(data, dtype=_dtype(dtype))
    if name in _ON_TENSORS:
        general = _ON_TENSORS[name]
    elif name in _ASKED_OF_SHAPES or (name.startswith("prim::") and family == "properties"):
        general = own
    else:
        general = partial(_call_aten, name)
    return partial(_on_tensors, name, own, general)


def _on_text(own: Implementation, *arguments: object) -> object:
    unknown = (torch.Tensor, UnknownText, *SYMBOLIC)
    is_unknown = any(isinstance(leaf, unknown) for leaf in pytree.tree_leaves(arguments))
    return UnknownText() if is_unknown else own(*arguments)


def _on_numbers(own: Implementation, symbolic: Implementation, *arguments: object) -> object:
    return (symbolic if any(isinstance(x, SYMBOLIC) for x in arguments) else own)(*arguments)


def _on_tensors(
    name: str, own: Implementation, general: Implementation, *arguments: object
) -> object:
    leaves = pytree.tree_leaves(arguments)
    targets = [x for x in arguments[effects.written_operands(name)] if isinstance(x, Known)]
    if arguments and isinstance(arguments[0], Known) and not any(map(torch.is_tensor, leaves)):
        result = _without_data(name, own, list(arguments))
        if result is not NotImplemented:
            return result
    for target in targets:
        target.value = target.as_tensor()
    return general(*with_tensors(arguments))


def _without_data(name: str, own: Implementation, arguments: Stack) -> object:
    """Keeps arithmetic on sizes out of the graph, where it would seem to depend on data."""
    base = effects.split_name(name)[0]
    values = [x.value if isinstance(x, Known) else x for x in arguments]
    is_in_place = bool(arguments[effects.written_operands(name)])
    if not any(isinstance(leaf, SYMBOLIC) for leaf in pytree.tree_leaves(values)):
        result = own(*(x.copy() if isinstance(x, np.ndarray) else x for x in values))
        if not isinstance(result, np.ndarray | np.generic):
            return result if isinstance(result, int | float) else NotImplemented
        if (result := np.asarray(result)).ndim:
            return NotImplemented
    else:
        if base == "div" and values[2:] in (["floor"], ["trunc"]) and _are_sizes(values[:2]):
            base, values = "floor_divide", values[:2]
        if base.rstrip("_") not in _ON_SIZES or not all(map(_is_integer, values)):
            return NotImplemented
        numbers = (x.item() if isinstance(x, np.ndarray) else x for x in values)
        result = _ON_SIZES[base.rstrip("_")](*numbers)
        if base[0].isupper():
            return result
        result = result if isinstance(result, SYMBOLIC) else np.array(result)
    if is_in_place:
        arguments[0].value = result
    return arguments[0] if is_in_place else Known(result)


def _is_integer(value: object) -> bool:
    return isinstance(value, int | torch.SymInt) or getattr(value, "dtype", None) == INT64


def _are_sizes(values: Stack) -> bool:
    return all(_is_integer(value) and value >= 0 for value in values)


def _dtype(code: int | None) -> torch.dtype | None:
    return None if code is None else TORCH_DTYPES[DTYPE_OF_CODE[code]]


def _to(x: torch.Tensor, dtype: int | None, copy: bool) -> torch.Tensor:
    return x.to(_dtype(dtype) or x.dtype, copy=copy)


def _call_aten(name: str, *arguments: Any) -> object:
    namespace, _, rest = name.partition("::")
    base, _, overload = rest.partition(".")
    try:
        target = getattr(getattr(getattr(torch.ops, namespace), base), overload or "default")
    except AttributeError:
        raise Refusal(f"uses {name}, which this PyTorch lacks") from None
    outs = [each for each in target._schema.arguments if each.is_out]
    inputs = target._schema.arguments[: len(arguments) - len(outs)]
    args, kwargs = [], {}
    for parameter, value in zip([*inputs, *outs], arguments, strict=True):
        kind = str(parameter.real_type)
        if value is not None and "ScalarType" in kind:
            value = _dtype(value)
        elif value is not None and "MemoryFormat" in kind:
            value = getattr(torch, _FORMATS.split()[value])
        elif value is not None and ("Layout" in kind or "Device" in kind):
            value = torch.strided if "Layout" in kind else torch.device("cpu")
        if parameter.kwarg_only:
            kwargs[parameter.name] = value
        else:
            args.append(value)
    return target(*args, **kwargs)
