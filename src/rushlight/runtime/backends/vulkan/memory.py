"""Buffers and images, and the values that a graph makes of them."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
import vulkan as vk

from rushlight.format.dtypes import Array
from rushlight.runtime.backends.base import Pointer
from rushlight.runtime.backends.vulkan.device import Device

ALIGNMENT = 256
"""The most that a device may ask of a binding's offset."""
_LOCAL, _CACHED = vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT
_MAPPED = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
_USAGE = (
    vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
)
AS_UNIFORM = vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER
WHOLE_IMAGE = vk.VkImageSubresourceRange(vk.VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1)


class Heap(Enum):
    """The properties that its memory should have, best first."""

    DEVICE = (_LOCAL, 0)
    STAGING = (_MAPPED | _CACHED, _MAPPED)
    UNIFORM = (_MAPPED | _LOCAL, _MAPPED)


def _allocate(owner: object, device: Device, needs: Any, heap: Heap) -> Pointer:
    """`needs` is a VkMemoryRequirements."""
    types = list(device.memory.memoryTypes)[: device.memory.memoryTypeCount]
    number = next(
        number
        for wanted in heap.value
        for number, kind in enumerate(types)
        if needs.memoryTypeBits >> number & 1 and kind.propertyFlags & wanted == wanted
    )
    if needs.size > device.memory.memoryHeaps[types[number].heapIndex].size:
        raise vk.VkErrorOutOfDeviceMemory
    settings = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=number)
    memory = Pointer(vk.vkAllocateMemory(device.handle, settings, None))
    device.release_with(owner, vk.vkFreeMemory, memory)
    return memory


class Buffer:
    def __init__(self, device: Device, size: int, heap: Heap = Heap.DEVICE) -> None:
        self.device, self.size = device, max(size, ALIGNMENT)
        self.handle = device.create(self, "Buffer", size=self.size, usage=_USAGE)
        needs = vk.vkGetBufferMemoryRequirements(device.handle, self.handle)
        memory = _allocate(self, device, needs, heap)
        vk.vkBindBufferMemory(device.handle, self.handle, memory, 0)
        if heap is not Heap.DEVICE:
            mapping = vk.vkMapMemory(device.handle, memory, 0, self.size, 0)
            self.bytes: Array = np.frombuffer(mapping, np.uint8)
            """Valid for as long as the buffer is."""


class Image:
    descriptor_type: int = vk.VK_DESCRIPTOR_TYPE_STORAGE_IMAGE

    def __init__(self, device: Device, width: int, height: int, is_half: bool) -> None:
        texel = vk.VK_FORMAT_R16G16B16A16_SFLOAT if is_half else vk.VK_FORMAT_R32G32B32A32_SFLOAT
        self.handle = device.create(
            self,
            "Image",
            imageType=vk.VK_IMAGE_TYPE_2D,
            format=texel,
            extent=vk.VkExtent3D(width, max(height, 1), 1),
            mipLevels=1,
            arrayLayers=1,
            samples=vk.VK_SAMPLE_COUNT_1_BIT,
            usage=vk.VK_IMAGE_USAGE_STORAGE_BIT,
        )
        needs = vk.vkGetImageMemoryRequirements(device.handle, self.handle)
        memory = _allocate(self, device, needs, Heap.DEVICE)
        vk.vkBindImageMemory(device.handle, self.handle, memory, 0)
        whole = {"viewType": vk.VK_IMAGE_VIEW_TYPE_2D, "subresourceRange": WHOLE_IMAGE}
        self.view = device.create(self, "ImageView", image=self.handle, format=texel, **whole)


@dataclass(frozen=True)
class Span:
    """Part of a buffer."""

    buffer: Buffer
    offset: int
    size: int
    descriptor_type: int = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER


Value = Span | Image


def overlap(a: Value, b: Value) -> bool:
    if isinstance(a, Image) or isinstance(b, Image):
        return a is b
    return a.buffer is b.buffer and a.offset < b.offset + b.size and b.offset < a.offset + a.size
