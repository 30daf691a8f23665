"""kernel_abi.h as cffi sees it."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

from rushlight.runtime.backends.base import Pointer
from rushlight.runtime.backends.kernels.generated import kernel_ffi

ffi: Any = kernel_ffi.ffi

ABI_VERSION: int = ffi.integer_const("RL_ABI_VERSION")
OK: int = ffi.integer_const("RL_OK")
OUT_OF_MEMORY: int = ffi.integer_const("RL_OUT_OF_MEMORY")
CANCELLED: int = ffi.integer_const("RL_CANCELLED")


class ContextStruct(Protocol):
    """What changes in an rl_context from call to call."""

    pool: Pointer
    parallel_for: Pointer
    externals: Pointer
    observe: Pointer
    details: Sequence[int]


Entry: TypeAlias = Callable[[ContextStruct], int]
