"""Counts every array that NumPy makes during a load or a call, and hands it out zeroed.

NumPy lets each context choose its allocator. Ours is the core's meter.c.
"""

import ctypes
from collections.abc import Callable
from contextvars import copy_context
from functools import cache
from importlib import import_module
from typing import TypeVar

from rushlight.errors import ExecutionError, FileError
from rushlight.runtime.budget import Budget, in_force
from rushlight.runtime.library import ffi, open_library

Result = TypeVar("Result")

_SET_HANDLER = 304
"""The place of PyDataMem_SetHandler in NumPy's table of C functions."""
_FUNCTIONS = ("malloc", "calloc", "realloc", "free")
_CAPSULE_NAME = b"mem_handler"
_POINTER, _OBJECT = ctypes.c_void_p, ctypes.py_object


class _Handler(ctypes.Structure):
    """NumPy's PyDataMem_Handler."""

    _fields_ = (
        ("name", ctypes.c_char * 127),
        ("version", ctypes.c_uint8),
        ("meter", _POINTER),
        *((name, _POINTER) for name in _FUNCTIONS),
    )


class _Meter(ctypes.Structure):
    """An rl_meter."""

    _fields_ = (
        ("budget", _POINTER),
        *((name, ctypes.c_int64) for name in ("call", "taken", "refused")),
    )


_idle: list[tuple[_Meter, object]] = []
"""Each with its handler, in a capsule."""


def metered(budget: Budget | None, use: Callable[..., Result], *arguments: object) -> Result:
    """Calls a function with a budget in force."""
    if budget is None:
        return use(*arguments)
    # In a context of its own, so that not even a Ctrl-C can leave the caller's arrays capped.
    return copy_context().run(_metered, budget, use, arguments)


def _metered(budget: Budget, use: Callable[..., Result], arguments: tuple[object, ...]) -> Result:
    in_force.set(budget)
    meter, handler = loan = _borrow_meter()
    try:
        meter.budget = int(ffi.cast("uintptr_t", budget.counts))
        _handler_setter()(handler)
        return use(*arguments)
    except (MemoryError, ExecutionError, FileError) as error:
        budget.drop_idle_memory()  # which may be why it failed
        if meter.refused:
            raise budget.refusal(meter.refused) from error
        raise
    finally:
        meter.budget = None
        budget.take(-meter.taken)
        meter.call += 1
        meter.taken = meter.refused = 0
        _idle.append(loan)


def _borrow_meter() -> tuple[_Meter, object]:
    try:
        return _idle.pop()
    except IndexError:
        pass
    library = open_library()
    meter = _Meter()
    functions = (ctypes.cast(library[f"rl_meter_{name}"], _POINTER) for name in _FUNCTIONS)
    handler = _Handler(b"rushlight", 1, ctypes.addressof(meter), *functions)
    # An array uses these when it is freed, which may be after this module has been.
    _python("Py_IncRef", None, _OBJECT)((meter, handler, _CAPSULE_NAME))
    new_capsule = _python("PyCapsule_New", _OBJECT, _POINTER, ctypes.c_char_p, _POINTER)
    return meter, new_capsule(ctypes.addressof(handler), _CAPSULE_NAME, None)


@cache
def _handler_setter() -> Callable[[object], object]:
    capsule = import_module("numpy._core._multiarray_umath")._ARRAY_API
    open_capsule = _python("PyCapsule_GetPointer", _POINTER, _OBJECT, ctypes.c_char_p)
    table = ctypes.cast(_POINTER(open_capsule(capsule, None)), ctypes.POINTER(_POINTER))
    return ctypes.PYFUNCTYPE(_OBJECT, _OBJECT)(table[_SET_HANDLER])


def _python(name: str, result: type | None, *arguments: type) -> Callable[..., int]:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))
