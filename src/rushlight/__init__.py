"""Compile a PyTorch model to one file, and run it on a device without PyTorch."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from rushlight.errors import (
    BackendError,
    CancelledError,
    CompileError,
    CompileWarning,
    ExecutionError,
    FallbackWarning,
    FileError,
    InputError,
    MismatchError,
    MissingDependencyError,
    RushlightError,
    StateError,
    UnsupportedOperatorError,
)
from rushlight.loading import inspect, load
from rushlight.runtime.c_operator import COperator
from rushlight.runtime.custom_ops import register_op
from rushlight.runtime.device_array import DeviceArray
from rushlight.runtime.model import Model

__version__ = "0.1.0"

__all__ = [
    "BackendError",
    "COperator",
    "CancelledError",
    "Chat",
    "CompileError",
    "CompileWarning",
    "DeviceArray",
    "ExecutionError",
    "FallbackWarning",
    "FileError",
    "Generation",
    "InputError",
    "MismatchError",
    "MissingDependencyError",
    "Model",
    "Program",
    "RushlightError",
    "StateError",
    "UnsupportedOperatorError",
    "compile",
    "generate",
    "inspect",
    "load",
    "predict",
    "register_op",
]

# A device never needs the compiler, and may not generate, so these are imported on first use.
_LAZY = {
    "compile": "rushlight.compiler.pipeline",
    "Program": "rushlight.compiler.program",
    "generate": "rushlight.tasks.generation.request",
    "predict": "rushlight.tasks.predict",
    "Generation": "rushlight.tasks.generation.stream",
    "Chat": "rushlight.tasks.generation.conversation",
}

if TYPE_CHECKING:
    from rushlight.compiler.pipeline import compile
    from rushlight.compiler.program import Program
    from rushlight.tasks.generation.conversation import Chat
    from rushlight.tasks.generation.request import generate
    from rushlight.tasks.generation.stream import Generation
    from rushlight.tasks.predict import predict
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'rushlight' has no attribute {name!r}")
        return getattr(_import_module(_LAZY[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY})
