"""Compiles each region to SPIR-V, and a dispatch plan for each kind of Vulkan device."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from rushlight.compiler.backends.base import Backend, CompiledRegion
from rushlight.compiler.backends.vulkan import attention, nests, products
from rushlight.compiler.backends.vulkan.glslang import find_compiler
from rushlight.compiler.backends.vulkan.shader import Shader
from rushlight.compiler.gpu.agreement import agreement_of
from rushlight.compiler.gpu.coverage import Coverage
from rushlight.compiler.gpu.kernels import TEMPLATES, Kernels
from rushlight.compiler.gpu.limits import Limits
from rushlight.compiler.gpu.placement import Placement
from rushlight.compiler.gpu.plans import make_payload
from rushlight.compiler.gpu.schedules import Checks, Elements, Rows, Schedule, Tiles
from rushlight.compiler.gpu.teams import Teams
from rushlight.compiler.ir.graph import Module, Node, Region, Value
from rushlight.compiler.loops.lowering import lower
from rushlight.format.gpu import DeviceLimits
from rushlight.format.vulkan import encode

_LARGE = DeviceLimits(storage_buffers=64, binding_bytes=1 << 31)
DEVICES = (replace(_LARGE, matrix_side=8), _LARGE, DeviceLimits())
"""Best first. The first stands for matrices of any side, and the last for any Vulkan 1.1."""


class VulkanBackend(Backend):
    name = "vulkan"
    needs = "a Vulkan 1.1 driver"
    is_callable = False

    def __init__(self, disabled: frozenset[str], is_half: bool, uses_images: bool) -> None:
        self._compile_shader = cache(find_compiler())
        self._fuses_loops = "loop-fusion" not in disabled
        self._is_half, self._uses_images = is_half, uses_images
        self._coverage = Coverage(write_shader)
        self._states: set[Value] = set()

    def survey(self, module: Module) -> None:
        self._states = {p for each in module.methods for p in each.body.params[: len(each.states)]}

    def why_declined(self, node: Node) -> str | None:
        return self._coverage.why_declined(node)

    def compile(self, region: Region, nodes: Sequence[Node]) -> CompiledRegion:
        lowered = lower(region, nodes, TEMPLATES, self._fuses_loops)
        kernels = Kernels(region, lowered, write_shader, self._is_half)
        inputs = zip(region.inputs, lowered.inputs, strict=True)
        states = {buffer for x, buffer in inputs if x.is_on_device and x in self._states}
        placement = Placement(lowered, kernels, self._uses_images, states)
        agreement = agreement_of(nodes, self._is_half)
        payload = encode(make_payload(placement, DEVICES, self._compile_shader, agreement))
        memory = placement.arena.describe()
        return CompiledRegion(lowered.weights, payload, memory, kernels.failures, payload)


def write_shader(schedule: Schedule, limits: Limits) -> Shader:
    shader = Shader(schedule, limits)
    match schedule:
        case Elements():
            nests.write_elements(schedule, shader)
        case Rows():
            nests.write_rows(schedule, shader)
        case Checks():
            nests.write_checks(schedule, shader)
        case Tiles():
            products.write_tiles(schedule, shader)
        case Teams():
            attention.Attention(schedule, shader).write()
    return shader
