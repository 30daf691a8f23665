"""The Vulkan backend's compile half. It needs a GLSL compiler, and no GPU."""
