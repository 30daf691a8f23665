"""Derives an operator's other names, its in-place form and its `out` form from the plain one."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import Array
from rushlight.mobile.ops.table import aten, operator, primitive
from rushlight.reference.ops.promotion import can_cast


def synonyms(table: dict[str, str]) -> None:
    """Registers each key as another name for its value."""
    for name, original in table.items():
        primitive(name)(aten(original))


def in_place_forms(*names: str) -> None:
    """Registers "add_.Tensor" for "add.Tensor", and "__iand__.Tensor" for "__and__.Tensor"."""
    for name in names:
        base, dot, overload = name.partition(".")
        written = f"__i{base[2:]}" if base.startswith("__") else f"{base}_"
        operator(written + dot + overload)(in_place(aten(name)))


def in_place(function: Callable[..., Array]) -> Callable[..., Array]:
    @wraps(function)
    def run(target: Array, *arguments: Any) -> Array:
        return write(target, function(target, *arguments))

    return run


def out_forms(table: dict[str, str]) -> None:
    """Registers each key as the form of its value that writes into a last argument."""
    for name, original in table.items():
        operator(name)(_with_out(aten(original)))


def _with_out(function: Callable[..., Array]) -> Callable[..., Array]:
    # Bytecode leaves out defaults that come before `out`, so that is always the last one given.
    def run(*arguments: Any) -> Array:
        return write_out(arguments[-1], function(*arguments[:-1]))

    out = inspect.Parameter("out", inspect.Parameter.KEYWORD_ONLY, annotation=Array)
    signature = inspect.signature(function)
    vars(run)["__signature__"] = signature.replace(parameters=[*signature.parameters.values(), out])
    return run


def write_out(out: Array, result: Array) -> Array:
    # NumPy cannot move an array's views along with it, but an empty array's views see nothing.
    if out.size == 0 and out.flags.owndata and can_cast(result.dtype, out.dtype):
        out.resize(result.shape, refcheck=False)
    return write(out, result)


def write(target: Array, result: Array) -> Array:
    if result.shape != target.shape:
        raise ExecutionError(
            f"a result of shape {result.shape} cannot be written into a tensor of shape "
            f"{target.shape}"
        )
    if not can_cast(result.dtype, target.dtype):
        raise ExecutionError(
            f"a result of type {result.dtype} cannot be written into a tensor of type "
            f"{target.dtype}"
        )
    if result is not target:
        np.copyto(target, result, casting="unsafe")
    return target
