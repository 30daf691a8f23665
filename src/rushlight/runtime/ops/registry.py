"""The table of NumPy operators.

An operator takes its ATen schema's arguments by position, keyword-only ones included. Tensors are
arrays, lists are lists or tuples, and a dtype is a ScalarType code or a NumPy dtype. It returns
one value, None, or a tuple of several.
"""

from collections.abc import Callable
from typing import Any, TypeVar

Implementation = TypeVar("Implementation", bound=Callable[..., Any])

OPERATORS: dict[str, Callable[..., Any]] = {}


def operator(*names: str) -> Callable[[Implementation], Implementation]:
    """Registers a function under names such as "add.Tensor", in "aten::" unless they say."""

    def register(implementation: Implementation) -> Implementation:
        for name in names:
            OPERATORS[name if "::" in name else f"aten::{name}"] = implementation
        return implementation

    return register
