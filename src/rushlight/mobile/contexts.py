"""XNNPACK's prepacked layers as functions of arrays. A call may raise Declined.

Each is a program of one region, which the core binds with the layer's own arrays for its weights.
"""

import math
from collections.abc import Sequence

import numpy as np

from rushlight.errors import InputError
from rushlight.format.alignment import aligned_bytes
from rushlight.format.dtypes import FLOAT32, Array
from rushlight.format.opcodes import Instruction, Opcode
from rushlight.format.program import (
    Function,
    Handle,
    KernelId,
    Method,
    ProgramFile,
    Signature,
    SymbolSpec,
    TensorSpec,
    Tree,
    TreeKind,
    Weight,
)
from rushlight.format.steps import OVER_READ_BYTES
from rushlight.format.windows import Axis
from rushlight.format.xnnpack import Kind, Layer, encode
from rushlight.runtime.backends.base import Declined, Unavailable
from rushlight.runtime.binding.file import Terms
from rushlight.runtime.binding.models import Clones
from rushlight.runtime.budget import in_force
from rushlight.runtime.library import ffi, open_core
from rushlight.runtime.loader import in_core
from rushlight.runtime.trust import FORBIDDEN

Shape = tuple[int, ...]


class Context:
    """One weight, with its bias and a clamp, that serves inputs of any shape."""

    def __init__(self, layer: Layer, arrays: Sequence[Array], threads: int) -> None:
        self._threads, self._budget = threads, in_force.get()
        self.set_state(layer, arrays)

    def get_state(self) -> tuple[Layer, Sequence[Array]]:
        """What a file holds. None of it depends on the CPU, or on XNNPACK's version."""
        return self._layer, self._arrays

    def set_state(self, layer: Layer, arrays: Sequence[Array]) -> None:
        """Raises Unavailable if there is no library."""
        arrays = [np.require(array, None, ("C", "A")) for array in arrays]
        program = _program_of(layer, arrays[0].ndim, len(arrays))
        file = in_core(program, self._threads)
        file.lend_weights(arrays)
        model = file.bind(program, Terms(FORBIDDEN, budget=self._budget, is_interpreted=True))
        if reason := model.tier_of(0)[1]:
            raise Unavailable(reason)
        self._layer, self._arrays, self._clones = layer, arrays, Clones(model, None, None)

    def _apply(self, x: Array, result_shape: Shape) -> Array:
        if not x.size:
            raise Declined
        given, result = _padded(x.shape), _padded(result_shape)
        given[...] = x
        sizes, rank, core = ffi.new("int64_t[]", [*x.shape, *result_shape]), x.ndim, open_core()
        ends = (ffi.from_buffer(given), sizes), (ffi.from_buffer(result), sizes + rank)
        fields = [(*end, rank, core.RUSHLIGHT_FLOAT32) for end in ends]
        tensors = ffi.new("rl_tensor[]", [*fields, *((sizes + n,) for n in range(2 * rank))])
        model = self._clones.take()
        try:
            status = core.rl_call_object(model.pointer, 0, tensors)
            if status == core.RL_DECLINED:
                raise Declined
            model.check(status)
        finally:
            self._clones.idle.append(model)
        return result

    def _refusal(self, x: Array) -> InputError:
        return InputError(
            f"A {type(self).__name__} with a weight of shape {self._arrays[0].shape} cannot take "
            f"{x.dtype} {x.shape}. Give float32 of a shape that PyTorch's layer accepts."
        )


class LinearContext(Context):
    def __call__(self, x: Array) -> Array:
        outputs, inputs = self._arrays[0].shape
        if x.shape[-1:] != (inputs,):
            raise self._refusal(x)
        rows = x.reshape(-1, inputs)
        return self._apply(rows, (len(rows), outputs)).reshape(*x.shape[:-1], outputs)


class ConvolutionContext(Context):
    def __call__(self, x: Array) -> Array:
        """Takes and gives channels first, as PyTorch does, with a batch or without."""
        if x.ndim not in (3, 4):
            raise self._refusal(x)
        pixels = np.moveaxis(x if x.ndim == 4 else x[None], 1, -1)
        if (shape := self._result_shape(pixels.shape)) is None or min(shape[1:]) < 1:
            raise self._refusal(x)
        result = np.moveaxis(self._apply(pixels, shape), -1, 1)
        return np.ascontiguousarray(result if x.ndim == 4 else result[0])

    def _result_shape(self, x: Shape) -> Shape | None:
        s, (whole, in_group, *kernel) = self._layer.settings, self._arrays[0].shape
        axes = map(Axis, kernel, s.stride, s.dilation, s.before, s.after)
        inputs, outputs = in_group * s.groups, whole
        if self._layer.kind is Kind.TRANSPOSED_CONVOLUTION:
            inputs, outputs = outputs, inputs
            sizes = map(int.__add__, map(Axis.extent, axes, x[1:3]), s.output_padding)
        else:
            sizes = map(Axis.positions, axes, x[1:3])
        return (x[0], *sizes, outputs) if x[3] == inputs and whole % s.groups == 0 else None


def _padded(shape: Shape) -> Array:
    """Memory that XNNPACK may read a little beyond."""
    size = math.prod(shape) * FLOAT32.itemsize
    return aligned_bytes(size + OVER_READ_BYTES)[:size].view(FLOAT32).reshape(shape)


def _program_of(layer: Layer, rank: int, weight_count: int) -> ProgramFile:
    """Every size of its input and its result is a symbol. Its bytecode never runs."""
    x, y = (TensorSpec(name, FLOAT32, tuple(f"{name}{n}" for n in range(rank))) for name in "xy")
    symbols = tuple(SymbolSpec(str(size), 0, None) for size in (*x.shape, *y.shape))
    signature, kernel = (
        Signature((x,), symbols, (y,)),
        KernelId("a prepacked layer", "1", "run", ""),
    )
    parameters = tuple(range(weight_count))
    handle = Handle("xnnpack", kernel, signature, parameters, payload=encode(layer))
    code = (*[Instruction(Opcode.DROP)] * len(symbols), Instruction(Opcode.RET))
    function = Function("run", 1 + len(symbols), 1, 0, code, (), (), handle=handle)
    weights = (Weight("weight", (0,), np.empty(0, FLOAT32)),) * weight_count
    leaf = Tree(TreeKind.TENSOR, index=0)
    method = Method("run", 0, (), signature, Tree(TreeKind.DICT, (leaf,), ("x",)), leaf)
    return ProgramFile(kernel.model, kernel.version, (method,), (function,), weights)
