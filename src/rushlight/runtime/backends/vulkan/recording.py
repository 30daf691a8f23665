"""Makes a plan into a compute graph, with memory of its own, for sizes up to some capacity."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import accumulate

import numpy as np

from rushlight.format import gpu
from rushlight.format.alignment import round_up
from rushlight.format.gpu import QUAD_BYTES, ArgGroup, MemoryAccess, Place
from rushlight.format.program import Signature
from rushlight.format.sizes import Size
from rushlight.format.tiles import Extents, Tiling
from rushlight.runtime.backends.base import Declined
from rushlight.runtime.backends.vulkan import memory
from rushlight.runtime.backends.vulkan.device import Device
from rushlight.runtime.backends.vulkan.graph import ComputeGraph, CopyNode, ExecuteNode
from rushlight.runtime.backends.vulkan.memory import ALIGNMENT, Buffer, Heap, Image, Span, Value
from rushlight.runtime.backends.vulkan.pipelines import Pipelines
from rushlight.runtime.gpu.tiling import choose_tile

# Vulkan does not say how many cores a device has.
_LIKELY_CORES = {"discrete": 128, "software": 2}
_FEW_CORES = 8


class Recording:
    """Shaders read the call's own sizes from a uniform buffer, so one recording serves many."""

    def __init__(
        self,
        device: Device,
        plan: gpu.Plan,
        signature: Signature,
        pipelines: Pipelines,
        given: Mapping[int, Span],
        capacity: Callable[[Size], int],
    ) -> None:
        """`given` holds the plan's weights and states, by value."""
        self._device, self.pipelines, self.capacity = device, pipelines, capacity
        self._uniform = Buffer(device, 4 * len(signature.symbols), Heap.UNIFORM)
        self.sizes = self._uniform.bytes.view(np.int32)[: len(signature.symbols)]
        self.values: dict[int, Value] = {**given, **self._allocate(plan.values)}
        gathered = (sum(self.span(v).size for v in each.gathered) for each in plan.dispatches)
        self._scratch = Buffer(device, max(gathered, default=0))

        inputs = list(zip(plan.inputs, signature.inputs, strict=True))
        outputs = zip(plan.outputs, signature.outputs, strict=True)
        status = [] if plan.status is None else [plan.status]
        uploaded = [value for value, spec in inputs if not spec.is_on_device] + status
        written = [value for value, spec in inputs if spec.is_mutated and value in uploaded]
        downloaded = [value for value, spec in outputs if not spec.is_on_device] + written + status
        self.staged = self._stage(list(dict.fromkeys([*uploaded, *downloaded])))

        self.graph = ComputeGraph(device, downloads=[self.staged[value] for value in downloaded])
        self.graph.nodes += [CopyNode(self.staged[value], self.span(value)) for value in uploaded]
        self.dispatches = [each for each in plan.dispatches if self._add(each)]
        self.graph.nodes += [CopyNode(self.span(value), self.staged[value]) for value in downloaded]
        self.commands = self.graph.record()
        pipelines.save()

    def span(self, value: int) -> Span:
        span = self.values[value]
        assert isinstance(span, Span)
        return span

    def _allocate(self, values: Sequence[gpu.Value]) -> dict[int, Value]:
        limits = self._device.limits
        sizes = [round_up(max(self.capacity(value.size), 1), QUAD_BYTES) for value in values]
        slots: defaultdict[int, int] = defaultdict(int)
        for number, value in enumerate(values):
            if value.place is Place.ARENA:
                slots[value.number] = max(slots[value.number], round_up(sizes[number], ALIGNMENT))
                if sizes[number] > limits.binding_bytes:
                    raise Declined(
                        f"a tensor is larger than the {limits.binding_bytes} bytes that it can bind"
                    )
        starts = dict(zip(slots, accumulate(slots.values(), initial=0), strict=False))
        arena = Buffer(self._device, sum(slots.values()))
        images: dict[tuple[int, int, int, bool], Image] = {}
        made: dict[int, Value] = {}
        for number, value in enumerate(values):
            if value.place is Place.ARENA:
                made[number] = Span(arena, starts[value.number], sizes[number])
            elif value.place is Place.SIZES:
                made[number] = Span(self._uniform, 0, sizes[number], memory.AS_UNIFORM)
            elif value.place is Place.IMAGE:
                height = -(-sizes[number] // (value.width * (8 if value.is_half else 16)))
                if max(value.width, height) > limits.image_side:
                    raise Declined(f"an image has a side of over {limits.image_side}")
                key = value.number, value.width, height, value.is_half
                made[number] = images[key] = images.get(key) or Image(self._device, *key[1:])
        return made

    def _stage(self, values: list[int]) -> dict[int, Span]:
        sizes = [self.span(value).size for value in values]
        staging = Buffer(self._device, sum(sizes), Heap.STAGING)
        starts = accumulate(sizes, initial=0)
        return dict(zip(values, map(partial(Span, staging), starts, sizes), strict=True))

    def _add(self, dispatch: gpu.Dispatch) -> bool:
        """Says whether there was any work to add."""
        extents, limits = list(map(self.capacity, dispatch.extents)), self._device.limits
        workgroups, constants = extents[0], tuple[int, ...]()
        if dispatch.tiling is not Tiling.FIXED:
            cores = _LIKELY_CORES.get(self._device.adapter.kind, _FEW_CORES)
            constants = tile = choose_tile(dispatch.tiling, Extents(*extents), limits, cores)
            workgroups = tile.workgroups(Extents(*extents))
        if workgroups <= 0 or not dispatch.args:
            return False
        args = [ArgGroup(g.access, tuple(self.values[v] for v in g.values)) for g in dispatch.args]
        sources = list(map(self.span, dispatch.gathered))
        *starts, end = accumulate((source.size for source in sources), initial=0)
        for source, start in zip(sources, starts, strict=True):
            self.graph.nodes.append(CopyNode(source, Span(self._scratch, start, source.size)))
        if sources:
            args.append(ArgGroup(MemoryAccess.READ, (Span(self._scratch, 0, end),)))
        if end > limits.binding_bytes:
            raise Declined("the tensors of one shader are larger than it can bind")
        types = tuple(value.descriptor_type for group in args for value in group.values)
        pipeline = self.pipelines.get(dispatch.shader, types, constants)
        workgroups, pushed = min(workgroups, limits.workgroups), [at // QUAD_BYTES for at in starts]
        self.graph.nodes.append(ExecuteNode(pipeline, args, workgroups, pushed))
        return True
