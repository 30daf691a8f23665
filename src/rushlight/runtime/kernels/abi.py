"""kernel_abi.h as cffi sees it."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

from rushlight.runtime.backends.base import Pointer
from rushlight.runtime.kernels.generated import kernel_ffi

ffi: Any = kernel_ffi.ffi

process: Any = ffi.dlopen(None)
"""The header's constants, and the dynamic linker. cffi's own dlopen never unloads a library."""

ABI_VERSION: int = process.RL_ABI_VERSION
OK: int = process.RL_OK
OUT_OF_MEMORY: int = process.RL_OUT_OF_MEMORY


class ContextStruct(Protocol):
    """What changes in an rl_context from call to call."""

    pool: Pointer
    parallel_for: Pointer
    externals: Pointer
    observe: Pointer
    details: Sequence[int]


Entry: TypeAlias = Callable[[ContextStruct], int]
