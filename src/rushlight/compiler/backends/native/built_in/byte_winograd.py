"""The usual schedule of Winograd's method on bytes, for a depth and an image that are open."""

from dataclasses import dataclass

from rushlight.compiler.backends.native.built_in.byte_products import finish
from rushlight.compiler.backends.native.kernel import Kernel, Span, Template, piece
from rushlight.compiler.backends.native.schedules.byte_winograd import ByteWinograd
from rushlight.compiler.backends.native.schedules.policies import WINOGRAD_SIDE
from rushlight.compiler.backends.native.schedules.winograd import Tiling
from rushlight.compiler.ir.symbolic import Dim, minimum
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.indices import variable
from rushlight.compiler.loops.scalars import Load
from rushlight.compiler.loops.templates.quantized import ByteProduct

_TILE = """\
static RL_APART void rl_any_point_tile(int64_t rows, const int32_t *patches,
    const int32_t *filters, int64_t depth, int is_continued, float *sums) {
#define RL_TILE_OF(height, top) rl_multiply_point(height, RL_TILE_VECTORS, \\
    patches + top * RL_PATCH_WORDS, filters, depth, is_continued, \\
    sums + top * RL_TILE_VECTORS * RL_LANES)
  if (rows == RL_TILE_ROWS) RL_TILE_OF(RL_TILE_ROWS, 0);
  else RL_ROLLED for (int64_t row = 0; row < rows; row += 2) RL_TILE_OF(2, row);
}"""
"""A last tile that is short is done two rows at a time, of which one may be waste."""


class _Schedule(ByteWinograd):
    step: "AnyByteWinograd"

    def __init__(self, step: "AnyByteWinograd", kernel: Kernel) -> None:
        grid = [*map(kernel.settle, step.tiling.grid)]
        super().__init__(step, Tiling(step.tiling.source, step.tiling.window, grid), kernel)
        self.count, self.strips = kernel.settle(self.count), kernel.settle(self.strips)
        self.chunks = kernel.settle(self.chunks)
        self.line_floats *= self.blocking.block_patches

    def _rows(self, tile: Dim, tiles: Dim, patches: Dim) -> Span:
        return piece(tile, self.kernel.level.tile_rows, patches)

    def _multiply(self, height: Dim, vectors: Dim, *arguments: Dim | str) -> None:
        self.kernel.helpers["rl_any_point_tile"] = _TILE
        self.kernel.call("rl_any_point_tile", height, *arguments)

    def _finish_patches(self, patches: Span, strip: Dim, outputs: Buffer) -> None:
        """Neighbours wait for one another, since an epilogue costs a call for each line."""
        kernel, side = self.kernel, WINOGRAD_SIDE
        patch, y, (height, width) = variable(self.count), variable(side), self.step.positions
        columns = kernel.let_span(piece(strip, self.width, self.columns), "column")
        with kernel.loop(patch, *patches, name="patch"):
            sample, top, left = self.tiling.locate(kernel, patch.dim)
            place = patch.dim - patches[0]
            waiting = kernel.let("waiting", minimum(side * place, left))
            self._gather(place, columns, Load(outputs, waiting * self.width))
            ahead = minimum(width - left - side, patches[1] - patch.dim - 1)
            kernel.line(f"if ({kernel.index(ahead)} > 0) continue;")
            with kernel.loop(y, 0, minimum(side, height - top), name="y"):
                line = kernel.let("line", (sample * height + top + y.dim) * width)
                rows = line + left - waiting, line + minimum(left + side, width)
                sums = kernel.address(Load(outputs, y.dim * self.line_floats))
                finish(kernel, rows, columns, sums, self.width)


@dataclass(eq=False, kw_only=True)
class AnyByteWinograd(ByteProduct, Template):
    tiling: Tiling
    positions: tuple[Dim, ...]

    def write(self, kernel: Kernel) -> None:
        _Schedule(self, kernel).write()
