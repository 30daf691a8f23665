"""The schedule of a convolution with few weights and no padding to read, such as a pointwise one.

Its pixels lie equally far apart, at least within a line, so its tiles can be fixed.
"""

from dataclasses import replace

from rushlight.compiler.backends.native.kernel import Kernel, Span, share_of
from rushlight.compiler.backends.native.schedules import epilogue, image_policies
from rushlight.compiler.backends.native.schedules.fixed_tile import FixedTile, can_fix_tiles
from rushlight.compiler.backends.native.schedules.image_policies import Strips
from rushlight.compiler.backends.native.schedules.policies import CACHE_LINE_FLOATS
from rushlight.compiler.ir.symbolic import Dim, ceil_divide, hint, maximum, minimum
from rushlight.compiler.loops.indices import extent_of, stride_of, variable
from rushlight.compiler.loops.scalars import substitute
from rushlight.compiler.loops.templates.operands import place_of
from rushlight.compiler.loops.templates.steps import Product
from rushlight.format.levels import Level


def has_even_pixels(step: Product, level: Level) -> bool:
    """Whether this schedule can write it."""
    width = step.image.positions[-1] if step.image else None
    is_wide = isinstance(width, int) and width >= image_policies.MOST_TILE_PIXELS
    return is_wide and can_fix_tiles(step, level) and _pixel_step(step) is not None


def _pixel_step(step: Product) -> Dim | None:
    """How far apart the windows of a line lie in the source."""
    assert step.image is not None
    source, window, _ = step.image
    stride = source.stride(source.rank - 1)
    return None if stride is None else stride * window.stride[-1]


def suits_pixels(step: Product, level: Level) -> bool:
    """Whether it had better, for a step that is no part of a band."""
    weights = hint(step.right.buffer.nbytes)
    return has_even_pixels(step, level) and image_policies.are_few_weights(weights)


class Pixels:
    """Each strip of columns passes over some lines of the result, with its weights in the cache."""

    def __init__(self, step: Product, kernel: Kernel) -> None:
        apart = _pixel_step(step)
        assert step.image is not None and apart is not None
        self.apart = apart
        self.step, self.kernel, self.width = step, kernel, hint(step.image.positions[-1])
        self.columns, self.taps = hint(extent_of(step.column)), hint(extent_of(step.tap))
        self.terms = self.taps * hint(step.depth)

    def write(self) -> None:
        lines = extent_of(self.step.row) // self.width
        most = image_policies.lines_in_a_block(self.width, self.terms + self.columns)
        block = variable(ceil_divide(lines, most))
        with self.kernel.parallel([block], ceil_divide(self.step.flops(), 4), ["block"]):
            self.write_lines(self.kernel.let_span(share_of(block, lines), "line"))

    def write_lines(self, lines: Span) -> None:
        kernel, step = self.kernel, self.step
        if stride_of(step.left.offset, step.row) == self.apart:  # Tiles may straddle lines.
            self._write_run(step, (lines[0] * self.width, lines[1] * self.width))
            return
        line, x = variable(extent_of(step.row) // self.width), variable(self.width)
        place = {step.row: line.dim * self.width + x.dim}
        left, store = place_of(substitute(step.left, place)), step.store.substitute(place)
        with kernel.loop(line, *lines, name="line"):
            self._write_run(replace(step, row=x, left=left, store=store), (0, self.width))

    def _write_run(self, step: Product, rows: Span) -> None:
        """The last tile overlaps the one before it, so that all have one height."""
        kernel, (first, stop) = self.kernel, rows
        for strips in image_policies.cut_into_strips(self.columns, kernel.level):
            left, due = variable(self.columns), variable(extent_of(step.row))
            with (
                kernel.loop(left, strips.first, strips.stop, strips.width, name="strip"),
                kernel.loop(due, first, stop, strips.height, name="due"),
            ):
                top = kernel.let("top", minimum(due.dim, stop - strips.height))
                columns = left.dim, left.dim + strips.width
                if strips.width < self.columns:
                    self._prefetch_next_strip(columns[1], strips, due.dim - first, stop - first)
                ahead = top + strips.height, top + 2 * strips.height
                epilogue.prefetch_for_finish(step, kernel, ahead, columns)
                tile = FixedTile(step, kernel, (top, top + strips.height), columns)
                tile.multiply(self.apart, image_policies.unrolled_steps(hint(step.depth)))
                tile.finish(due.dim)

    def _prefetch_next_strip(self, column: Dim, strips: Strips, done: Dim, rows: Dim) -> None:
        """Each tile fetches a share."""
        kernel, floats = self.kernel, self.terms * strips.width
        if not image_policies.fetches_weights(self.terms * self.columns):
            return
        lines = ceil_divide(floats // CACHE_LINE_FLOATS, maximum(rows, 1))
        pace, at = kernel.let("pace", lines * CACHE_LINE_FLOATS), variable(floats)
        span = done * pace, minimum((done + strips.height) * pace, floats)
        with kernel.loop(at, *span, CACHE_LINE_FLOATS, name="at"):
            place = kernel.address(self.step.right, column * self.terms + at.dim)
            kernel.call("__builtin_prefetch", place, 0, 2)
