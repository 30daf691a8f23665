"""Copies to, from and within the GPU, and the buffer behind a DeviceArray."""

import math
from collections.abc import Mapping

import numpy as np

from rushlight.format.alignment import round_up
from rushlight.format.dtypes import Array, DType, raw_bytes
from rushlight.format.gpu import stored_type
from rushlight.runtime.backends.vulkan.device import Device, require_own_process
from rushlight.runtime.backends.vulkan.graph import ComputeGraph, CopyNode
from rushlight.runtime.backends.vulkan.memory import ALIGNMENT, Buffer, Heap, Span
from rushlight.runtime.buffers import release_pages

_STAGING_BYTES = 32 << 20


def view_of(span: Span, shape: tuple[int, ...], dtype: DType) -> Array:
    """A tensor in a mapped buffer, in the type that the GPU keeps it in."""
    return np.ndarray(shape, stored_type(dtype), span.buffer.bytes, span.offset)


def copy(source: Span, target: Span, *, for_host: bool = False) -> None:
    device, downloads = source.buffer.device, [target] if for_host else []
    with device.explaining_errors():
        ComputeGraph(device, [CopyNode(source, target)], downloads).record().run()


def fill(device: Device, contents: Mapping[Span, Array]) -> None:
    """Uploads bytes, and zeros after them, through one staging buffer however many there are."""
    staging = Buffer(device, min(sum(span.size for span in contents), _STAGING_BYTES), Heap.STAGING)
    batch, used = ComputeGraph(device), 0
    for span, data in contents.items():
        for start in range(0, span.size, staging.size):
            size = min(span.size - start, staging.size)
            if used + size > staging.size:
                batch.record().run()
                batch, used = ComputeGraph(device), 0
            part = data[start : start + size]
            staging.bytes[used : used + len(part)] = part
            staging.bytes[used + len(part) : used + size] = 0
            target = Span(span.buffer, span.offset + start, size)
            batch.nodes.append(CopyNode(Span(staging, used, size), target))
            used += size
        release_pages(data)
    batch.record().run()


class TensorBuffer:
    def __init__(self, device: Device, shape: tuple[int, ...], dtype: DType) -> None:
        buffer = Buffer(device, round_up(math.prod(shape) * stored_type(dtype).itemsize, ALIGNMENT))
        self.span = Span(buffer, 0, buffer.size)

    @staticmethod
    def holding(device: Device, array: Array) -> "TensorBuffer":
        with device.explaining_errors():
            made = TensorBuffer(device, array.shape, array.dtype)
            fill(device, {made.span: raw_bytes(np.asarray(array, stored_type(array.dtype)))})
        return made

    def download(self, shape: tuple[int, ...], dtype: DType) -> Array:
        require_own_process()
        device = self.span.buffer.device
        with device.explaining_errors():
            staging = Span(Buffer(device, self.span.size, Heap.STAGING), 0, self.span.size)
        copy(self.span, staging, for_host=True)
        return view_of(staging, shape, dtype).astype(dtype)
