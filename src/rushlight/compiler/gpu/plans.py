"""Binds each kernel's tensors within a device's limits, once for each kind of device."""

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby

from rushlight.compiler.gpu.agreement import Agreement
from rushlight.compiler.gpu.kernels import Kernel
from rushlight.compiler.gpu.placement import Placement, part_bytes
from rushlight.compiler.gpu.shaders import Binding, Shader, Verb, access_of
from rushlight.compiler.ir.symbolic import hint, to_size
from rushlight.compiler.loops.buffers import Buffer
from rushlight.format import gpu
from rushlight.format.gpu import ArgGroup, DeviceLimits, MemoryAccess, Place, Value


def make_payload(
    placement: Placement,
    devices: Sequence[DeviceLimits],
    compile_shader: Callable[[str], bytes],
    agreement: Agreement,
) -> gpu.Payload:
    """Equal plans and equal shaders stand once."""
    sources: dict[str, int] = {}
    plans = dict.fromkeys(_Planner(placement, device, sources).plan() for device in devices)
    limits = placement.kernels.limits
    magnitudes, trips = tuple(map(to_size, limits.magnitudes)), tuple(map(to_size, limits.trips))
    return gpu.Payload(
        tuple(map(compile_shader, sources)), tuple(plans), magnitudes, trips, *agreement
    )


class _Planner:
    def __init__(self, placement: Placement, device: DeviceLimits, sources: dict[str, int]) -> None:
        self._placement, self._device, self._sources = placement, device, sources
        self._values: dict[tuple[Value, Buffer | None], int] = {}

    def plan(self) -> gpu.Plan:
        lowered, kernels = self._placement.lowered, self._placement.kernels
        inputs, outputs = self._wholes(lowered.inputs), self._wholes(lowered.outputs)
        status = self._parts(kernels.status)[0] if kernels.status else None
        dispatches = tuple(map(self._dispatch, kernels.listed))
        values = tuple(value for value, _ in self._values)
        return gpu.Plan(values, dispatches, inputs, outputs, status)

    def _number(self, value: Value, owner: Buffer | None = None) -> int:
        return self._values.setdefault((value, owner), len(self._values))

    def _parts(self, buffer: Buffer) -> list[int]:
        return [self._number(part, buffer) for part in self._placement.parts(buffer, self._device)]

    def _wholes(self, buffers: Sequence[Buffer]) -> tuple[int, ...]:
        return tuple(self._parts(buffer)[0] for buffer in buffers)

    def _dispatch(self, kernel: Kernel) -> gpu.Dispatch:
        shader = self._shader_of(kernel)
        uses = {kernel.stand_ins.get(b, b): verbs for b, verbs in shader.accessors.items()}
        gathered = self._to_gather(uses)
        bound = {v: access_of(uses[b]) for b in uses if b not in gathered for v in self._parts(b)}
        if shader.reads_sizes:
            sizes = Value(Place.SIZES, 0, 4 * len(self._placement.kernels.limits.sizes))
            bound[self._number(sizes)] = MemoryAccess.READ

        def binding(buffer: Buffer) -> Binding:
            if buffer in gathered:
                slots, place = [len(bound)], gathered.index(buffer)
            else:
                slots, place = [list(bound).index(part) for part in self._parts(buffer)], None
            storage, most = self._placement.storage[buffer], part_bytes(self._device)
            return Binding(buffer.dtype, storage, uses[buffer], slots, most, place)

        source = shader.source(list(map(binding, uses)), sizes_slot=len(bound) - 1)
        runs = groupby(bound, lambda value: bound[value])
        return gpu.Dispatch(
            self._sources.setdefault(source, len(self._sources)),
            tuple(ArgGroup(access, tuple(run)) for access, run in runs),
            self._wholes(gathered),
            shader.schedule.tiling,
            tuple(map(to_size, shader.schedule.extents)),
            kernel.step.label,
            to_size(kernel.step.flops()),
            is_divisible=True,
        )

    def _shader_of(self, kernel: Kernel) -> Shader:
        """Cooperative matrices load from one binding, so they cannot take a split weight."""
        if not (self._device.matrix_side and kernel.cooperative):
            return kernel.shader
        raw = (buffer for buffer, verbs in kernel.cooperative.accessors.items() if "raw" in verbs)
        return kernel.cooperative if all(len(self._parts(b)) == 1 for b in raw) else kernel.shader

    def _to_gather(self, uses: Mapping[Buffer, set[Verb]]) -> list[Buffer]:
        """The smallest tensors that it only reads, if it has too many to bind."""
        parts = {b: len(self._parts(b)) for b in uses if not self._placement.storage[b].image_width}
        excess = sum(parts.values()) - self._device.storage_buffers
        read = [b for b in parts if parts[b] == 1 and uses[b] <= {"get", "get4"}]
        read.sort(key=lambda buffer: hint(buffer.count))
        return read[: min(excess + 1, gpu.MOST_GATHERED)] if excess > 0 else []
