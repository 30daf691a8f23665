"""Listens to Vulkan's validation layers, with synchronization validation on."""

import os
from functools import cache
from pathlib import Path

from tests.needs import unavailable

_MANIFEST = Path("/usr/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json")
_WARNINGS_AND_ERRORS, _VALIDATION = 0x1100, 0x2
_kept_alive = []


def turn_on():
    """Before the instance is made."""
    if _MANIFEST.exists():
        os.environ["VK_INSTANCE_LAYERS"] = "VK_LAYER_KHRONOS_validation"
        os.environ["VK_LAYER_ENABLES"] = (
            "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT"
        )


@cache
def messages():
    """The one list to which they are added."""
    if not _MANIFEST.exists():
        unavailable("Vulkan's validation layers are not installed.")
    import vulkan as vk
    from rushlight.runtime.backends.vulkan.adapters import instance

    heard = []

    @vk.ffi.callback("PFN_vkDebugUtilsMessengerCallbackEXT")
    def hear(severity, kind, data, _):
        heard.append(vk.ffi.string(data.pMessage).decode())
        return False

    settings = vk.VkDebugUtilsMessengerCreateInfoEXT(
        messageSeverity=_WARNINGS_AND_ERRORS, messageType=_VALIDATION
    )
    settings.pfnUserCallback = hear
    create = vk.vkGetInstanceProcAddr(instance(), "vkCreateDebugUtilsMessengerEXT")
    _kept_alive.extend([hear, create(instance(), settings, None)])
    return heard
