"""Turns a lowered region into shaders, and chooses which tensors are halves or images."""

from dataclasses import dataclass, field, replace
from functools import partial

from rushlight.compiler.backends.vulkan import attention, nests, products
from rushlight.compiler.backends.vulkan.bindings import Storage
from rushlight.compiler.backends.vulkan.shader import Shader
from rushlight.compiler.backends.vulkan.spelling import Unsupported
from rushlight.compiler.gpu import quantized, sequential
from rushlight.compiler.gpu.limits import Limits
from rushlight.compiler.ir.graph import Region
from rushlight.compiler.ir.symbolic import Dim
from rushlight.compiler.loops import templates
from rushlight.compiler.loops.buffers import Buffer, Home
from rushlight.compiler.loops.indices import extent_of, is_multiple, variable
from rushlight.compiler.loops.lowering import TemplateRule
from rushlight.compiler.loops.scalars import load, loads_in
from rushlight.compiler.loops.steps import Allocate, Check, LoweredRegion, Nest, Sort, Step, Store
from rushlight.compiler.loops.templates import attention as attention_template
from rushlight.compiler.loops.templates.steps import Attention, Depthwise, Product
from rushlight.format.dtypes import FLOAT16, FLOAT32, INT32
from rushlight.format.vulkan import STATUS_WORDS, stored_type

TEMPLATES: dict[str, TemplateRule] = {
    **templates.PRODUCTS,
    "aten::cumsum": sequential.cumulative_sum,
    "rushlight::quantized_linear": quantized.quantized_linear,
    "rushlight::quantized_convolution": quantized.quantized_convolution,
    "aten::scaled_dot_product_attention": partial(
        attention_template.attention, lambda context, describe: context.emit(describe(lambda x: x))
    ),
}
_IMAGE_WIDTHS = range(64, 4097)
_USUAL_IMAGE_WIDTH = 1024
_NEED_THE_HOST = {
    "Bind": "a size depends on data",
    "DrawSeed": "it draws no random numbers",
}


@dataclass(eq=False)
class Kernel:
    step: Step
    shader: Shader
    cooperative: Shader | None = None
    """A faster form, for devices that have cooperative matrices."""
    stand_ins: dict[Buffer, Buffer] = field(default_factory=dict)
    """Converted copies that it reads in place of its own buffers."""

    @property
    def line(self) -> Dim | None:
        """For a convolution, the elements in one line of its result."""
        if isinstance(self.step, Depthwise):
            return extent_of(self.step.variables[1]) * extent_of(self.step.variables[-1])
        return self.step.line if isinstance(self.step, Product) else None

    @property
    def flops(self) -> Dim:
        return self.step.flops()


class Kernels:
    def __init__(self, region: Region, lowered: LoweredRegion, is_half: bool = False) -> None:
        self._region, self._is_half = region, is_half
        self.limits = Limits(region.symbols)
        self.failures = tuple(
            dict.fromkeys(s.message for s in lowered.steps if isinstance(s, Check))
        )
        self.status = Buffer(INT32, STATUS_WORDS) if self.failures else None
        self.listed = [kernel for step in lowered.steps for kernel in self._kernels_for(step)]
        self._chosen: dict[Buffer, Storage] = {}
        if is_half:
            self._chosen = dict.fromkeys(self._activations(), Storage(FLOAT16))

    def storage(self, buffer: Buffer) -> Storage:
        is_float, is_packed = buffer.dtype.kind == "f", buffer.home is Home.WEIGHT
        element = buffer.dtype if is_packed else FLOAT32 if is_float else stored_type(buffer.dtype)
        return self._chosen.get(buffer) or Storage(element)

    def use_images(self) -> None:
        """Convolutions read and write images. Conversions stand between them and all else."""
        for buffer, line in self._activations().items():
            self._chosen[buffer] = replace(self.storage(buffer), image_width=_image_width(line))
        kernels, self.listed, twins = self.listed, [], dict[Buffer, Buffer]()
        for kernel in kernels:
            for buffer in self._to_convert(kernel):
                if buffer not in twins:
                    twins[buffer] = self._convert(buffer, kernel.step.label)
                kernel.stand_ins[buffer] = twins[buffer]
            self.listed.append(kernel)

    def _kernels_for(self, step: Step) -> list[Kernel]:
        if isinstance(step, Allocate):
            return []
        if isinstance(step, Sort):
            return [k for nest in sequential.sorting_nests(step) for k in self._kernels_for(nest)]
        if isinstance(step, Nest):
            parts = nests.with_one_kind_of_row(self._unless_failed(step))
            return [Kernel(part, self._shader(part)) for part in parts]
        cooperates = self._is_half and isinstance(step, Product) and products.can_cooperate(step)
        return [Kernel(step, self._shader(step), self._shader(step, True) if cooperates else None)]

    def _shader(self, step: Step, is_cooperative: bool = False) -> Shader:
        shader = Shader(self._region.symbols, self.limits)
        if isinstance(step, Nest | Depthwise):
            nests.write_nest(
                nests.depthwise_nest(step) if isinstance(step, Depthwise) else step, shader
            )
        elif isinstance(step, Product):
            write = products.write_cooperative_product if is_cooperative else products.write_product
            write(step, shader)
        elif isinstance(step, Attention):
            attention.write_attention(step, shader)
        elif isinstance(step, Check) and self.status:
            nests.write_check(step, 1 + self.failures.index(step.message), self.status, shader)
        else:
            raise Unsupported(_NEED_THE_HOST.get(type(step).__name__, "it has no control flow"))
        return shader

    def _unless_failed(self, nest: Nest) -> Nest:
        """Shaders run on after a check has failed, but must then leave state and inputs alone."""
        if self.status is None or nest.store.target.buffer.home is not Home.INPUT:
            return nest
        condition = load(self.status, 0).equals(0) & nest.store.condition
        return replace(nest, store=replace(nest.store, condition=condition))

    def _activations(self) -> dict[Buffer, Dim]:
        """What convolutions write, where that is only ever written in whole quads."""
        uses = [(k, b, verbs) for k in self.listed for b, verbs in k.shader.accessors.items()]
        spoiled = {b for k, b, verbs in uses if "put" in verbs or ("put4" in verbs and not k.line)}
        return {
            buffer: kernel.line
            for kernel, buffer, verbs in uses
            if "put4" in verbs and kernel.line and buffer not in spoiled
            if (buffer.home, buffer.dtype) == (Home.TEMPORARY, FLOAT32)
        }

    def _to_convert(self, kernel: Kernel) -> list[Buffer]:
        step = kernel.step
        if kernel.line is None:
            return [b for b in kernel.shader.accessors if self.storage(b).image_width]
        assert isinstance(step, Product | Depthwise)
        source = (
            step.left.buffer if isinstance(step, Product) else loads_in(step.source.body)[0].buffer
        )
        fits = (source.home, source.dtype) == (Home.TEMPORARY, FLOAT32) and is_multiple(
            source.count, 4
        )
        return [source] if fits and not self.storage(source).image_width else []

    def _convert(self, source: Buffer, label: str) -> Buffer:
        target, i = Buffer(source.dtype, source.count), variable(source.count)
        is_image = bool(self.storage(source).image_width)
        self._chosen[target] = Storage(
            self.storage(source).element, 0 if is_image else _USUAL_IMAGE_WIDTH
        )
        name = "image_to_buffer" if is_image else "buffer_to_image"
        nest = Nest(
            (i,), Store(load(target, i.dim), load(source, i.dim)), 1, label=f"{name} for {label}"
        )
        self.listed.append(Kernel(nest, self._shader(nest)))
        return target


def _image_width(line: Dim) -> int:
    return line // 4 if isinstance(line, int) and line // 4 in _IMAGE_WIDTHS else _USUAL_IMAGE_WIDTH
