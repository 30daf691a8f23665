"""Implementations of torch.library operators, which the application supplies."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from types import MappingProxyType
from typing import TypeVar, overload

import numpy as np

from rushlight.errors import ExecutionError, InputError
from rushlight.format.bytecode import interpreted_functions, is_built_in, operator_names
from rushlight.format.program import Operator, ProgramFile
from rushlight.reference.interpreter import Implementation
from rushlight.runtime.c_operator import COperator
from rushlight.runtime.tensors import view_as_array

F = TypeVar("F", bound=Implementation)

_registered: dict[str, Implementation] = {}
_c_operators: dict[str, type[COperator]] = {}
_temporary: ContextVar[Mapping[str, Implementation]] = ContextVar(
    "temporary_ops", default=MappingProxyType({})
)


@overload
def register_op(name: object, function: None = None) -> Callable[[F], F]: ...
@overload
def register_op(name: object, function: F) -> F: ...
def register_op(name: object, function: Implementation | None = None) -> Implementation:
    """Supplies a custom operator as a NumPy function, before or after a model is loaded.

    `name` is "mylib::foo", "mylib::foo.overload" or the operator itself. The function gets the
    schema's arguments by position, with tensors as arrays of its own, and returns an array, or a
    tuple of them: the results, and then each mutated tensor. Without `function`, it is a decorator.

    A subclass of COperator may stand for the function. It must be registered before the model is
    compiled, and again before it is loaded.
    """
    key = _canonical_name(name)
    if is_built_in(key):
        raise InputError(
            f"{key} is a built-in operator and cannot be replaced. "
            "Define an operator in a namespace of your own with torch.library."
        )

    def register(implementation: Implementation) -> Implementation:
        if not callable(implementation):
            raise InputError(f"register_op needs a function for {key}, not {implementation!r}.")
        if isinstance(implementation, type) and issubclass(implementation, COperator):
            _c_operators[key] = implementation
        else:
            _registered[key] = implementation
        return implementation

    return register if function is None else register(function)


def find_custom_op(name: str) -> Implementation | None:
    key = name.removesuffix(".default")
    return _registered.get(key, _temporary.get().get(key))


def find_c_operator(name: str) -> type[COperator] | None:
    return _c_operators.get(name.removesuffix(".default"))


@contextmanager
def temporary_ops(implementations: Mapping[str, Implementation]) -> Iterator[None]:
    """Stands in, for this thread's calls, for operators that are not registered."""
    added = {_canonical_name(name): function for name, function in implementations.items()}
    token = _temporary.set({**_temporary.get(), **added})
    try:
        yield
    finally:
        _temporary.reset(token)


def require_custom_ops(names: list[str]) -> list[Implementation]:
    found = {name: find_custom_op(name) for name in names}
    if missing := [name for name, function in found.items() if function is None]:
        raise ExecutionError(
            f"The model needs custom operators that are not registered: {', '.join(missing)}. "
            f"Supply each as a NumPy function: rushlight.register_op({missing[0]!r}, function)."
        )
    return [function for function in found.values() if function is not None]


def custom_ops_of(program: ProgramFile, root: int, is_bound: Callable[[int], bool]) -> list[str]:
    """Those that calling a function may run in Python."""
    reached = interpreted_functions(program, [root], is_bound)
    names = {name for index in reached for name in operator_names(program.functions[index])}
    return sorted(name for name in names if not is_built_in(name))


def as_custom_op(row: Operator) -> Implementation | None:
    """Looks its function up on each call, since that may be registered after loading."""
    return None if is_built_in(row.name) else partial(_call, row.name, row.result_count)


def _call(name: str, result_count: int, *arguments: object) -> object:
    results = call_custom_op(name, result_count, *arguments)
    return results[0] if result_count == 1 else results


def call_custom_op(name: str, result_count: int, *arguments: object) -> list[object]:
    """Runs a user's function on copies, so that it shares no memory with the model."""
    (function,) = require_custom_ops([name])
    try:
        result = function(*map(_detached, arguments))
    except Exception as error:
        raise ExecutionError(f"its function raised {type(error).__name__}: {error}") from error
    if result_count == 0:
        return []
    if result is None:
        raise ExecutionError(
            "its function returned nothing. Return the results, and then any mutated arguments"
        )
    results = list(map(_detached, result if isinstance(result, tuple | list) else [result]))
    if len(results) != result_count:
        raise ExecutionError(
            f"its function must return {result_count} array(s), but returned {len(results)} values"
        )
    return results


def _detached(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_detached(item) for item in value]
    array = view_as_array(value)
    return value if array is None else np.array(array, array.dtype.newbyteorder("="), order="C")


def _canonical_name(operator: object) -> str:
    # Where a torch.library.custom_op, an OpOverloadPacket and an OpOverload keep their names.
    attributes = ("_qualname", "_qualified_op_name", "_name")
    candidates = (operator, *(getattr(operator, attribute, None) for attribute in attributes))
    name = next((candidate for candidate in candidates if isinstance(candidate, str)), "")
    name = name.removeprefix("torch.ops.")
    namespace, _, rest = name.partition("::" if "::" in name else ".")
    if not namespace or not rest:
        raise InputError(f'{operator!r} does not name an operator. Write it as "mylib::foo".')
    return f"{namespace}::{rest.removesuffix('.default')}"
