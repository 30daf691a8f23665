"""Finds the machine's Vulkan devices, and what each can do."""

import os
from dataclasses import dataclass
from functools import cache
from typing import Any

import vulkan as vk

from rushlight.runtime.backends.base import Unavailable
from rushlight.runtime.backends.vulkan import REMEDY, VARIABLE

COOPERATIVE_MATRIX = "VK_KHR_cooperative_matrix"
_KINDS = {
    vk.VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: "discrete",
    vk.VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU: "integrated",
    vk.VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU: "virtual",
    vk.VK_PHYSICAL_DEVICE_TYPE_OTHER: "other",
    vk.VK_PHYSICAL_DEVICE_TYPE_CPU: "software",
}
"""Best first."""
_PORTABILITY = "VK_KHR_portability_enumeration"  # lists MoltenVK too
_DEBUGGING = "VK_EXT_debug_utils"  # lets tools hear the validation layers


@dataclass(frozen=True)
class Limits:
    """By default, the least that Vulkan 1.1 allows."""

    invocations: int = 128
    shared_bytes: int = 16384
    workgroups: int = 65535
    storage_buffers: int = 4
    storage_images: int = 4
    binding_bytes: int = 1 << 27
    image_side: int = 4096
    matrix_side: int = 0
    """Of its square cooperative matrices from float16 to float32, or 0."""
    subgroup: int = 0


@dataclass(frozen=True)
class Adapter:
    handle: Any
    name: str
    kind: str
    version: int
    identity: bytes
    """Differs between drivers whose pipeline caches do."""
    queue_family: int
    extensions: frozenset[str]
    limits: Limits
    tick_nanoseconds: float
    """Of a timestamp, or 0 if it takes none."""


def version_number(minor: int) -> int:
    return int(vk.VK_MAKE_VERSION(1, minor, 0))


@cache
def instance() -> Any:
    application = vk.VkApplicationInfo(pEngineName="Rushlight", apiVersion=version_number(3))
    offered = {each.extensionName for each in vk.vkEnumerateInstanceExtensionProperties(None)}
    extensions = [name for name in (_PORTABILITY, _DEBUGGING) if name in offered]
    settings = vk.VkInstanceCreateInfo(
        flags=_PORTABILITY in offered,
        pApplicationInfo=application,
        ppEnabledExtensionNames=extensions,
    )
    return vk.vkCreateInstance(settings, None)


def list_adapters() -> list[Adapter]:
    """Those that have Vulkan 1.1 and can compute, in the loader's order."""
    try:
        described = list(map(_describe, vk.vkEnumeratePhysicalDevices(instance())))
    except (vk.VkError, AttributeError) as error:
        raise Unavailable(f"there is no Vulkan driver ({type(error).__name__}). {REMEDY}") from None
    return [adapter for adapter in described if adapter]


def choose_adapter(adapters: list[Adapter]) -> Adapter:
    if not adapters:
        raise Unavailable(f"no device has Vulkan 1.1. {REMEDY}")
    wanted = os.environ.get(VARIABLE, "").strip().lower()
    matching = [
        adapter
        for number, adapter in enumerate(adapters)
        if (
            wanted == str(number)
            if wanted.isdigit() and len(wanted) < 3
            else wanted in adapter.name.lower()
        )
    ]
    if not matching:
        listed = ", ".join(f"{number}: {adapter.name}" for number, adapter in enumerate(adapters))
        raise Unavailable(
            f"{VARIABLE} is {wanted!r}. Give a number or part of a name among {listed}."
        )
    return min(matching, key=lambda adapter: list(_KINDS.values()).index(adapter.kind))


def read_properties(handle: Any, blank: Any) -> Any:
    """Fills in a structure that extends VkPhysicalDeviceProperties2, and returns it."""
    vk.vkGetPhysicalDeviceProperties2(handle, vk.VkPhysicalDeviceProperties2(pNext=blank))
    return blank


def _describe(handle: Any) -> Adapter | None:
    properties = vk.vkGetPhysicalDeviceProperties(handle)
    # Its items point into the array, so a list of them would outlive their memory.
    families = vk.vkGetPhysicalDeviceQueueFamilyProperties(handle)
    family = next(
        (n for n, f in enumerate(families) if f.queueFlags & vk.VK_QUEUE_COMPUTE_BIT), None
    )
    if family is None or properties.apiVersion < version_number(1):
        return None
    extensions = frozenset(
        e.extensionName for e in vk.vkEnumerateDeviceExtensionProperties(handle, None)
    )
    cooperates = COOPERATIVE_MATRIX in extensions and properties.apiVersion >= version_number(3)
    own = properties.limits
    limits = Limits(
        min(own.maxComputeWorkGroupInvocations, own.maxComputeWorkGroupSize[0]),
        own.maxComputeSharedMemorySize,
        min(own.maxComputeWorkGroupCount[0], 1 << 20),
        own.maxPerStageDescriptorStorageBuffers,
        own.maxPerStageDescriptorStorageImages,
        own.maxStorageBufferRange,
        own.maxImageDimension2D,
        *(_cooperative_shape(handle) if cooperates else ()),
    )
    return Adapter(
        handle,
        properties.deviceName,
        _KINDS.get(properties.deviceType, "other"),
        properties.apiVersion,
        bytes(list(properties.pipelineCacheUUID)) + properties.deviceName.encode(),
        family,
        extensions,
        limits,
        own.timestampPeriod if families[family].timestampValidBits else 0.0,
    )


def _cooperative_shape(handle: Any) -> tuple[int, ...]:
    """A side and a subgroup size, if all subgroups are full and of one size, as shaders assume."""
    sizes = read_properties(handle, vk.VkPhysicalDeviceVulkan13Properties())
    name = b"vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"
    query = vk.ffi.cast(f"PFN_{name.decode()}", vk.lib.vkGetInstanceProcAddr(instance(), name))
    if not query or sizes.minSubgroupSize != sizes.maxSubgroupSize or sizes.minSubgroupSize < 8:
        return ()
    count = vk.ffi.new("uint32_t *")
    query(handle, count, vk.ffi.NULL)
    blank = [vk.VkCooperativeMatrixPropertiesKHR()] * count[0]
    query(handle, count, shapes := vk.ffi.new("VkCooperativeMatrixPropertiesKHR[]", blank))
    half, single = vk.VK_COMPONENT_TYPE_FLOAT16_KHR, vk.VK_COMPONENT_TYPE_FLOAT32_KHR
    wanted = half, half, single, single, vk.VK_SCOPE_SUBGROUP_KHR
    sides = [
        s.MSize
        for s in shapes
        if (s.AType, s.BType, s.CType, s.ResultType, s.scope) == wanted
        if s.MSize == s.NSize == s.KSize and s.MSize in (8, 16)
    ]
    return (max(sides), sizes.maxSubgroupSize) if sides else ()
