"""Rebuilds a graph as an XNNPACK subgraph."""

import math
from collections.abc import Sequence

import numpy as np

from rushlight.format.alignment import aligned_bytes
from rushlight.format.dtypes import FLOAT32, INT32, Array, DType
from rushlight.format.packing import Grid, unpack_signed
from rushlight.format.program import Weight
from rushlight.format.xnnpack import CLAMPING, CONVOLUTIONS, LAYERS, Graph, Kind, Node
from rushlight.runtime.backends.base import Pointer
from rushlight.runtime.backends.xnnpack.library import Library, Refused, ffi
from rushlight.runtime.backends.xnnpack.validation import Shape
from rushlight.runtime.buffers import release_pages

_OVER_READ_BYTES = 128
_FP32, _INT8, _CHANNELWISE_INT8, _CHANNELWISE_INT32 = 1, 3, 6, 7
_NO_ID = 0xFFFFFFFF
_EXTERNAL_INPUT, _EXTERNAL_OUTPUT = 1, 2
_ALIGN_CORNERS = 8

_NAMES = {
    Kind.CONVOLUTION: "convolution_2d",
    Kind.TRANSPOSED_CONVOLUTION: "deconvolution_2d",
    Kind.MAX_POOL: "max_pooling_2d",
    Kind.AVERAGE_POOL: "average_pooling_2d",
    Kind.GLOBAL_AVERAGE_POOL: "global_average_pooling_2d",
    Kind.RESIZE: "static_resize_bilinear_2d",
    Kind.RESHAPE: "static_reshape",
    Kind.PAD: "static_constant_pad",
    Kind.ADD: "add2",
    Kind.MULTIPLY: "multiply2",
    Kind.MAXIMUM: "maximum2",
    Kind.MINIMUM: "minimum2",
    Kind.ROUND: "bankers_rounding",
    Kind.BATCH_MATMUL: "batch_matrix_multiply",
}


def function_of(kind: Kind) -> str:
    return f"xnn_define_{_NAMES.get(kind, kind.name.lower())}"


def padded(shape: Shape, dtype: DType = FLOAT32) -> Array:
    """Uninitialised memory that XNNPACK may read a little beyond."""
    size = math.prod(shape) * dtype.itemsize
    memory = aligned_bytes(size + _OVER_READ_BYTES)
    memory[size:] = 0
    return memory[:size].view(dtype).reshape(shape)


class Subgraph:
    """Owns an xnn_subgraph_t and the copies of the weights that it points to."""

    def __init__(
        self, library: Library, graph: Graph, shapes: Sequence[Shape], weights: Sequence[Weight]
    ) -> None:
        self._library, self._graph, self._shapes, self._weights = library, graph, shapes, weights
        self.constants: list[Array] = []
        """What a runtime reads in place. Filters and biases it packs, and then does not need."""
        self._unpacked: list[Array] = []
        self._ids: dict[int, int] = {}
        externals = (*graph.inputs, *graph.outputs)
        pointer = library.create("xnn_create_subgraph", len(externals), 0)
        self.pointer = ffi.gc(pointer, library.c.xnn_delete_subgraph)
        for number, index in enumerate(externals):
            flags = _EXTERNAL_INPUT if number < len(graph.inputs) else _EXTERNAL_OUTPUT
            self._ids[index] = self._define_value(shapes[index], ffi.NULL, number, flags)
        for node in graph.nodes:
            self._define_node(node)

    def _define_value(
        self, shape: Shape, data: Pointer, external: int = _NO_ID, flags: int = 0
    ) -> int:
        return self._define("tensor", _FP32, len(shape), shape, data, external, flags)

    def _define(self, kind: str, *arguments: object) -> int:
        made = ffi.new("uint32_t *")
        self._library.call(f"xnn_define_{kind}_value", self.pointer, *arguments, made)
        return int(made[0])

    def _define_result(self, index: int) -> int:
        shape, grid = self._shapes[index], self._graph.values[index].grid
        if grid is None:
            return self._define_value(shape, ffi.NULL)
        signed = _INT8, grid.zero_point - 128, grid.scale
        return self._define("quantized_tensor", *signed, len(shape), shape, ffi.NULL, _NO_ID, 0)

    def _define_integer_weights(self, node: Node, grid: Grid) -> list[int]:
        stored = (self._weights[self._graph.values[i].weight or 0] for i in node.inputs[1:])
        words, scales, bias = (weight.to_array() for weight in stored)
        shape, units = self._shapes[node.inputs[1]], scales * np.float32(grid.scale)
        steps = unpack_signed(words.reshape(shape[0], -1, *shape[2:]), shape[1])
        offsets = np.rint(bias / units.astype(np.float64))
        if not (np.abs(offsets) < 1 << 30).all():
            raise Refused("a bias is too large for its integer sums")

        def define(datatype: int, array: Array, each: Array) -> int:
            data, per_output = padded(array.shape, array.dtype), padded(each.shape)
            data[...], per_output[...] = array, each
            self.constants.append(per_output)
            self._unpacked.append(data)
            layout = ffi.from_buffer("float[]", per_output), data.ndim, 0, data.shape
            place = ffi.from_buffer(data), _NO_ID, 0
            return self._define("channelwise_quantized_tensor", datatype, *layout, *place)

        return [
            define(_CHANNELWISE_INT8, _as_filter(steps.astype(np.int8), node), scales),
            define(_CHANNELWISE_INT32, offsets.astype(INT32), units),
        ]

    def _define_weight(self, node: Node, position: int) -> int:
        index = node.inputs[position]
        value = self._graph.values[index]
        assert value.weight is not None
        weight = self._weights[value.weight]
        array = weight.to_array()
        array = (array.transpose(value.axes) if value.axes else array).reshape(self._shapes[index])
        if node.kind in CONVOLUTIONS and position == 1:
            array = _as_filter(array, node)
        copy = padded(array.shape)
        copy[...] = array
        release_pages(weight.stored)
        (self._unpacked if node.kind in LAYERS else self.constants).append(copy)
        return self._define_value(copy.shape, ffi.from_buffer(copy))

    def _define_node(self, node: Node) -> None:
        if node.kind is Kind.CONVOLUTION and (grid := self._graph.values[node.inputs[0]].grid):
            inputs = [self._ids[node.inputs[0]], *self._define_integer_weights(node, grid)]
        else:
            inputs = [
                self._ids[index] if index in self._ids else self._define_weight(node, position)
                for position, index in enumerate(node.inputs)
            ]
        if node.kind in LAYERS and len(inputs) == 2:
            inputs.append(_NO_ID)
        if node.output not in self._ids:
            self._ids[node.output] = self._define_result(node.output)
        clamp = (node.settings.low, node.settings.high) if node.kind in CLAMPING else ()
        flags = _ALIGN_CORNERS if node.kind is Kind.RESIZE and node.settings.align_corners else 0
        arguments = *self._parameters(node), *clamp, *inputs, self._ids[node.output], flags
        self._library.call(function_of(node.kind), self.pointer, *arguments)

    def _parameters(self, node: Node) -> tuple[float | Shape, ...]:
        s, result = node.settings, self._shapes[node.output]
        if node.kind is Kind.PAD:
            return s.before, s.after, s.scalar
        padding = s.before[0], s.after[1], s.after[0], s.before[1]  # clockwise from the top
        match node.kind:
            case Kind.CONVOLUTION | Kind.TRANSPOSED_CONVOLUTION:
                # XNNPACK chooses its depthwise kernels by itself, from the groups.
                image, weight = (self._shapes[index] for index in node.inputs[:2])
                extra = () if node.kind is Kind.CONVOLUTION else s.output_padding
                channels = s.groups, image[3] // s.groups, result[3] // s.groups
                return *padding, *extra, *weight[2:], *s.stride, *s.dilation, *channels
            case Kind.MAX_POOL:
                return *padding, *s.kernel, *s.stride, *s.dilation
            case Kind.AVERAGE_POOL:
                return *padding, *s.kernel, *s.stride
            case Kind.RESIZE:
                return result[1:3]
            case Kind.RESHAPE:
                return len(result), result
            case Kind.ELU | Kind.LEAKY_RELU:
                return (s.scalar,)
        return ()


def _as_filter(weight: Array, node: Node) -> Array:
    """From PyTorch's order to (outputs, height, width, inputs of a group)."""
    if node.kind is Kind.TRANSPOSED_CONVOLUTION:
        by_group = weight.reshape(node.settings.groups, -1, *weight.shape[1:]).swapaxes(1, 2)
        weight = by_group.reshape(-1, *by_group.shape[2:])
    return np.moveaxis(weight, 1, -1)
