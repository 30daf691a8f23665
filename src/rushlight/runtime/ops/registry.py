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

OPERATORS: dict[str, Callable[..., Any]] = {}


def operator(*names: str) -> Callable[[Implementation], Implementation]:
    """Registers a function under names such as "add.Tensor", in "aten::" unless they say."""

    def register(implementation: Implementation) -> Implementation:
        for name in names:
            OPERATORS[name if "::" in name else f"aten::{name}"] = _like_aten(implementation)
        return implementation

    return register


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
