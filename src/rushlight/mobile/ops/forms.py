"""Derives an operator's other names, overloads, in-place form and `out` form from the plain one."""

import inspect
from functools import wraps

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import Array
from rushlight.mobile.ops.table import aten, operator
from rushlight.reference.ops.promotion import can_cast
from rushlight.reference.ops.registry import Implementation


def synonyms(table: dict[str, str]) -> None:
    """Registers each key as another name for its value."""
    for name, original in table.items():
        operator(name)(aten(original))


def taking(schema: str, function: Implementation) -> Implementation:
    """The overload whose arguments are these parameters of the function, in this order.

    A name that starts with an underscore is an argument that means nothing here.
    """
    names = schema.split()

    def run(*arguments: object) -> object:
        given = zip(names[: len(arguments)], arguments, strict=True)
        return function(**{name: value for name, value in given if not name.startswith("_")})

    return _declared(run, names, function)


def _declared(run: Implementation, names: list[str], original: Implementation) -> Implementation:
    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
    vars(run)["__signature__"] = inspect.signature(original).replace(parameters=parameters)
    return run


def in_place_forms(*names: str) -> None:
    """Registers "add_.Tensor" for "add.Tensor", and "__iand__.Tensor" for "__and__.Tensor"."""
    for name in names:
        base, dot, overload = name.partition(".")
        written = f"__i{base[2:]}" if base.startswith("__") else f"{base}_"
        operator(written + dot + overload)(in_place(aten(name)))


def in_place(function: Implementation) -> Implementation:
    @wraps(function)
    def run(target: Array, *arguments: object) -> Array:
        return write(target, np.asarray(function(target, *arguments)))

    return run


def out_forms(table: dict[str, str]) -> None:
    """Registers each key as the form of its value that writes into a last argument."""
    for name, original in table.items():
        operator(name)(_with_out(aten(original)))


def _with_out(function: Implementation) -> Implementation:
    # Bytecode leaves out defaults that come before `out`, so that is always the last one given.
    def run(*arguments: *tuple[*tuple[object, ...], Array]) -> Array:
        return write_out(arguments[-1], np.asarray(function(*arguments[:-1])))

    return _declared(run, [*inspect.signature(function).parameters, "out"], function)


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
