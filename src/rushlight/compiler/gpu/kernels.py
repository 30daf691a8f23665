"""Decides which kernels each step of a region becomes."""

from dataclasses import dataclass, field, replace
from functools import partial

from rushlight.compiler.gpu import nests, quantized, sequential
from rushlight.compiler.gpu.exactness import exact_where_cut
from rushlight.compiler.gpu.limits import Limits, Unsupported
from rushlight.compiler.gpu.schedules import Checks, Schedule, Tiles, workgroups_for
from rushlight.compiler.gpu.shaders import Shader, WriteShader
from rushlight.compiler.gpu.teams import Teams
from rushlight.compiler.ir import operators
from rushlight.compiler.ir.graph import Region
from rushlight.compiler.loops import templates
from rushlight.compiler.loops.buffers import Buffer, Home
from rushlight.compiler.loops.lowering import TemplateRule
from rushlight.compiler.loops.scalars import load
from rushlight.compiler.loops.steps import Allocate, Check, LoweredRegion, Nest, Sort, Step
from rushlight.compiler.loops.templates.attention import attention
from rushlight.compiler.loops.templates.steps import Attention, Depthwise, Product
from rushlight.format.dtypes import FLOAT16, INT32
from rushlight.format.gpu import STATUS_WORDS
from rushlight.format.tiles import Tiling

TEMPLATES: dict[str, TemplateRule] = {
    **templates.PRODUCTS,
    "aten::cumsum": sequential.cumulative_sum,
    "aten::cummax": partial(sequential.running_extreme, "max"),
    "aten::cummin": partial(sequential.running_extreme, "min"),
    operators.QuantizedLinear.op: quantized.quantized_linear,
    operators.BoundedLinear.op: partial(quantized.quantized_linear, bits=8, is_bounded=True),
    operators.QuantizedConvolution.op: quantized.quantized_convolution,
    operators.Attention.op: partial(
        attention, lambda context, describe: context.emit(describe(lambda x: x))
    ),
}
_NEED_THE_HOST = {"Bind": "a size depends on data", "DrawSeed": "it draws no random numbers"}


@dataclass(eq=False)
class Kernel:
    step: Step
    shader: Shader
    cooperative: Shader | None = None
    """A faster form, for devices that have cooperative matrices."""
    stand_ins: dict[Buffer, Buffer] = field(default_factory=dict)
    """Converted copies that it reads in place of its own buffers."""


class Kernels:
    def __init__(
        self, region: Region, lowered: LoweredRegion, write: WriteShader, is_half: bool = False
    ) -> None:
        self.limits, self.is_half = Limits(region.symbols), is_half
        self._write = write
        checks = (step for step in lowered.steps if isinstance(step, Check))
        self.failures = tuple(dict.fromkeys(check.message for check in checks))
        self.status = Buffer(INT32, STATUS_WORDS) if self.failures else None
        steps = exact_where_cut(lowered.steps)
        self.listed = [kernel for step in steps for kernel in self.kernels_for(step)]

    def kernels_for(self, step: Step) -> list[Kernel]:
        match step:
            case Allocate():
                return []
            case Sort():
                parts = sequential.sorting_nests(step)
                return [kernel for part in parts for kernel in self.kernels_for(part)]
            case Nest():
                parts = nests.with_one_kind_of_row(self._unless_failed(step))
                return [self._kernel(part, nests.schedule_nest(part)) for part in parts]
            case Depthwise():
                return [self._kernel(step, nests.schedule_nest(nests.depthwise_nest(step)))]
            case Product(right=right):
                kernel = self._kernel(step, Tiles.of(step, Tiling.SCALAR))
                if self.is_half and (right.dtype, right.buffer.home) == (FLOAT16, Home.WEIGHT):
                    tiles = Tiles.of(step, Tiling.COOPERATIVE)
                    kernel.cooperative = self._write(tiles, self.limits)
                return [kernel]
            case Attention():
                return [self._kernel(step, Teams.of(step))]
            case Check(variables, _, message) if self.status:
                code, extents = 1 + self.failures.index(message), (workgroups_for(variables),)
                return [self._kernel(step, Checks(step, code, self.status, extents=extents))]
        raise Unsupported(_NEED_THE_HOST.get(type(step).__name__, "it has no control flow"))

    def _kernel(self, step: Step, schedule: Schedule) -> Kernel:
        return Kernel(step, self._write(schedule, self.limits))

    def _unless_failed(self, nest: Nest) -> Nest:
        """Shaders run on after a check has failed, but must then leave state and inputs alone."""
        if self.status is None or nest.store.target.buffer.home is not Home.INPUT:
            return nest
        condition = load(self.status, 0).equals(0) & nest.store.condition
        return replace(nest, store=replace(nest.store, condition=condition))
