"""Chooses which tensors are halves or images, and converts them where a kernel needs that."""

from rushlight.compiler.gpu.kernels import Kernels
from rushlight.compiler.gpu.shaders import Storage
from rushlight.compiler.ir.symbolic import Dim
from rushlight.compiler.loops.buffers import Buffer, Home
from rushlight.compiler.loops.indices import count_of, is_multiple, rounded_up, variable
from rushlight.compiler.loops.scalars import load, loads_in
from rushlight.compiler.loops.steps import Nest, Step, Store
from rushlight.compiler.loops.templates.steps import Depthwise, Product
from rushlight.format.dtypes import FLOAT16, FLOAT32
from rushlight.format.gpu import QUAD_BYTES, stored_type

_IMAGE_WIDTHS = range(64, 4097)
_USUAL_IMAGE_WIDTH = 1024


class Storages:
    def __init__(self, kernels: Kernels, uses_images: bool) -> None:
        self._kernels = kernels
        element = FLOAT16 if kernels.is_half else FLOAT32
        self._chosen = {
            buffer: Storage(element, _image_width(line) if uses_images else 0)
            for buffer, line in self._activations().items()
        }
        if uses_images:
            self._add_conversions()

    def __getitem__(self, buffer: Buffer) -> Storage:
        is_float, is_packed = buffer.dtype.kind == "f", buffer.home is Home.WEIGHT
        element = buffer.dtype if is_packed else FLOAT32 if is_float else stored_type(buffer.dtype)
        return self._chosen.get(buffer) or Storage(element)

    def nbytes(self, buffer: Buffer) -> Dim:
        return rounded_up(buffer.count * self[buffer].element.itemsize, QUAD_BYTES)

    def _activations(self) -> dict[Buffer, Dim]:
        """What convolutions write, where that is only ever written in whole quads."""
        lines, spoiled = {}, set()
        for kernel in self._kernels.listed:
            for buffer, verbs in kernel.shader.accessors.items():
                if "put4" in verbs and "put" not in verbs and (line := _line_of(kernel.step)):
                    lines[buffer] = line
                elif verbs & {"put", "put4"}:
                    spoiled.add(buffer)
        return {b: line for b, line in lines.items() if _is_own_floats(b) and b not in spoiled}

    def _add_conversions(self) -> None:
        """Convolutions read and write images. Conversions stand between them and all else."""
        kernels, self._kernels.listed = self._kernels.listed, []
        twins: dict[Buffer, Buffer] = {}
        for kernel in kernels:
            if (source := _source_of(kernel.step)) is None:
                unfit = [b for b in kernel.shader.accessors if self[b].image_width]
            else:
                fits = _is_own_floats(source) and is_multiple(source.count, 4)
                unfit = [source] if fits and not self[source].image_width else []
            for buffer in unfit:
                if buffer not in twins:
                    twins[buffer] = self._convert(buffer, kernel.step.label)
                kernel.stand_ins[buffer] = twins[buffer]
            self._kernels.listed.append(kernel)

    def _convert(self, source: Buffer, label: str) -> Buffer:
        target, i = Buffer(source.dtype, source.count), variable(source.count)
        element, width = self[source]
        self._chosen[target] = Storage(element, 0 if width else _USUAL_IMAGE_WIDTH)
        name = "image_to_buffer" if width else "buffer_to_image"
        copy = Store(load(target, i.dim), load(source, i.dim))
        nest = Nest((i,), copy, independent=1, label=f"{name} for {label}")
        self._kernels.listed += self._kernels.kernels_for(nest)
        return target


def _line_of(step: Step) -> Dim | None:
    """For a convolution, the elements in one line of its result."""
    if isinstance(step, Depthwise):
        return count_of([step.variables[1], step.variables[-1]])
    return step.line if isinstance(step, Product) else None


def _source_of(step: Step) -> Buffer | None:
    """For a convolution, what it convolves."""
    if isinstance(step, Depthwise):
        return loads_in(step.source.body)[0].buffer
    return step.left.buffer if isinstance(step, Product) and step.line is not None else None


def _is_own_floats(buffer: Buffer) -> bool:
    return (buffer.home, buffer.dtype) == (Home.TEMPORARY, FLOAT32)


def _image_width(line: Dim) -> int:
    return line // 4 if isinstance(line, int) and line // 4 in _IMAGE_WIDTHS else _USUAL_IMAGE_WIDTH
