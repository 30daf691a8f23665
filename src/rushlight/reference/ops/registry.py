"""The table of NumPy operators.

An operator takes its ATen schema's arguments by position, keyword-only ones included. Tensors are
arrays, lists are lists or tuples, and a dtype is a ScalarType code or a NumPy dtype. It returns
one value, None, or a tuple of several. Only views and in-place operators return an operand's
memory.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import numpy as np

Implementation = TypeVar("Implementation", bound=Callable[..., Any])


class Table(dict[str, Callable[..., Any]]):
    """Implementations by qualified name."""

    def operator(self, *names: str) -> Callable[[Implementation], Implementation]:
        """Registers a function under names such as "add.Tensor", in "aten::" unless they say."""

        def register(implementation: Implementation) -> Implementation:
            self.primitive(*names)(_like_aten(implementation))
            return implementation

        return register

    def primitive(self, *names: str) -> Callable[[Implementation], Implementation]:
        """Registers a function that does no arithmetic in NumPy, and so can be called as it is."""

        def register(implementation: Implementation) -> Implementation:
            for name in map(qualified, names):
                if self.setdefault(name, implementation) is not implementation:
                    raise ValueError(f"{name} is registered twice")
            return implementation

        return register


OPERATORS = Table()
operator = OPERATORS.operator


def qualified(name: str) -> str:
    return name if "::" in name else f"aten::{name}"


def _like_aten(implementation: Callable[..., Any]) -> Callable[..., Any]:
    """ATen overflows without a warning, and a result with no dimensions is still a tensor."""

    @wraps(implementation)
    def run(*arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            result = implementation(*arguments)
        return tuple(map(_boxed, result)) if isinstance(result, tuple) else _boxed(result)

    return run


def _boxed(result: Any) -> Any:
    return np.asarray(result) if isinstance(result, np.generic) else result
