"""Compute pipelines, and the driver's cache of them on disk."""

from typing import NamedTuple

import vulkan as vk

from rushlight.format.gpu import MOST_GATHERED
from rushlight.runtime.backends.base import Pointer
from rushlight.runtime.backends.vulkan.device import Device
from rushlight.runtime.backends.vulkan.spirv import preserving_nan
from rushlight.runtime.cache import DiskCache

SHADER_STAGE = vk.VK_SHADER_STAGE_COMPUTE_BIT
_CACHE = DiskCache("vulkan")


class _Recipe(NamedTuple):
    spirv: bytes
    types: tuple[int, ...]
    """Of its descriptors."""
    constants: tuple[int, ...]


class Pipeline:
    def __init__(self, device: Device, cache: Pointer, recipe: _Recipe) -> None:
        kinds = enumerate(recipe.types)
        bindings = [vk.VkDescriptorSetLayoutBinding(n, kind, 1, SHADER_STAGE) for n, kind in kinds]
        self.descriptors = device.create(self, "DescriptorSetLayout", pBindings=bindings)
        pushed = vk.VkPushConstantRange(SHADER_STAGE, 0, 4 * MOST_GATHERED)
        self.layout = device.create(
            self, "PipelineLayout", pSetLayouts=[self.descriptors], pPushConstantRanges=[pushed]
        )
        code = preserving_nan(recipe.spirv) if device.keeps_nan else recipe.spirv
        module = device.create(self, "ShaderModule", codeSize=len(code), pCode=code)
        data = vk.ffi.new("int32_t[]", recipe.constants)
        entries = [vk.VkSpecializationMapEntry(n, 4 * n, 4) for n in range(len(data))]
        chosen = vk.VkSpecializationInfo(pMapEntries=entries, dataSize=4 * len(data), pData=data)
        stage = vk.VkPipelineShaderStageCreateInfo(
            stage=SHADER_STAGE, module=module, pName="main", pSpecializationInfo=chosen
        )
        settings = vk.VkComputePipelineCreateInfo(stage=stage, layout=self.layout)
        self.handle = vk.vkCreateComputePipelines(device.handle, cache, 1, [settings], None)[0]
        device.release_with(self, vk.vkDestroyPipeline, self.handle)


class Pipelines:
    """One region's, made when they are first needed."""

    def __init__(self, device: Device, shaders: tuple[bytes, ...]) -> None:
        self._device, self._shaders = device, shaders
        self._key = device.adapter.identity + b"".join(shaders)
        self._saved = _CACHE.read(self._key) or b""
        size, data = len(self._saved), vk.ffi.from_buffer(self._saved)
        self._cache = device.create(self, "PipelineCache", initialDataSize=size, pInitialData=data)
        self._made: dict[_Recipe, Pipeline] = {}

    def get(self, shader: int, types: tuple[int, ...], constants: tuple[int, ...]) -> Pipeline:
        recipe = _Recipe(self._shaders[shader], types, constants)
        if recipe not in self._made:
            self._made[recipe] = Pipeline(self._device, self._cache, recipe)
        return self._made[recipe]

    def save(self) -> None:
        size, handle = vk.ffi.new("size_t *"), self._device.handle
        vk.lib.vkGetPipelineCacheData(handle, self._cache, size, vk.ffi.NULL)
        if size[0] != len(self._saved):
            data = vk.ffi.new("char[]", size[0])
            if not vk.lib.vkGetPipelineCacheData(handle, self._cache, size, data):
                self._saved = bytes(vk.ffi.buffer(data, size[0]))
                _CACHE.write(self._key, self._saved)
