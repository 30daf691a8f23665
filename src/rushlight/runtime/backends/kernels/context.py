"""The argument block and the working memory of one call to a kernel."""

import contextvars
import threading
from collections.abc import MutableSequence
from typing import Any

from rushlight.format.dtypes import UINT8, Array
from rushlight.format.program import Signature
from rushlight.reference.cancellation import NEVER
from rushlight.reference.draws import new_seed
from rushlight.runtime import buffers
from rushlight.runtime.backends.base import Pointer
from rushlight.runtime.backends.kernels.abi import (
    ABI_VERSION,
    OK,
    OUT_OF_MEMORY,
    ContextStruct,
    ffi,
)
from rushlight.runtime.backends.kernels.pool import ThreadPool
from rushlight.runtime.budget import Budget, Claim

_this_thread = threading.local()


class Host:
    """What a kernel's calls back into Python need."""

    __slots__ = ("arrays", "cancellation", "claim")

    def __init__(self, budget: Budget | None) -> None:
        self.arrays: dict[int, Array] = {}
        """The blocks' memory."""
        self.claim, self.cancellation = Claim(budget), NEVER


class Context:
    """An rl_context, prepared once. It keeps its blocks from call to call."""

    __slots__ = ("_blocks", "_handle", "host", "inputs", "outputs", "sizes", "struct")
    inputs: MutableSequence[Pointer]
    outputs: MutableSequence[Pointer]
    sizes: MutableSequence[int]

    def __init__(
        self,
        signature: Signature,
        block_count: int,
        parameters: Pointer,
        pool: ThreadPool,
        budget: Budget | None,
    ) -> None:
        symbol_count = len(signature.symbols) + len(signature.discovered)
        struct = ffi.new("rl_context *", {"abi_version": ABI_VERSION, "reserve": _reserve})
        struct.threads, struct.parallel_for = pool.threads, pool.parallel_for
        struct.parameters, struct.seed = parameters, new_seed()
        struct.is_cancelled = _is_cancelled
        self.host = Host(budget)
        # A struct does not keep alive what it points to.
        struct.inputs = self.inputs = ffi.new("void *[]", len(signature.inputs))
        struct.outputs = self.outputs = ffi.new("void *[]", len(signature.outputs))
        struct.sizes = self.sizes = ffi.new("int64_t[]", symbol_count)
        struct.blocks = self._blocks = ffi.new("rl_block[]", block_count)
        struct.host = self._handle = ffi.new_handle(self.host)
        self.struct: ContextStruct = struct


def take_failure() -> BaseException | None:
    """What was raised when a kernel on this thread last called back into Python."""
    failure: BaseException | None = vars(_this_thread).pop("failure", None)
    return failure


def note_failure(_kind: object, error: BaseException, _traceback: object) -> None:
    _this_thread.failure = error


def _grow_block(context: Any, index: int, size: int) -> int:
    host: Host = ffi.from_handle(context.host)
    block = context.blocks[index]
    host.claim.resize(host.claim.nbytes + size - block.capacity)
    block.data, block.capacity = ffi.NULL, 0
    host.arrays.pop(index, None)  # free the old memory first
    # It is claimed already, so it is made where no meter counts it again.
    array = host.arrays[index] = contextvars.Context().run(buffers.allocate, (size,), UINT8, True)
    block.data, block.capacity = ffi.from_buffer(array), size
    return OK


def _check_cancellation(context: Any) -> int:
    """Python handles signals between instructions, so a Ctrl-C is raised in here too."""
    ffi.from_handle(context.host).cancellation.check()
    return 0


_IS_CANCELLED = "int32_t(rl_context *)"
_is_cancelled = ffi.callback(_IS_CANCELLED, _check_cancellation, error=1, onerror=note_failure)
_RESERVE = "int32_t(rl_context *, int32_t, int64_t)"
_reserve = ffi.callback(_RESERVE, _grow_block, error=OUT_OF_MEMORY, onerror=note_failure)
