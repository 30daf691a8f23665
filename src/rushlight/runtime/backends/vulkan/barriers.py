"""Derives barriers and image layout changes from the access that each node declares."""

from collections.abc import Sequence
from typing import NamedTuple

import vulkan as vk

from rushlight.format.gpu import ArgGroup, MemoryAccess
from rushlight.runtime.backends.base import Pointer
from rushlight.runtime.backends.vulkan.memory import WHOLE_IMAGE, Image, Value, overlap

COMPUTE = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT
TRANSFER = vk.VK_PIPELINE_STAGE_TRANSFER_BIT
HOST = vk.VK_PIPELINE_STAGE_HOST_BIT
_READS = {
    COMPUTE: vk.VK_ACCESS_SHADER_READ_BIT,
    TRANSFER: vk.VK_ACCESS_TRANSFER_READ_BIT,
    HOST: vk.VK_ACCESS_HOST_READ_BIT,
}
_WRITES = {
    COMPUTE: vk.VK_ACCESS_SHADER_WRITE_BIT,
    TRANSFER: vk.VK_ACCESS_TRANSFER_WRITE_BIT,
    HOST: 0,
}


class _Use(NamedTuple):
    value: Value
    writes: bool
    stage: int


class Barriers:
    """Knows, for each stage, the uses that no barrier yet orders before it."""

    def __init__(self, commands: Pointer) -> None:
        self._commands = commands
        self._pending: dict[int, list[_Use]] = {stage: [] for stage in _READS}
        self._prepared: set[Image] = set()
        # Earlier submissions may have used any of the memory.
        self.emit({COMPUTE, TRANSFER}, {COMPUTE, TRANSFER}, [])

    def before(self, stage: int, args: Sequence[ArgGroup[Value]]) -> None:
        uses = [_Use(v, MemoryAccess.WRITE in how, stage) for how, values in args for v in values]
        images = {use.value: None for use in uses if isinstance(use.value, Image)}
        fresh = [image for image in images if image not in self._prepared]
        pending = self._pending[stage]
        pairs = ((a.value, b.value) for a in uses for b in pending if a.writes or b.writes)
        if fresh or any(overlap(*pair) for pair in pairs):
            self.emit({use.stage for use in pending} or {stage}, {stage}, fresh)
            pending.clear()
            self._prepared.update(fresh)
        for listed in self._pending.values():
            listed += uses

    def emit(self, sources: set[int], targets: set[int], fresh: list[Image]) -> None:
        """Write-after-read gets a full barrier too, because some drivers drop a weaker one."""
        written = sum(_WRITES[stage] for stage in sources)
        used = sum(_READS[stage] | _WRITES[stage] for stage in targets)
        memory = vk.VkMemoryBarrier(srcAccessMask=written, dstAccessMask=used)
        layouts = [
            vk.VkImageMemoryBarrier(
                srcAccessMask=written,
                dstAccessMask=used,
                newLayout=vk.VK_IMAGE_LAYOUT_GENERAL,
                image=image.handle,
                subresourceRange=WHOLE_IMAGE,
            )
            for image in fresh
        ]
        barriers = 1, [memory], 0, None, len(layouts), layouts or None
        vk.vkCmdPipelineBarrier(self._commands, sum(sources), sum(targets), 0, *barriers)
