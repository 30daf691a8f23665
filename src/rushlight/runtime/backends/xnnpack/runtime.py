"""The wrapper that owns one XNNPACK runtime."""

import math
import os
import weakref
from collections.abc import Callable, Sequence

import numpy as np

from rushlight.format.dtypes import FLOAT32, Array
from rushlight.format.program import Weight
from rushlight.format.xnnpack import CONVOLUTIONS, LAYERS, MAX_RANK, POOLS, Graph, Kind
from rushlight.runtime.backends.base import Declined, External, Pointer
from rushlight.runtime.backends.xnnpack.library import Library, Refused, check, ffi
from rushlight.runtime.backends.xnnpack.pool import Pool
from rushlight.runtime.backends.xnnpack.subgraph import Subgraph, padded
from rushlight.runtime.backends.xnnpack.validation import Shape
from rushlight.runtime.budget import Claim, in_force

_FINALIZE_SOFTLY = 1
_POINTER_BYTES, _WIDEST_TILE = 8, 64


class WeightsCache:
    """Lets the runtimes of one graph share their packed weights."""

    def __init__(self, library: Library) -> None:
        self._library, self._is_full = library, False
        self.pointer = library.create("xnn_create_weights_cache")
        _free_with(self, library.c.xnn_delete_weights_cache, self.pointer)

    def close_to_new_weights(self) -> None:
        """A runtime cannot run before this, since a cache that grows may move."""
        if not self._is_full:
            self._library.call("xnn_finalize_weights_cache", self.pointer, _FINALIZE_SOFTLY)
            self._is_full = True


class Runtime:
    """A graph with its weights packed, ready to run at one size. It is not re-entrant."""

    def __init__(
        self,
        library: Library,
        pool: Pool,
        graph: Graph,
        shapes: Sequence[Shape],
        weights: Sequence[Weight],
        cache: WeightsCache | None = None,
    ) -> None:
        self._library, c = library, library.c
        self._claim = Claim(in_force.get(), _most_bytes(graph, shapes))
        subgraph = Subgraph(library, graph, shapes, weights)
        if cache is None:
            pointer = library.create("xnn_create_runtime_v2", subgraph.pointer, pool.pointer, 0)
        else:
            arguments = subgraph.pointer, cache.pointer, pool.pointer, 0
            pointer = library.create("xnn_create_runtime_v3", *arguments)
        _free_with(self, c.xnn_delete_runtime, pointer, pool, cache, subgraph.constants)
        if cache is not None:
            cache.close_to_new_weights()

        count = len(graph.inputs) + len(graph.outputs)
        self._bindings = ffi.new("rl_xnn_binding[]", [(n, ffi.NULL) for n in range(count)])
        setup = c.xnn_setup_runtime_v2 if library.can_reshape else c.xnn_setup_runtime
        state = pointer, setup, c.xnn_invoke_runtime, self._bindings, len(graph.inputs), count
        self._state = ffi.new("rl_xnn_runtime *", state)
        self.external = External("rl_xnn_run", int(ffi.cast("uintptr_t", self._state)))
        self.resize(graph, shapes)

    def resize(self, graph: Graph, shapes: Sequence[Shape]) -> None:
        """Takes new shapes, which a library that cannot reshape allows only at the start."""
        self._claim.resize(max(self._claim.nbytes, _most_bytes(graph, shapes)))
        externals = [shapes[index] for index in (*graph.inputs, *graph.outputs)]
        self.counts = tuple(map(math.prod, externals))
        """How many elements each input and output has."""
        self._buffers: list[Array] = []
        self._state.is_set_up = False
        if not self._library.can_reshape:
            return
        call, pointer = self._library.call, self._state.runtime
        for number, shape in enumerate(externals[: len(graph.inputs)]):
            call("xnn_reshape_external_value", pointer, number, len(shape), shape)
        call("xnn_reshape_runtime", pointer)
        rank, found = ffi.new("size_t *"), ffi.new("size_t[]", 2 * MAX_RANK)
        for number, count in enumerate(self.counts):
            call("xnn_get_external_value_shape", pointer, number, rank, found)
            if math.prod(found[0 : rank[0]]) != count:
                raise Refused("it gives a result another shape than PyTorch does")

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """Gives flat outputs, which the next call overwrites. xnnpack.c does so for kernels."""
        if not self._buffers:
            self._buffers = [padded((count,)) for count in self.counts]
            self._addresses = [ffi.cast("void *", ffi.from_buffer(b)) for b in self._buffers]
        for buffer, array in zip(self._buffers, inputs, strict=False):
            buffer.reshape(array.shape)[...] = array
        _require_finite(self._buffers[: len(inputs)])
        state = self._state
        for binding, address in zip(self._bindings, self._addresses, strict=True):
            if binding.data != address:
                binding.data, state.is_set_up = address, False
        if not state.is_set_up:
            check(state.setup(state.runtime, state.count, self._bindings), "xnn_setup_runtime")
            state.is_set_up = True
        self.invoke()
        return _require_finite(self._buffers[len(inputs) :])

    def invoke(self) -> None:
        check(self._state.invoke(self._state.runtime), "xnn_invoke_runtime")


def _most_bytes(graph: Graph, shapes: Sequence[Shape]) -> int:
    """An estimate, on the high side, since XNNPACK allocates for itself and reports nothing."""
    floats, pointers = sum(map(math.prod, shapes)), 0
    for node in graph.nodes:
        pixels = math.prod(shapes[node.output][:-1])
        if node.kind in CONVOLUTIONS:
            pointers += pixels * math.prod(shapes[node.inputs[1]][2:])
        elif node.kind in POOLS:
            pointers += pixels * math.prod(node.settings.kernel)
        elif node.kind is Kind.RESIZE:
            pointers += pixels * 5  # four corners, and their weights
        if node.kind in LAYERS or node.kind is Kind.BATCH_MATMUL:
            weight = shapes[node.inputs[1]]
            depth = weight[:2] if node.kind is Kind.BATCH_MATMUL else weight[1:]
            floats += _WIDEST_TILE * node.settings.groups * math.prod(depth)  # packing's padding
    return floats * FLOAT32.itemsize + pointers * _POINTER_BYTES


def _require_finite(arrays: list[Array]) -> list[Array]:
    """XNNPACK clamps nearly every result, which turns NaN into a bound or an infinity."""
    if not all(np.isfinite(array).all() for array in arrays):
        raise Declined("a value is NaN or infinite")
    return arrays


def _free_with(
    owner: object, delete: Callable[[Pointer], int], pointer: Pointer, *needed_until_then: object
) -> None:
    def free(process: int, *_: object) -> None:
        # A fork may have copied it in the middle of another thread's call.
        if os.getpid() == process:
            delete(pointer)

    # At exit a daemon thread may still be inside it.
    weakref.finalize(owner, free, os.getpid(), *needed_until_then).atexit = False
