"""What bytecode leaves unsaid about an operator, read from its implementation's signature."""

import inspect
from functools import cache
from typing import NamedTuple, get_args, get_origin

from rushlight.mobile.ops.table import RESULT_COUNTS, aten

ANY_COUNT = -1
"""The result count of prim::TupleUnpack, which gives as many values as its tuple has."""

# How many arguments an operator had before its schema grew, since PyTorch 1.8.
_EARLIER_ARGUMENT_COUNTS = {
    "aten::__interpolate": (6,),
    "aten::__interpolate.scale_list": (6,),
    "aten::__interpolate.size_list": (6,),
    "aten::__interpolate.size_list_scale_list": (6,),
    "aten::einsum": (2,),
    "aten::gelu": (1,),
    "aten::repeat_interleave.Tensor": (1,),
    "aten::repeat_interleave.self_Tensor": (3,),
    "aten::repeat_interleave.self_int": (3,),
    "aten::scaled_dot_product_attention": (7, 6),
    "aten::searchsorted.Tensor": (4,),
    "aten::stft": (8,),
    "prim::RaiseException": (1,),
}


class Arity(NamedTuple):
    argument_count: int
    """With every default and `out` argument. A variadic operator takes at least this many."""
    result_count: int


@cache
def arity(name: str) -> Arity:
    """The counts in the operator's schema today. Raises KeyError for a name that is not there."""
    signature = inspect.signature(aten(name))
    count = sum(
        len(getattr(each.annotation, "__metadata__", ())) if each.kind is each.VAR_POSITIONAL else 1
        for each in signature.parameters.values()
    )
    return Arity(count, RESULT_COUNTS.get(name, _result_count(signature.return_annotation)))


def argument_counts(name: str) -> tuple[int, ...]:
    """How many arguments bytecode 4 or 5 may pass, the newest form first.

    It passes all that the schema had in the release that wrote the file, and does not say which
    release that was. Only the depth of the stack tells them apart.
    """
    return (arity(name).argument_count, *_EARLIER_ARGUMENT_COUNTS.get(name, ()))


def _result_count(annotation: object) -> int:
    if annotation is None:
        return 0
    if get_origin(annotation) is not tuple:
        return 1
    return ANY_COUNT if ... in get_args(annotation) else len(get_args(annotation))
