"""A depthwise convolution with the products before and after it, a few lines at a time.

The wide tensors between them then never leave the cache, and each core keeps its own lines. A
task is one round of lines. The expanded ones lie in a ring, where the thread's next round finds
those that it shares with this one. Only a round that follows no other makes them all.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeGuard

from rushlight.compiler.backends.native.kernel import THREADS, Kernel, Span, Template, share_of
from rushlight.compiler.backends.native.schedules import image_policies as policies
from rushlight.compiler.backends.native.schedules.depthwise import Line
from rushlight.compiler.backends.native.schedules.pixels import Pixels, has_even_pixels
from rushlight.compiler.backends.native.schedules.product import write_product
from rushlight.compiler.backends.native.schedules.quantized import write_byte_product
from rushlight.compiler.ir.symbolic import Dim, ceil_divide, hint, maximum, minimum, prod
from rushlight.compiler.loops.buffers import Buffer, Home
from rushlight.compiler.loops.context import is_whole_buffer
from rushlight.compiler.loops.fields import Field
from rushlight.compiler.loops.indices import channels_last, extent_of, position_of, variable
from rushlight.compiler.loops.scalars import TRUE, Load, Scalar, loads_in, substitute
from rushlight.compiler.loops.steps import Allocate, LoweredRegion, Step, walk_steps
from rushlight.compiler.loops.templates.operands import place_of
from rushlight.compiler.loops.templates.quantized import ByteProduct
from rushlight.compiler.loops.templates.steps import Depthwise, Product
from rushlight.format.dtypes import FLOAT32, UINT8
from rushlight.format.windows import Axis


def fuse_bands(lowered: LoweredRegion) -> None:
    steps = lowered.steps
    work = [step for step in walk_steps(steps) if not isinstance(step, Allocate)]
    users = Counter(buffer for step in work for buffer in step.buffers())
    private = {b for b, n in users.items() if n == 2 and b.home is Home.TEMPORARY}
    private -= set(lowered.outputs)
    taken: set[Step] = set()
    chain = [step for step in steps if not isinstance(step, Allocate)]
    for before, step, after in zip([None, *chain], chain, [*chain[1:], None], strict=False):
        if isinstance(step, Depthwise) and _suits(step):
            expand = _as_expansion(before, step, private) if before not in taken else None
            band = Band(expand, step, _as_projection(after, step, private), label=step.label)
            if len(band.parts) > 1:
                taken.update(band.parts)
                steps[steps.index(band.parts[-1])] = band
    hidden = {buffer for step in steps if isinstance(step, Band) for buffer in step.hidden}
    taken.update(step for step in steps if isinstance(step, Allocate) and step.buffer in hidden)
    steps[:] = [step for step in steps if step not in taken]


def _suits(step: Depthwise) -> bool:
    source, window = step.source, step.window
    fixed = (*source.shape[1::2], extent_of(step.variables[-1]), *window.taps)
    fixed += (*window.stride, *window.dilation)
    if source.rank != 4 or not all(isinstance(size, int) for size in fixed):
        return False
    return policies.suits_bands(hint(source.shape[2]), _line(source), _reach(step))


def _line(image: Field) -> int:
    """The floats in one line."""
    return hint(image.shape[1] * image.shape[3])


def _reach(step: Depthwise) -> int:
    return Axis(hint(step.window.taps[0]), dilation=hint(step.window.dilation[0])).span


def _is_plain(step: Step | None) -> TypeGuard[Product]:
    return type(step) in (Product, ByteProduct)


def _is_image(field: Field, private: set[Buffer]) -> bool:
    is_whole = is_whole_buffer(field, channels_last(field.rank))
    return is_whole and field.dtype in (FLOAT32, UINT8) and field.buffer in private


def _as_expansion(step: Step | None, depthwise: Depthwise, private: set[Buffer]) -> Product | None:
    """The step, if its rows are the pixels that the depthwise one reads, and only as its source."""
    source = depthwise.source
    if not _is_plain(step) or extent_of(step.batch) != 1 or not _is_image(source, private):
        return None
    place = position_of(step.row) * source.shape[1] + position_of(step.column)
    is_source = step.store.target is Load(source.buffer, place)
    is_as_wide = extent_of(step.column) == source.shape[1]
    is_read_again = any(x.buffer is source.buffer for x in loads_in(depthwise.store.value))
    return step if is_source and is_as_wide and not is_read_again else None


def _as_projection(step: Step | None, depthwise: Depthwise, private: set[Buffer]) -> Product | None:
    result = Field(depthwise.variables, depthwise.store.target)
    if not _is_plain(step) or not _is_image(result, private):
        return None
    sample, channels, *space = result.shape
    depth = step.depth * 4 if isinstance(step, ByteProduct) else step.depth
    extents = extent_of(step.batch), extent_of(step.tap), extent_of(step.row), depth
    is_pointwise = extents == (1, 1, sample * prod(space), channels) and step.exists is TRUE
    reads_pixels = step.left is Load(result.buffer, position_of(step.row) * channels)
    is_read_again = any(x.buffer is result.buffer for x in loads_in(step.right, step.store.value))
    return step if is_pointwise and reads_pixels and not is_read_again else None


@dataclass(eq=False)
class Band(Template):
    expand: Product | None
    depthwise: Depthwise
    project: Product | None

    @property
    def parts(self) -> list[Step]:
        return [step for step in (self.expand, self.depthwise, self.project) if step]

    @property
    def hidden(self) -> list[Buffer]:
        """These exist only a few lines at a time, in a task's own memory."""
        stores = [self.expand and self.expand.store, self.project and self.depthwise.store]
        return [store.target.buffer for store in stores if store]

    def scalars(self) -> Sequence[Scalar]:
        return [scalar for step in self.parts for scalar in step.scalars()]

    def buffers(self) -> list[Buffer]:
        return [buffer for buffer in super().buffers() if buffer not in self.hidden]

    def flops(self) -> Dim:
        return sum(step.flops() for step in self.parts)

    def write(self, kernel: Kernel) -> None:
        step, expand, project = self.depthwise, self.expand, self.project
        sample, channel, y, x = step.variables
        height, width, line = extent_of(y), extent_of(x), hint(extent_of(x) * extent_of(channel))
        first_source = _reach(step) * _line(step.source)
        next_source = hint(step.window.stride[0]) * _line(step.source)
        weights = sum(hint(part.right.buffer.nbytes) for part in (expand, project) if part)
        lines = policies.lines_in_a_round(first_source, next_source + line, weights, kernel.level)
        ring = _reach(step) + (lines - 1) * hint(step.window.stride[0])
        if expand:
            kernel.declare_lasting(step.source.buffer, "expanded", ring * _line(step.source))
            step = replace(step, source=_in_ring(step.source, ring))
        if project:
            kernel.declare(step.store.target.buffer, "filtered", lines * line)
        own = variable(policies.count_rounds(height, lines, THREADS.dim, kernel.level))
        with kernel.parallel([sample, own], self.flops(), ["sample", "round"]):
            top, bottom = kernel.let_span(share_of(own, height), "line")
            done = position_of(sample) * height
            if expand:
                needed = self._needed(kernel, (top, bottom), done)
                self._expand(kernel, expand, needed, ring, lines)
            if project:
                kernel.slide(step.store.target.buffer, (done + top) * line)
            with kernel.loop(y, top, bottom, name="y"):
                Line(step, kernel).write()
            if project:
                _write_lines(kernel, project, (done + top, done + bottom), width, lines)

    def _needed(self, kernel: Kernel, lines: Span, done: Dim) -> Span:
        """The source's lines that these read, less any that the seat's last round left."""
        window, height = self.depthwise.window, self.depthwise.source.shape[2]
        (top, bottom), reach, note = lines, _reach(self.depthwise), "rl_seat_of(scratch)->note"
        follows = variable(2)
        test = f"{kernel.index(top)} > 0 && {note} == {kernel.index(done + top)}"
        kernel.bind(follows, test, "follows")
        kernel.line(f"{note} = {kernel.index(done + bottom)};")
        stride, start = window.stride[0], top * window.stride[0] - window.padding[0]
        shared = follows.dim * maximum(reach - stride, 0)
        edges = start + shared, start + (bottom - top - 1) * stride + reach
        low, high = (minimum(maximum(edge, 0), height) for edge in edges)
        return kernel.let_span((low, high), "needed")

    def _expand(self, kernel: Kernel, expand: Product, needed: Span, ring: int, usual: int) -> None:
        source, (low, high) = self.depthwise.source, needed
        _, channels, height, width = source.shape
        lap, done = variable(height), position_of(self.depthwise.variables[0]) * height
        with kernel.loop(lap, low // ring, ceil_divide(high, ring), name="lap"):
            start = lap.dim * ring
            kernel.slide(source.buffer, (done + start) * width * channels)
            lines = done + maximum(low, start), done + minimum(high, start + ring)
            _write_lines(kernel, expand, kernel.let_span(lines, "made"), width, usual)
        kernel.slide(source.buffer, 0)


def _in_ring(image: Field, lines: int) -> Field:
    return Field.of(image.shape, lambda i: image[0, i[1], i[2] % lines, i[3]])


def _write_lines(kernel: Kernel, step: Product, lines: Span, width: Dim, usual: int) -> None:
    # A reshape between the steps may have given the product lines of another width.
    if step.image and step.image.positions[-1] == width and has_even_pixels(step, kernel.level):
        Pixels(step, kernel).write_lines(lines)
    else:
        _write_rows(kernel, step, lines[0] * width, (lines[1] - lines[0]) * width, usual * width)


def _write_rows(kernel: Kernel, step: Product, first: Dim, count: Dim, usual: Dim) -> None:
    with kernel.block():
        start = variable(extent_of(step.row))
        rows = replace(variable(extent_of(step.row) + 1), hint=hint(usual))
        kernel.bind(start, first, "first_row")
        kernel.bind(rows, count, "row_count")
        row = variable(rows.dim)
        shift = {step.row: start.dim + row.dim}
        left = place_of(substitute(step.left, shift))
        exists, store = substitute(step.exists, shift), step.store.substitute(shift)
        part = replace(step, row=row, left=left, exists=exists, store=store)
        if isinstance(part, ByteProduct):
            write_byte_product(part, kernel, is_shared=False)
        else:
            write_product(part, kernel, is_shared=False)
