"""The buffer behind a DeviceArray."""

import math

import numpy as np

from rushlight.format.alignment import round_up
from rushlight.format.dtypes import Array, DType
from rushlight.format.gpu import stored_type
from rushlight.runtime.backends.vulkan.device import Device, require_own_process
from rushlight.runtime.backends.vulkan.graph import ComputeGraph, CopyNode, PrepackNode
from rushlight.runtime.backends.vulkan.memory import ALIGNMENT, Buffer, Heap, Span


def view_of(span: Span, shape: tuple[int, ...], dtype: DType) -> Array:
    """A tensor in a mapped buffer, in the type that the GPU keeps it in."""
    return np.ndarray(shape, stored_type(dtype), span.buffer.bytes, span.offset)


class TensorBuffer:
    def __init__(self, device: Device, shape: tuple[int, ...], dtype: DType) -> None:
        buffer = Buffer(device, round_up(math.prod(shape) * stored_type(dtype).itemsize, ALIGNMENT))
        self.span = Span(buffer, 0, buffer.size)

    @staticmethod
    def holding(device: Device, array: Array) -> "TensorBuffer":
        with device.explaining_errors():
            made = TensorBuffer(device, array.shape, array.dtype)
            data = np.ascontiguousarray(array, stored_type(array.dtype)).reshape(-1).view(np.uint8)
            ComputeGraph(device, prepack_nodes=[PrepackNode(data, made.span)]).prepack()
        return made

    def download(self, shape: tuple[int, ...], dtype: DType) -> Array:
        require_own_process()
        device = self.span.buffer.device
        with device.explaining_errors():
            staging = Span(Buffer(device, self.span.size, Heap.STAGING), 0, self.span.size)
            ComputeGraph(device, [CopyNode(self.span, staging)], downloads=[staging]).record().run()
        return view_of(staging, shape, dtype).astype(dtype)
