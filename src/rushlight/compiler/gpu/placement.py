"""Where each tensor lies: in a slot of the arena, an image, a state, or the parts of a weight."""

from collections.abc import Iterator, Set

from rushlight.compiler.gpu.kernels import Kernels
from rushlight.compiler.gpu.shaders import access_of
from rushlight.compiler.gpu.storage import Storages
from rushlight.compiler.ir.symbolic import hint, to_size
from rushlight.compiler.loops.buffers import Buffer, Home
from rushlight.compiler.loops.memory import Lifetime, arrange
from rushlight.compiler.loops.steps import LoweredRegion
from rushlight.format.dtypes import UINT8
from rushlight.format.gpu import WEIGHT_SLACK, DeviceLimits, MemoryAccess, Place, Value


class Placement:
    def __init__(
        self, lowered: LoweredRegion, kernels: Kernels, uses_images: bool, states: Set[Buffer]
    ) -> None:
        """`states` holds the inputs that stay on the device."""
        self.lowered, self.kernels, self._states = lowered, kernels, states
        self.storage = Storages(kernels, uses_images)
        self._in_bytes: dict[Buffer, Buffer] = {}
        buffers: dict[Buffer, Lifetime] = {}
        images: dict[Buffer, Lifetime] = {}
        for time, buffer in self._moments():
            if buffer and buffer.home is not Home.WEIGHT and buffer not in states:
                raw = self._in_bytes.setdefault(buffer, Buffer(UINT8, self.storage.nbytes(buffer)))
                lifetimes = images if self.storage[buffer].image_width else buffers
                lifetimes[raw] = lifetimes.get(raw, (time,))[0], time
        self.arena = arrange(buffers)
        self._slots = self.arena.slot_numbers | arrange(images).slot_numbers

    def _moments(self) -> Iterator[tuple[int, Buffer | None]]:
        """When each buffer is needed, in order of time. The host reads back what was written."""
        kernels, read_back = self.kernels, list(self.lowered.outputs)
        yield from ((0, buffer) for buffer in (*self.lowered.inputs, kernels.status))
        for time, kernel in enumerate(kernels.listed):
            for buffer, verbs in kernel.shader.accessors.items():
                yield time, kernel.stand_ins.get(buffer, buffer)
                if buffer.home is Home.INPUT and MemoryAccess.WRITE in access_of(verbs):
                    read_back.append(buffer)
        yield from ((len(kernels.listed), buffer) for buffer in (*read_back, kernels.status))

    def parts(self, buffer: Buffer, device: DeviceLimits) -> list[Value]:
        size, (element, width) = self.storage.nbytes(buffer), self.storage[buffer]
        if buffer.home is Home.WEIGHT:
            total = hint(size)
            step = part_bytes(device) if total + WEIGHT_SLACK > device.binding_bytes else total
            spans = ((min(step, total - start), start) for start in range(0, total, step or 1))
            return [Value(Place.WEIGHT, buffer.position, *span) for span in spans]
        if buffer in self._states:
            return [Value(Place.STATE, buffer.position, to_size(size))]
        place, slot = Place.IMAGE if width else Place.ARENA, self._slots[self._in_bytes[buffer]]
        return [Value(place, slot, to_size(size), width=width, is_half=element.itemsize == 2)]


def part_bytes(device: DeviceLimits) -> int:
    """Of a weight that is too large to bind whole."""
    return device.binding_bytes // 2
