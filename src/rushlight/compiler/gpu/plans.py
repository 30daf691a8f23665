"""Binds each shader's tensors and places them in memory, once for each kind of device."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby

from rushlight.compiler.backends.vulkan.bindings import Binding, access_of
from rushlight.compiler.backends.vulkan.shader import Shader
from rushlight.compiler.backends.vulkan.spelling import functions_for
from rushlight.compiler.gpu.kernels import Kernel, Kernels
from rushlight.compiler.ir.graph import Region
from rushlight.compiler.ir.symbolic import hint, to_size
from rushlight.compiler.loops.buffers import Buffer, Home
from rushlight.compiler.loops.memory import Arena, Lifetime, arrange
from rushlight.compiler.loops.steps import LoweredRegion
from rushlight.format import vulkan as payload
from rushlight.format.dtypes import UINT8
from rushlight.format.vulkan import MOST_GATHERED, ArgGroup, MemoryAccess, Place, Tiling
from rushlight.sdk.code import indented


@dataclass(frozen=True)
class DeviceKind:
    storage_buffers: int
    binding_bytes: int
    is_cooperative: bool = False


KINDS = (
    DeviceKind(64, 1 << 31, is_cooperative=True),
    DeviceKind(64, 1 << 31),
    DeviceKind(4, 1 << 27),
)
"""Best first. The last has the least that Vulkan 1.1 allows."""


class Planner:
    def __init__(
        self, region: Region, lowered: LoweredRegion, kernels: Kernels, states: set[int]
    ) -> None:
        """`states` holds the positions of the inputs that stay on the device."""
        self._region, self._lowered, self._kernels, self._states = region, lowered, kernels, states
        self._sources: dict[str, int] = {}
        self._values: dict[payload.Value | tuple[payload.Value, Buffer], int] = {}
        lifetimes = self._lifetimes()
        self._in_bytes = {b: Buffer(UINT8, kernels.storage(b).nbytes(b.count)) for b in lifetimes}
        images = {b for b in lifetimes if kernels.storage(b).image_width}
        self.arena, textures = (
            arrange(
                {self._in_bytes[b]: t for b, t in lifetimes.items() if (b in images) == is_image}
            )
            for is_image in (False, True)
        )
        self._slots = _slot_numbers(self.arena) | _slot_numbers(textures)

    def plan(self, compile_shader: Callable[[str], bytes]) -> payload.Payload:
        plans = tuple(dict.fromkeys(map(self._plan, KINDS)))
        limits = self._kernels.limits
        sizes = (tuple(map(to_size, each)) for each in (limits.magnitudes, limits.trips))
        return payload.Payload(tuple(map(compile_shader, self._sources)), plans, *sizes)

    def _lifetimes(self) -> dict[Buffer, Lifetime]:
        inputs, status, end = self._lowered.inputs, self._kernels.status, len(self._kernels.listed)
        written = [
            buffer
            for kernel in self._kernels.listed
            for buffer, verbs in kernel.shader.accessors.items()
            if buffer.home is Home.INPUT and MemoryAccess.WRITE in access_of(verbs)
        ]
        moments = [(0, buffer) for buffer in (*inputs, status)]
        for time, kernel in enumerate(self._kernels.listed):
            moments += [(time, kernel.stand_ins.get(b, b)) for b in kernel.shader.accessors]
        moments += [(end, buffer) for buffer in (*self._lowered.outputs, *written, status)]
        lifetimes: dict[Buffer, Lifetime] = {}
        for time, buffer in moments:
            if buffer and buffer.home is not Home.WEIGHT and not self._is_state(buffer):
                lifetimes[buffer] = lifetimes.get(buffer, (time,))[0], time
        return lifetimes

    def _is_state(self, buffer: Buffer) -> bool:
        return buffer.home is Home.INPUT and buffer.position in self._states

    def _plan(self, kind: DeviceKind) -> payload.Plan:
        self._values = {}
        ends = [
            tuple(self._parts(buffer, kind)[0] for buffer in buffers)
            for buffers in (self._lowered.inputs, self._lowered.outputs)
        ]
        status = self._parts(self._kernels.status, kind)[0] if self._kernels.status else None
        dispatches = tuple(self._dispatch(kernel, kind) for kernel in self._kernels.listed)
        values = tuple(key if isinstance(key, payload.Value) else key[0] for key in self._values)
        return payload.Plan(values, dispatches, ends[0], ends[1], status)

    def _parts(self, buffer: Buffer, kind: DeviceKind) -> list[int]:
        """The values that make up a tensor."""
        storage = self._kernels.storage(buffer)
        size = storage.nbytes(buffer.count)
        if buffer.home is Home.WEIGHT:
            total = hint(size)
            step = (
                kind.binding_bytes // 2
                if total + payload.WEIGHT_SLACK > kind.binding_bytes
                else total
            )
            values = [
                payload.Value(Place.WEIGHT, buffer.position, min(step, total - start), start)
                for start in range(0, total, step or 1)
            ]
        elif self._is_state(buffer):
            values = [payload.Value(Place.STATE, buffer.position, to_size(size))]
        else:
            place = Place.IMAGE if storage.image_width else Place.ARENA
            slot, is_half = self._slots[self._in_bytes[buffer]], storage.element.itemsize == 2
            values = [payload.Value(place, slot, to_size(size), 0, storage.image_width, is_half)]
        return [self._values.setdefault((value, buffer), len(self._values)) for value in values]

    def _dispatch(self, kernel: Kernel, kind: DeviceKind) -> payload.Dispatch:
        shader = kernel.shader
        if kind.is_cooperative and kernel.cooperative:
            whole = (b for b, verbs in kernel.cooperative.accessors.items() if "raw" in verbs)
            shader = (
                kernel.cooperative if all(len(self._parts(b, kind)) == 1 for b in whole) else shader
            )
        uses = {kernel.stand_ins.get(b, b): verbs for b, verbs in shader.accessors.items()}
        gathered = self._to_gather(uses, kind)
        bound = [
            (access_of(uses[b]), v) for b in uses if b not in gathered for v in self._parts(b, kind)
        ]
        if shader.reads_sizes:
            sizes = payload.Value(Place.SIZES, 0, 4 * len(self._region.symbols))
            bound.append((MemoryAccess.READ, self._values.setdefault(sizes, len(self._values))))
        header = list(self._header(shader, uses, gathered, [value for _, value in bound], kind))
        return payload.Dispatch(
            self._sources.setdefault(_source(shader, header), len(self._sources)),
            tuple(
                ArgGroup(access, tuple(value for _, value in run))
                for access, run in groupby(bound, lambda pair: pair[0])
            ),
            tuple(self._parts(buffer, kind)[0] for buffer in gathered),
            shader.tiling,
            tuple(map(to_size, shader.extents)),
            kernel.step.label,
            to_size(kernel.flops),
        )

    def _to_gather(self, uses: dict[Buffer, set[str]], kind: DeviceKind) -> list[Buffer]:
        """The smallest tensors that it only reads, if it has too many to bind."""
        parts = {
            b: len(self._parts(b, kind)) for b in uses if not self._kernels.storage(b).image_width
        }
        excess = sum(parts.values()) - kind.storage_buffers
        read = [b for b in parts if parts[b] == 1 and uses[b] <= {"get", "get4"}]
        read.sort(key=lambda buffer: hint(buffer.count))
        return read[: min(excess + 1, MOST_GATHERED)] if excess > 0 else []

    def _header(
        self,
        shader: Shader,
        uses: dict[Buffer, set[str]],
        gathered: list[Buffer],
        bound: list[int],
        kind: DeviceKind,
    ) -> Iterator[str]:
        if shader.reads_sizes:
            members = " ".join(f"int size{n};" for n in range(len(self._region.symbols)))
            yield f"layout(binding = {len(bound) - 1}) uniform Sizes {{ {members} }};"
        if gathered:
            yield f"layout(push_constant) uniform Starts {{ int starts[{len(gathered)}]; }};"
        for number, (buffer, verbs) in enumerate(uses.items()):
            place = gathered.index(buffer) if buffer in gathered else None
            slots = (
                tuple(map(bound.index, self._parts(buffer, kind)))
                if place is None
                else (len(bound),)
            )
            storage, part_bytes = self._kernels.storage(buffer), kind.binding_bytes // 2
            yield from Binding(
                number, buffer.dtype, storage, verbs, slots, part_bytes, place
            ).source()


def _slot_numbers(arena: Arena) -> dict[Buffer, int]:
    return {buffer: number for number, slot in enumerate(arena.slots) for buffer in slot.buffers}


def _source(shader: Shader, header: list[str]) -> str:
    size = (
        f"local_size_x = {shader.threads}"
        if shader.tiling is Tiling.FIXED
        else "local_size_x_id = 0"
    )
    body = f"int thread = int(gl_LocalInvocationIndex);\n{shader.code}"
    lines = ["#version 450", *shader.declarations, f"layout({size}) in;", *header]
    return "\n".join([*lines, *functions_for(body), f"void main() {{\n{indented(body)}\n}}\n"])
