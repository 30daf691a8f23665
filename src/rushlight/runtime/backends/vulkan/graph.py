"""A compute graph: nodes that declare how they use values, recorded once and replayed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import vulkan as vk

from rushlight.format.gpu import ArgGroup, MemoryAccess
from rushlight.runtime.backends.base import Pointer
from rushlight.runtime.backends.vulkan.barriers import COMPUTE, HOST, TRANSFER, Barriers
from rushlight.runtime.backends.vulkan.device import Commands, Device
from rushlight.runtime.backends.vulkan.memory import Image, Span, Value
from rushlight.runtime.backends.vulkan.pipelines import SHADER_STAGE, Pipeline

_BIND_POINT = vk.VK_PIPELINE_BIND_POINT_COMPUTE


@dataclass(frozen=True)
class ExecuteNode:
    """A dispatch. Its values are bound in the order of its groups, whichever of them it writes."""

    pipeline: Pipeline
    args: Sequence[ArgGroup[Value]]
    workgroups: int
    pushed: Sequence[int] = ()
    stage = COMPUTE

    @property
    def values(self) -> list[Value]:
        return [value for group in self.args for value in group.values]

    def record(self, commands: Pointer, device: Device, pool: Pointer | None) -> None:
        layout, layouts = self.pipeline.layout, [self.pipeline.descriptors]
        settings = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=layouts)
        sets = vk.vkAllocateDescriptorSets(device.handle, settings)
        writes = [_descriptor(sets[0], number, value) for number, value in enumerate(self.values)]
        vk.vkUpdateDescriptorSets(device.handle, len(writes), writes, 0, None)
        vk.lib.vkCmdBindPipeline(commands, _BIND_POINT, self.pipeline.handle)
        vk.lib.vkCmdBindDescriptorSets(commands, _BIND_POINT, layout, 0, 1, sets, 0, vk.ffi.NULL)
        if self.pushed:
            data = vk.ffi.new("int32_t[]", list(self.pushed))
            vk.lib.vkCmdPushConstants(commands, layout, SHADER_STAGE, 0, 4 * len(data), data)
        vk.lib.vkCmdDispatch(commands, self.workgroups, 1, 1)


@dataclass(frozen=True)
class CopyNode:
    """Copies as much as both spans hold."""

    source: Span
    target: Span
    stage = TRANSFER

    @property
    def args(self) -> Sequence[ArgGroup[Value]]:
        read = ArgGroup[Value](MemoryAccess.READ, (self.source,))
        return read, ArgGroup(MemoryAccess.WRITE, (self.target,))

    def record(self, commands: Pointer, *_: object) -> None:
        source, target = self.source, self.target
        part = vk.VkBufferCopy(source.offset, target.offset, min(source.size, target.size))
        vk.vkCmdCopyBuffer(commands, source.buffer.handle, target.buffer.handle, 1, [part])


@dataclass(eq=False)
class ComputeGraph:
    device: Device
    nodes: list[ExecuteNode | CopyNode] = field(default_factory=list)
    downloads: list[Span] = field(default_factory=list)
    """What the host reads afterwards."""

    def record(self, timestamps: Pointer | None = None) -> Commands:
        """Given a query pool, it writes the time at first and after each dispatch."""
        commands = Commands(self.device)
        dispatches = [node for node in self.nodes if isinstance(node, ExecuteNode)]
        counts = Counter(value.descriptor_type for node in dispatches for value in node.values)
        sizes = [vk.VkDescriptorPoolSize(kind, count) for kind, count in counts.items()]
        settings = {"maxSets": len(dispatches), "pPoolSizes": sizes}
        pool = self.device.create(commands, "DescriptorPool", **settings) if counts else None
        with commands.recording() as handle:
            barriers, clock = Barriers(handle), iter(range(len(dispatches) + 1))
            if timestamps:
                vk.vkCmdResetQueryPool(handle, timestamps, 0, len(dispatches) + 1)
            first = self.nodes.index(dispatches[0]) if dispatches else None
            for position, node in enumerate(self.nodes):
                barriers.before(node.stage, node.args)
                if timestamps and position == first:
                    vk.vkCmdWriteTimestamp(handle, TRANSFER, timestamps, next(clock))
                node.record(handle, self.device, pool)
                if timestamps and isinstance(node, ExecuteNode):
                    vk.vkCmdWriteTimestamp(handle, COMPUTE, timestamps, next(clock))
            barriers.before(HOST, [ArgGroup(MemoryAccess.READ, tuple(self.downloads))])
        return commands

    def time_dispatches(self) -> list[float]:
        """Runs the graph, and gives when each dispatch ended, in seconds from the first's start."""
        count = 1 + sum(isinstance(node, ExecuteNode) for node in self.nodes)
        owner, ticks = ComputeGraph(self.device), np.zeros(count, np.int64)
        kind = vk.VK_QUERY_TYPE_TIMESTAMP
        pool = self.device.create(owner, "QueryPool", queryType=kind, queryCount=count)
        self.record(pool).run()
        results = ticks.nbytes, vk.ffi.from_buffer(ticks), 8, vk.VK_QUERY_RESULT_64_BIT
        vk.lib.vkGetQueryPoolResults(self.device.handle, pool, 0, count, *results)
        return list((ticks[1:] - ticks[0]) * self.device.adapter.tick_nanoseconds / 1e9)


def _descriptor(descriptors: Pointer, number: int, value: Value) -> object:
    if isinstance(value, Image):
        image = vk.VkDescriptorImageInfo(None, value.view, vk.VK_IMAGE_LAYOUT_GENERAL)
        described = {"pImageInfo": [image]}
    else:
        span = vk.VkDescriptorBufferInfo(value.buffer.handle, value.offset, value.size)
        described = {"pBufferInfo": [span]}
    kind = value.descriptor_type
    return vk.VkWriteDescriptorSet(
        dstSet=descriptors, dstBinding=number, descriptorCount=1, descriptorType=kind, **described
    )
