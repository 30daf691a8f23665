"""The logical device and its queue, which every model in the process shares."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import vulkan as vk

from rushlight.errors import BackendError, ExecutionError
from rushlight.runtime.backends.base import Pointer, Unavailable
from rushlight.runtime.backends.vulkan import adapters
from rushlight.runtime.backends.vulkan.adapters import Adapter

# Waking from a blocking wait takes longer than many whole inferences.
_SPIN_SECONDS = 0.003
_FOREVER = 2**64 - 1
_PORTABILITY = "VK_KHR_portability_subset"

_devices: dict[bytes, "Device"] = {}
_lock = threading.Lock()
_owner = os.getpid()


def shared_device() -> "Device":
    require_own_process()
    with _lock:
        listed = adapters.list_adapters()
        adapter = adapters.choose_adapter(listed)
        key = adapter.identity + bytes([listed.index(adapter)])
        if key not in _devices or _devices[key].is_lost:
            try:
                _devices[key] = Device(adapter)
            except vk.VkError as error:
                reason = f"{adapter.name} cannot be opened ({type(error).__name__})."
                raise Unavailable(reason) from None
        return _devices[key]


def require_own_process() -> None:
    if os.getpid() != _owner:
        raise BackendError(
            "Vulkan cannot be used after fork, once the parent process has used it. Start the "
            "process with multiprocessing's 'spawn' method, and load the model there."
        )


class Device:
    def __init__(self, adapter: Adapter) -> None:
        self.adapter, self.limits = adapter, adapter.limits
        self.is_lost = False
        self.keeps_nan = _keeps_nan(adapter)
        extensions, features = list(adapter.extensions & {_PORTABILITY}), None
        if self.limits.matrix_side:
            extensions.append(adapters.COOPERATIVE_MATRIX)
            matrices = vk.VkPhysicalDeviceCooperativeMatrixFeaturesKHR(cooperativeMatrix=True)
            features = vk.VkPhysicalDeviceVulkan12Features(
                pNext=matrices, shaderFloat16=True, vulkanMemoryModel=True
            )
        family = adapter.queue_family
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=family, pQueuePriorities=[1.0])
        settings = vk.VkDeviceCreateInfo(
            pNext=features, pQueueCreateInfos=[queue], ppEnabledExtensionNames=extensions
        )
        self.handle = vk.vkCreateDevice(adapter.handle, settings, None)
        self.memory = vk.vkGetPhysicalDeviceMemoryProperties(adapter.handle)
        self._queue = vk.vkGetDeviceQueue(self.handle, family, 0)
        self._queue_lock = threading.Lock()
        self._spin_seconds = 0 if adapter.kind == "software" else _SPIN_SECONDS

    def create(self, owner: object, kind: str, **fields: object) -> Pointer:
        """Calls vkCreate<kind> with its CreateInfo. The object lasts as long as its owner."""
        settings = getattr(vk, f"Vk{kind}CreateInfo")(**fields)
        made = Pointer(getattr(vk, f"vkCreate{kind}")(self.handle, settings, None))
        self.release_with(owner, getattr(vk, f"vkDestroy{kind}"), made)
        return made

    def release_with(self, owner: object, destroy: Callable[..., None], made: Pointer) -> None:
        def release() -> None:
            if os.getpid() == _owner:
                destroy(self.handle, made, None)

        # At exit a daemon thread may still be using it.
        weakref.finalize(owner, release).atexit = False

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except vk.VkError as error:
            raise self._explain(error) from None

    def _explain(self, error: Exception) -> ExecutionError:
        name, kind = self.adapter.name, type(error).__name__
        if isinstance(error, vk.VkErrorDeviceLost):
            self.is_lost = True
            return ExecutionError(
                f"The Vulkan device {name} was lost, as happens when its driver resets or a call "
                "runs too long. State on it is gone. Load the model again."
            )
        if "OutOf" in kind:
            return ExecutionError(
                f"The Vulkan device {name} is out of memory. Close other models, use smaller "
                "inputs, or quantise the model."
            )
        return ExecutionError(f"The Vulkan driver of {name} failed ({kind}). Update it.")

    def run(self, submission: Pointer, fences: Sequence[Pointer]) -> None:
        """Submits, and waits. `fences` is a C array of one."""
        lib, handle, fence = vk.lib, self.handle, fences[0]
        with self._queue_lock:
            status = lib.vkQueueSubmit(self._queue, 1, submission, fence)
        if not status:
            try:
                deadline = time.perf_counter() + self._spin_seconds
                while lib.vkGetFenceStatus(handle, fence) == 1 and time.perf_counter() < deadline:
                    pass
            finally:
                # Even after Ctrl-C, nothing may be freed or reused while the GPU works on it.
                status = lib.vkWaitForFences(handle, 1, fences, True, _FOREVER)
                status = status or lib.vkResetFences(handle, 1, fences)
        if status:
            raise self._explain(vk.exception_codes[status]())


class Commands:
    """A command buffer that is recorded once, with the fence that says when it has run."""

    def __init__(self, device: Device) -> None:
        self._device = device
        pool = device.create(self, "CommandPool", queueFamilyIndex=device.adapter.queue_family)
        settings = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        self._buffers = vk.vkAllocateCommandBuffers(device.handle, settings)
        self.handle = self._buffers[0]
        self._fences = vk.ffi.new("VkFence[]", [device.create(self, "Fence")])
        self._submit = vk.VkSubmitInfo(commandBufferCount=1, pCommandBuffers=self._buffers)
        self._submission = vk.ffi.addressof(self._submit)

    @contextmanager
    def recording(self) -> Iterator[Pointer]:
        vk.vkBeginCommandBuffer(self.handle, vk.VkCommandBufferBeginInfo())
        yield self.handle
        vk.vkEndCommandBuffer(self.handle)

    def run(self) -> None:
        self._device.run(self._submission, self._fences)


def _keeps_nan(adapter: Adapter) -> bool:
    """Whether a shader may ask for NaN, infinity and signed zero to be preserved."""
    if adapter.version < adapters.version_number(2):
        return False
    controls = vk.VkPhysicalDeviceFloatControlsProperties()
    adapters.read_properties(adapter.handle, controls)
    return bool(controls.shaderSignedZeroInfNanPreserveFloat32)
