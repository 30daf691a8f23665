"""Python's `int`, `min` and `max` in forms that keep a size dynamic.

The built-in ones must decide at once, so int(height * 0.7) holds only for the example's result.
"""

import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial, reduce
from typing import Any

import torch

_SYMBOLIC = (torch.SymInt, torch.SymFloat)


class _LikeInt(type):
    def __call__(cls, *args: Any, **kwargs: int) -> object:
        if len(args) == 1 and isinstance(args[0], _SYMBOLIC):
            return torch.sym_int(args[0])
        return int(*args, **kwargs)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, int | torch.SymInt)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is int

    def __hash__(cls) -> int:
        return hash(int)


class _Int(int, metaclass=_LikeInt):
    pass


def _extreme(
    builtin: Callable[..., object], symbolic: Callable[..., object], *args: object, **kwargs: object
) -> object:
    numbers = args[0] if len(args) == 1 and isinstance(args[0], tuple | list) else args
    are_numbers = all(isinstance(number, (int, float, *_SYMBOLIC)) for number in numbers)
    if kwargs or not are_numbers or not any(isinstance(number, _SYMBOLIC) for number in numbers):
        return builtin(*args, **kwargs)
    return reduce(symbolic, numbers)


_STAND_INS = {
    "int": _Int,
    "min": partial(_extreme, min, torch.sym_min),
    "max": partial(_extreme, max, torch.sym_max),
}


@contextmanager
def symbolic_arithmetic(files: Collection[str]) -> Iterator[None]:
    """Hides the built-ins in these source files only."""
    with ExitStack() as stack:
        for module in list(sys.modules.values()):
            namespace = getattr(module, "__dict__", {})
            if namespace.get("__file__") in files:
                for name in _STAND_INS.keys() - namespace.keys():
                    namespace[name] = _STAND_INS[name]
                    stack.callback(namespace.pop, name, None)
        yield
