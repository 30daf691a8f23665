"""Ways to put one function in another's place for a while."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import wraps
from threading import get_ident
from types import FunctionType
from typing import TypeVar

import torch

Function = Callable[..., object]
Replacements = Iterator[AbstractContextManager[object]]
_StandIn = TypeVar("_StandIn", bound=Function)

_STAND_INS: dict[Function, Function] = {}


def stands_in_for(*functions: Function) -> Callable[[_StandIn], _StandIn]:
    """For PyTorch's tensor functions. A stand-in that gives None leaves the call to PyTorch."""

    def register(stand_in: _StandIn) -> _StandIn:
        _STAND_INS.update(dict.fromkeys(functions, stand_in))
        return stand_in

    return register


class ReplacedOperators(torch.overrides.TorchFunctionMode):
    def __torch_function__(
        self,
        func: Function,
        types: object,
        args: Sequence[object] = (),
        kwargs: dict[str, object] | None = None,
    ) -> object:
        kwargs = kwargs or {}
        result = _STAND_INS[func](*args, **kwargs) if func in _STAND_INS else None
        return func(*args, **kwargs) if result is None else result


@contextmanager
def replaced_attributes(module: torch.nn.Module, **attributes: object) -> Iterator[None]:
    """They hide the module's methods and buffers of the same names."""
    vars(module).update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            vars(module).pop(name, None)


@contextmanager
def replaced_method(owner: object, name: str, stand_in: Function) -> Iterator[None]:
    """The stand-in gets the original, and then the arguments."""
    original = getattr(owner, name)
    setattr(owner, name, wraps(original)(_in_this_thread(stand_in, original)))
    try:
        yield
    finally:
        setattr(owner, name, original)


def replaced_if_present(
    owner: object, name: str, stand_in: Function
) -> AbstractContextManager[None]:
    return replaced_method(owner, name, stand_in) if hasattr(owner, name) else nullcontext()


@contextmanager
def replaced(function: Function, stand_in: Function) -> Iterator[None]:
    """Likewise for a Python function, which a model may have imported under any name."""
    function = inspect.unwrap(function)
    code, keywords = function.__code__, function.__kwdefaults__
    original = FunctionType(code, function.__globals__, argdefs=function.__defaults__)
    original.__kwdefaults__ = keywords
    function.__kwdefaults__ = {**(keywords or {}), "_target": _in_this_thread(stand_in, original)}
    function.__code__ = _relay.__code__
    try:
        yield
    finally:
        function.__code__ = code
        function.__kwdefaults__ = keywords


def _in_this_thread(stand_in: Function, original: Function) -> Function:
    tracing_thread = get_ident()

    def choose(*args: object, **kwargs: object) -> object:
        # Dynamo, which traces branches and loops, cannot ask which thread it is in.
        is_traced = torch.compiler.is_dynamo_compiling() or get_ident() == tracing_thread
        return stand_in(original, *args, **kwargs) if is_traced else original(*args, **kwargs)

    return choose


def _relay(*args: object, _target: Function, **kwargs: object) -> object:
    return _target(*args, **kwargs)
