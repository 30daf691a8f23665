"""Compute pipelines, and the driver's cache of them on disk."""

import struct
from typing import Any

import numpy as np
import vulkan as vk

from rushlight.format.vulkan import MOST_GATHERED
from rushlight.runtime.backends.vulkan.device import Device
from rushlight.runtime.cache import DiskCache

_CACHE = DiskCache("vulkan")
_COMPUTE = vk.VK_SHADER_STAGE_COMPUTE_BIT
_HEADER_WORDS = 5
_OP_EXTENSION, _OP_ENTRY_POINT, _OP_EXECUTION_MODE, _OP_CAPABILITY = 10, 15, 16, 17
_PRESERVING_CAPABILITY, _PRESERVING_MODE = 4466, 4461


class Pipeline:
    def __init__(
        self,
        device: Device,
        cache: Any,
        spirv: bytes,
        types: tuple[int, ...],
        constants: tuple[int, ...],
    ) -> None:
        bindings = [
            vk.VkDescriptorSetLayoutBinding(number, kind, 1, _COMPUTE)
            for number, kind in enumerate(types)
        ]
        settings = vk.VkDescriptorSetLayoutCreateInfo(pBindings=bindings)
        self.descriptors = device.create(self, "DescriptorSetLayout", settings)
        pushed = vk.VkPushConstantRange(_COMPUTE, 0, 4 * MOST_GATHERED)
        settings = vk.VkPipelineLayoutCreateInfo(
            pSetLayouts=[self.descriptors], pPushConstantRanges=[pushed]
        )
        self.layout = device.create(self, "PipelineLayout", settings)
        code = _preserving_nan(spirv) if device.keeps_nan else spirv
        module = device.create(
            self, "ShaderModule", vk.VkShaderModuleCreateInfo(codeSize=len(code), pCode=code)
        )
        data = vk.ffi.new("int32_t[]", constants)
        entries = [
            vk.VkSpecializationMapEntry(number, 4 * number, 4) for number in range(len(data))
        ]
        specialized = vk.VkSpecializationInfo(
            pMapEntries=entries, dataSize=4 * len(data), pData=data
        )
        stage = vk.VkPipelineShaderStageCreateInfo(
            stage=_COMPUTE, module=module, pName="main", pSpecializationInfo=specialized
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
        settings = vk.VkPipelineCacheCreateInfo(
            initialDataSize=len(self._saved), pInitialData=vk.ffi.from_buffer(self._saved)
        )
        self._cache = device.create(self, "PipelineCache", settings)
        self._made: dict[tuple[Any, ...], Pipeline] = {}

    def get(self, shader: int, types: tuple[int, ...], constants: tuple[int, ...]) -> Pipeline:
        key = shader, types, constants
        if key not in self._made:
            self._made[key] = Pipeline(
                self._device, self._cache, self._shaders[shader], types, constants
            )
        return self._made[key]

    def save(self) -> None:
        size, handle = vk.ffi.new("size_t *"), self._device.handle
        vk.lib.vkGetPipelineCacheData(handle, self._cache, size, vk.ffi.NULL)
        if size[0] != len(self._saved):
            data = vk.ffi.new("char[]", size[0])
            if not vk.lib.vkGetPipelineCacheData(handle, self._cache, size, data):
                self._saved = bytes(vk.ffi.buffer(data, size[0]))
                _CACHE.write(self._key, self._saved)


def _preserving_nan(spirv: bytes) -> bytes:
    """Adds the execution mode SignedZeroInfNanPreserve, which GLSL cannot ask for conditionally."""
    words, position = np.frombuffer(spirv, np.uint32), _HEADER_WORDS
    while words[position] & 0xFFFF == _OP_CAPABILITY:
        position += 2
    first = 4 * position
    while words[position] & 0xFFFF != _OP_ENTRY_POINT:
        position += int(words[position]) >> 16 or len(words)
    second = 4 * (position + (int(words[position]) >> 16))
    declared = struct.pack(
        "<3I24s",
        2 << 16 | _OP_CAPABILITY,
        _PRESERVING_CAPABILITY,
        7 << 16 | _OP_EXTENSION,
        b"SPV_KHR_float_controls",
    )
    mode = struct.pack(
        "<4I", 4 << 16 | _OP_EXECUTION_MODE, words[position + 2], _PRESERVING_MODE, 32
    )
    return spirv[:first] + declared + spirv[first:second] + mode + spirv[second:]
