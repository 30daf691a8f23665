"""The argument block and the working memory of one call to a kernel."""

import threading
from typing import Any

from rushlight.format.dtypes import UINT8, Array
from rushlight.format.program import Handle
from rushlight.reference.draws import new_seed
from rushlight.runtime import buffers
from rushlight.runtime.backends.native.abi import ABI_VERSION, OK, OUT_OF_MEMORY, ffi
from rushlight.runtime.backends.native.pool import ThreadPool

_this_thread = threading.local()


class Context:
    """An rl_context, prepared once. It keeps its blocks from call to call."""

    __slots__ = ("_blocks", "_host", "inputs", "outputs", "sizes", "struct")

    def __init__(self, handle: Handle, parameters: Any, pool: ThreadPool) -> None:
        signature, block_count = handle.signature, handle.memory.block_count
        self.inputs = ffi.new("void *[]", len(signature.inputs))
        self.outputs = ffi.new("void *[]", len(signature.outputs))
        self.sizes = ffi.new("int64_t[]", len(signature.symbols) + len(signature.discovered))
        self._blocks = ffi.new("rl_block[]", block_count)
        self._host = ffi.new_handle([None] * block_count)  # the arrays behind the blocks
        self.struct = ffi.new(
            "rl_context *",
            {
                "abi_version": ABI_VERSION,
                "threads": pool.threads,
                "parallel_for": pool.parallel_for,
                "parameters": parameters,
                "inputs": self.inputs,
                "outputs": self.outputs,
                "sizes": self.sizes,
                "blocks": self._blocks,
                "reserve": _reserve,
                "seed": new_seed(),
                "host": self._host,
            },
        )


def take_failure() -> BaseException | None:
    """What was raised when a kernel on this thread last called back into Python."""
    failure: BaseException | None = vars(_this_thread).pop("failure", None)
    return failure


def note_failure(_kind: object, error: BaseException, _traceback: object) -> None:
    _this_thread.failure = error


def _grow_block(context: Any, index: int, size: int) -> int:
    arrays: list[Array | None] = ffi.from_handle(context.host)
    arrays[index], block = None, context.blocks[index]  # free the old memory first
    block.data, block.capacity = ffi.NULL, 0
    arrays[index] = array = buffers.allocate((size,), UINT8, True)
    block.data, block.capacity = ffi.from_buffer(array), size
    return OK


_reserve = ffi.callback(
    "int32_t(rl_context *, int32_t, int64_t)",
    _grow_block,
    error=OUT_OF_MEMORY,
    onerror=note_failure,
)
