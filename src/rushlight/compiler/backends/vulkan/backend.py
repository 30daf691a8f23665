"""Decides which nodes run on the GPU, and compiles each region to SPIR-V and a dispatch plan."""

from collections.abc import Hashable, Sequence
from functools import cache

from rushlight.compiler.backends.base import Backend, CompiledRegion
from rushlight.compiler.backends.vulkan.glslang import find_compiler
from rushlight.compiler.backends.vulkan.spelling import INT_LIMIT, Unsupported
from rushlight.compiler.gpu.kernels import TEMPLATES, Kernels
from rushlight.compiler.gpu.plans import Planner
from rushlight.compiler.ir.builder import argument_key, operands
from rushlight.compiler.ir.graph import Constant, Module, Node, Region, Value, map_leaves
from rushlight.compiler.ir.symbolic import Symbol, hint
from rushlight.compiler.loops.coverage import why_not_lowerable
from rushlight.compiler.loops.lowering import lower
from rushlight.format.vulkan import encode

_DTYPES = ("float32", "float16", "int64", "int32", "int16", "int8", "uint8", "bool")
_MOST_TRIPS = 1 << 15


class VulkanBackend(Backend):
    name = "vulkan"
    needs = "a Vulkan 1.1 driver"
    is_callable = False

    def __init__(self, disabled: frozenset[str], is_half: bool, uses_images: bool) -> None:
        self._compile_shader = cache(find_compiler())
        self._fuses_loops = "loop-fusion" not in disabled
        self._is_half, self._uses_images = is_half, uses_images
        self._reasons: dict[Hashable, str | None] = {}
        self._states: set[Value] = set()

    def survey(self, module: Module) -> None:
        self._states = {
            p for method in module.methods for p in method.body.params[: len(method.states)]
        }

    def why_declined(self, node: Node) -> str | None:
        if node.blocks:
            return "it has no control flow"
        if node.binds or any(output.is_scalar for output in node.outputs):
            return "a size or a number depends on data"
        for value in (*operands(node), *node.outputs):
            if value.dtype.name not in _DTYPES:
                return f"it has no {value.dtype}"
        key = node.op, argument_key(map_leaves([node.args, [*node.outputs]], _described))
        if key not in self._reasons:
            self._reasons[key] = why_not_lowerable(node) or _why_not_alone(node)
        return self._reasons[key]

    def compile(self, region: Region, nodes: Sequence[Node]) -> CompiledRegion:
        lowered = lower(region, nodes, TEMPLATES, self._fuses_loops)
        kernels = Kernels(region, lowered, self._is_half)
        if self._uses_images:
            kernels.use_images()
        states = {i for i, x in enumerate(region.inputs) if x.is_on_device and x in self._states}
        planner = Planner(region, lowered, kernels, states)
        payload = encode(planner.plan(self._compile_shader))
        memory = planner.arena.describe()
        return CompiledRegion(lowered.weights, payload, memory, kernels.failures, payload)


def _described(leaf: object) -> object:
    if not isinstance(leaf, Value):
        return leaf
    return (
        leaf.dtype,
        leaf.shape,
        leaf.data.item() if isinstance(leaf, Constant) and leaf.numel == 1 else None,
    )


def _why_not_alone(node: Node) -> str | None:
    """Writes the node's shaders, to see whether that can be done."""
    reads = node.reads()
    inputs = [x for x in reads if isinstance(x, Value) and not isinstance(x, Constant)]
    region = Region("", "", inputs, [x for x in reads if isinstance(x, Symbol)], node.outputs)
    try:
        limits = Kernels(region, lower(region, [node], TEMPLATES, fuse=True)).limits
    except Unsupported as reason:
        return str(reason)
    if any(hint(size) >= INT_LIMIT for size in limits.magnitudes):
        return "it counts beyond 32 bits"
    is_serial = any(hint(trips) > _MOST_TRIPS for trips in limits.trips)
    return "too much of its work must be done in order" if is_serial else None
