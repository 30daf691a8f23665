"""Finds the machine's Vulkan devices, and what each can do."""

import os
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import vulkan as vk

from rushlight.format.gpu import DeviceLimits
from rushlight.runtime.backends.base import Pointer, Unavailable
from rushlight.runtime.backends.vulkan.settings import REMEDY, VARIABLE

_Struct = TypeVar("_Struct")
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
class Adapter:
    handle: Pointer
    name: str
    kind: str
    version: int
    identity: bytes
    """Differs between drivers whose pipeline caches do."""
    queue_family: int
    extensions: frozenset[str]
    limits: DeviceLimits
    tick_nanoseconds: float
    """Of a timestamp, or 0 if it takes none."""


def version_number(minor: int) -> int:
    return int(vk.VK_MAKE_VERSION(1, minor, 0))


@cache
def instance() -> Pointer:
    application = vk.VkApplicationInfo(pEngineName="Rushlight", apiVersion=version_number(3))
    offered = {each.extensionName for each in vk.vkEnumerateInstanceExtensionProperties(None)}
    extensions = [name for name in (_PORTABILITY, _DEBUGGING) if name in offered]
    settings = vk.VkInstanceCreateInfo(
        flags=_PORTABILITY in offered,
        pApplicationInfo=application,
        ppEnabledExtensionNames=extensions,
    )
    return Pointer(vk.vkCreateInstance(settings, None))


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
    if wanted.isdigit() and len(wanted) < 3:
        matching = [adapter for number, adapter in enumerate(adapters) if wanted == str(number)]
    else:
        matching = [adapter for adapter in adapters if wanted in adapter.name.lower()]
    if not matching:
        listed = ", ".join(f"{number}: {adapter.name}" for number, adapter in enumerate(adapters))
        raise Unavailable(
            f"{VARIABLE} is {wanted!r}. Give a number or part of a name among {listed}."
        )
    return min(matching, key=lambda adapter: list(_KINDS.values()).index(adapter.kind))


def read_properties(handle: Pointer, blank: _Struct) -> _Struct:
    """Fills in a structure that extends VkPhysicalDeviceProperties2, and returns it."""
    vk.vkGetPhysicalDeviceProperties2(handle, vk.VkPhysicalDeviceProperties2(pNext=blank))
    return blank


def _describe(handle: Pointer) -> Adapter | None:
    properties = vk.vkGetPhysicalDeviceProperties(handle)
    # Its items point into the array, so a list of them would outlive their memory.
    families = vk.vkGetPhysicalDeviceQueueFamilyProperties(handle)
    computing = (n for n, each in enumerate(families) if each.queueFlags & vk.VK_QUEUE_COMPUTE_BIT)
    if (family := next(computing, None)) is None or properties.apiVersion < version_number(1):
        return None
    offered = vk.vkEnumerateDeviceExtensionProperties(handle, None)
    extensions = frozenset(each.extensionName for each in offered)
    cooperates = COOPERATIVE_MATRIX in extensions and properties.apiVersion >= version_number(3)
    matrix_side, subgroup = _cooperative_shape(handle) if cooperates else (0, 0)
    own = properties.limits
    limits = DeviceLimits(
        invocations=min(own.maxComputeWorkGroupInvocations, own.maxComputeWorkGroupSize[0]),
        shared_bytes=own.maxComputeSharedMemorySize,
        workgroups=min(own.maxComputeWorkGroupCount[0], 1 << 20),
        storage_buffers=own.maxPerStageDescriptorStorageBuffers,
        storage_images=own.maxPerStageDescriptorStorageImages,
        binding_bytes=own.maxStorageBufferRange,
        image_side=own.maxImageDimension2D,
        matrix_side=matrix_side,
        subgroup=subgroup,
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


def _cooperative_shape(handle: Pointer) -> tuple[int, int]:
    """A side and a subgroup size, if all subgroups are full and of one size, as shaders assume."""
    sizes = read_properties(handle, vk.VkPhysicalDeviceVulkan13Properties())
    name = b"vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"
    query = vk.ffi.cast(f"PFN_{name.decode()}", vk.lib.vkGetInstanceProcAddr(instance(), name))
    if not query or sizes.minSubgroupSize != sizes.maxSubgroupSize or sizes.minSubgroupSize < 8:
        return 0, 0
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
    return (max(sides), sizes.maxSubgroupSize) if sides else (0, 0)
