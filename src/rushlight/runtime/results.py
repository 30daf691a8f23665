"""Arranges a method's flat outputs as the module returned them."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from operator import itemgetter
from typing import ClassVar, Self

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import Array
from rushlight.format.program import Method, Signature, Tree, TreeKind
from rushlight.format.sizes import evaluate
from rushlight.reference.interpreter import Stack

_TENSOR = TreeKind.TENSOR


class NamedResult(tuple[object, ...]):
    """Stands in for a named tuple. collections.namedtuple would pass a file's text to eval."""

    __slots__ = ()
    _fields: ClassVar[tuple[str, ...]] = ()

    def __new__(cls, *values: object) -> Self:
        return super().__new__(cls, values)

    @classmethod
    def _make(cls, values: Iterable[object]) -> Self:
        return cls(*values)

    def _asdict(self) -> dict[str, object]:
        return dict(zip(self._fields, self, strict=True))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self._asdict().items())
        return f"{type(self).__name__}({fields})"

    def __reduce__(self) -> tuple[object, ...]:
        return named_result, (type(self).__name__, self._fields, tuple(self))


@lru_cache(maxsize=256)
def _named_result_type(name: str, fields: tuple[str, ...]) -> type[NamedResult]:
    members = {
        field: property(itemgetter(position))
        for position, field in enumerate(fields)
        if field.isidentifier() and not field.startswith("_")
    }
    name = name if name.isidentifier() else "Result"
    return type(name, (NamedResult,), {"__slots__": (), "_fields": fields, **members})


def named_result(name: str, fields: tuple[str, ...], values: Iterable[object]) -> NamedResult:
    return _named_result_type(name, fields)(*values)


def build_result(
    method: Method, outputs: Stack, symbols: Mapping[str, int], taken: set[int]
) -> object:
    """`taken` holds the ids of the arrays that the caller or the model already has."""
    if method.signature.discovered:
        symbols = _with_discovered(method.signature, outputs, symbols)
    return _build(method.result, outputs, symbols, taken)


def is_port(tree: Tree) -> bool:
    """Whether the core has an output for this part of a result."""
    is_number = tree.kind == TreeKind.CONSTANT and isinstance(tree.value, int | float)
    return is_number or tree.kind in (_TENSOR, TreeKind.SIZE)


def arrange_ports(tree: Tree, ports: Iterator[object]) -> object:
    if is_port(tree):
        return next(ports)
    return container_of(tree, [arrange_ports(child, ports) for child in tree.children])


def check_outputs(signature: Signature, outputs: Stack, symbols: Mapping[str, int]) -> None:
    """Holds outputs to the signature, where code that is not ours had a part in them."""
    symbols = _with_discovered(signature, outputs, symbols)
    for position, (spec, value) in enumerate(zip(signature.outputs, outputs, strict=False)):
        shape = tuple(evaluate(size, symbols) for size in spec.shape)
        is_array = hasattr(value, "dtype")
        if not (spec.is_scalar or (is_array and (value.dtype, value.shape) == (spec.dtype, shape))):
            found = f"{value.dtype} {value.shape}" if is_array else type(value).__name__
            raise ExecutionError(
                f"Output {position} is {found}, but the model was compiled for {spec.dtype} "
                f"{shape}. A custom operator must return the dtypes and shapes that it did then."
            )


def _with_discovered(
    signature: Signature, outputs: Stack, symbols: Mapping[str, int]
) -> dict[str, int]:
    found = outputs[len(signature.outputs) :]
    return {**symbols, **dict(zip(signature.discovered, found, strict=True))}


def _build(tree: Tree, outputs: Stack, symbols: Mapping[str, int], taken: set[int]) -> object:
    if tree.kind == _TENSOR:
        value = outputs[tree.index]
        return _unshared(value, taken) if isinstance(value, np.ndarray) else value
    if tree.kind == TreeKind.SIZE:
        try:
            return evaluate(tree.size, symbols)
        except ZeroDivisionError:
            raise ExecutionError("An integer result divides by zero.") from None
    return container_of(tree, [_build(child, outputs, symbols, taken) for child in tree.children])


def container_of(tree: Tree, items: list[object]) -> object:
    match tree.kind:
        case TreeKind.TUPLE:
            return tuple(items)
        case TreeKind.DICT:
            return dict(zip(tree.keys, items, strict=True))
        case TreeKind.LIST:
            return items
        case TreeKind.NAMED_TUPLE:
            return named_result(str(tree.value), tuple(map(str, tree.keys)), items)
    return tree.value


def _unshared(array: Array, taken: set[int]) -> Array:
    """The array itself if nobody else can reach its memory, and otherwise a copy."""
    if array.base is not None or not array.flags.carray or id(array) in taken:
        return array.copy()
    taken.add(id(array))
    return array
