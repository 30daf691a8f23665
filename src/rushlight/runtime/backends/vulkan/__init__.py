"""The Vulkan backend's run half. Importing its modules loads the system's Vulkan loader."""

from typing import TYPE_CHECKING

from rushlight.format.dtypes import Array
from rushlight.runtime.backends.base import Unavailable
from rushlight.runtime.backends.vulkan.settings import REMEDY

if TYPE_CHECKING:
    from rushlight.runtime.backends.vulkan.device import Device
    from rushlight.runtime.backends.vulkan.transfers import TensorBuffer


def open_device() -> "Device":
    """The process's one device. Raises Unavailable."""
    try:
        from rushlight.runtime.backends.vulkan.device import shared_device
    except OSError:
        raise Unavailable(f"there is no Vulkan loader. {REMEDY}") from None
    return shared_device()


def upload(array: Array) -> "TensorBuffer":
    device = open_device()
    from rushlight.runtime.backends.vulkan.transfers import TensorBuffer

    return TensorBuffer.holding(device, array)
