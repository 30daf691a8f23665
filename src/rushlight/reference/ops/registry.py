"""The table of NumPy operators.

An operator takes its ATen schema's arguments by position, keyword-only ones included. Tensors are
arrays, lists are lists or tuples, and a dtype is a ScalarType code or a NumPy dtype. It returns
one value, None, or a tuple of several. Only views and in-place operators return an operand's
memory.
"""

from collections.abc import Callable
from functools import wraps
from typing import TypeAlias, TypeVar

import numpy as np

Implementation: TypeAlias = Callable[..., object]
Registered = TypeVar("Registered", bound=Implementation)


class Table(dict[str, Implementation]):
    """Implementations by qualified name."""

    def operator(self, *names: str) -> Callable[[Registered], Registered]:
        """Registers a function under names such as "add.Tensor", in "aten::" unless they say."""

        def register(implementation: Registered) -> Registered:
            self.primitive(*names)(_like_aten(implementation))
            return implementation

        return register

    def primitive(self, *names: str) -> Callable[[Registered], Registered]:
        """Registers a function that is to be called as it is."""

        def register(implementation: Registered) -> Registered:
            for name in map(qualified, names):
                if self.setdefault(name, implementation) is not implementation:
                    raise ValueError(f"{name} is registered twice")
            return implementation

        return register


OPERATORS = Table()
operator, primitive = OPERATORS.operator, OPERATORS.primitive


def qualified(name: str) -> str:
    return name if "::" in name else f"aten::{name}"


def _like_aten(implementation: Implementation) -> Implementation:
    """ATen overflows without a warning, and a result with no dimensions is still a tensor."""

    @wraps(implementation)
    def run(*arguments: object) -> object:
        with np.errstate(all="ignore"):
            result = implementation(*arguments)
        return tuple(map(_boxed, result)) if isinstance(result, tuple) else _boxed(result)

    return run


def _boxed(result: object) -> object:
    return np.asarray(result) if isinstance(result, np.generic) else result
