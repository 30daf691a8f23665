"""What a user may set or install. It can be read on a machine with no Vulkan loader."""

VARIABLE = "RUSHLIGHT_VULKAN_DEVICE"
REMEDY = "Install libvulkan1 and a driver for the GPU, such as mesa-vulkan-drivers."
