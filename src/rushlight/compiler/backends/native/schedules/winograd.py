"""3x3 convolutions by Winograd's method: transform the patches, take 36 products, transform back.

Filters are transformed during the call, a piece at a time and in the cache. Kept transformed, they
would be four times the size, and reading them from memory would cost more than this does.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from rushlight.compiler.backends.native.kernel import Kernel, Template, share
from rushlight.compiler.backends.native.headers import header
from rushlight.compiler.backends.native.schedules.arithmetic import Arithmetic
from rushlight.compiler.backends.native.schedules.tile import Tile, part_sizes, run_tile, widths_of
from rushlight.compiler.ir.symbolic import Dim, ceil_divide, hint, minimum, prod
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.fields import Field
from rushlight.compiler.loops.indices import (
    channels_last,
    extent_of,
    position_of,
    positions_of,
    unflatten_index,
    variable,
)
from rushlight.compiler.loops.lowering import store_of
from rushlight.compiler.loops.ops.convolution import Window
from rushlight.compiler.loops.scalars import Load, Scalar, const, within
from rushlight.compiler.loops.templates.convolution import describe
from rushlight.compiler.loops.templates.operands import dense_along, place_of
from rushlight.compiler.loops.templates.steps import Product
from rushlight.format.dtypes import FLOAT16, FLOAT32
from rushlight.format.layouts import PANEL_WIDTH

_SIDE, _PATCH_SIDE, _POINTS = 4, 6, 36
_FILTER_COST = 10
_MOST_CHUNK_DEPTH = 64
_FEW_PATCHES = 8
"""With so few, transforming filters is most of the work, and a chunk of them had best fit L1."""
_MOST_BLOCK_PATCHES = 54
_SKEW = 16
"""Floats between arrays that are used together, which keeps them in different cache sets."""


def _relative_cost(inputs: int, result: Field) -> float:
    """As a share of the direct multiply-adds, in which unit the transforms are measured too."""
    count, outputs, *space = map(hint, result.shape)
    patches = count * hint(prod(ceil_divide(size, _SIDE) for size in space))
    transforms = patches * 20 * (inputs + outputs) + _FILTER_COST * inputs * outputs
    cost = _POINTS * (patches * inputs * outputs + transforms)
    return cost / max(9 * count * hint(prod(space)) * inputs * outputs, 1)


def _pays(window: Window, inputs: Dim, result: Field) -> bool:
    settings = tuple(window.taps), tuple(window.stride), tuple(window.dilation)
    if settings != ((3, 3), (1, 1), (1, 1)) or not isinstance(inputs, int):
        return False
    return inputs >= PANEL_WIDTH and _relative_cost(inputs, result) < 0.85


def emit(
    context: Context, x: Field, panels: Field, window: Window, target: Field, result: Field
) -> bool:
    """Says whether it took the convolution."""
    if panels.shape[0] != 1 or not _pays(window, x.shape[1], result):
        return False
    x = dense_along(context, x, 1, channels_last(x.rank))
    grid = [target.shape[0], *(ceil_divide(size, _SIDE) for size in target.shape[2:])]
    channels = hint(x.shape[1])
    longest = _MOST_CHUNK_DEPTH // (2 if hint(prod(grid)) <= _FEW_PATCHES else 1)
    chunks = -(-channels // longest)
    depth = -(-channels // chunks // PANEL_WIDTH) * PANEL_WIDTH
    spread = context.allocate(FLOAT32, [chunks, _POINTS, prod(grid) * depth + _SKEW])
    patches = _Patches(x, window, grid, depth, spread)
    weights = place_of(panels.body).buffer
    direct = describe(context, x, panels, window, target, result, const(0, FLOAT32))
    context.emit(SpreadPatches(patches), WinogradProduct(patches, weights, target, result, direct))
    return True


@dataclass(frozen=True)
class _Patches:
    source: Field
    window: Window
    grid: Sequence[Dim]
    """The patches in the batch, down and across."""
    depth: int
    spread: Field
    """(chunk of channels, point, patch and channel)."""

    @property
    def channels(self) -> int:
        return hint(self.source.shape[1])

    def locate(self, kernel: Kernel, patch: Dim) -> list[Dim]:
        """Its sample, and the top and left of its outputs."""
        sample, down, across = unflatten_index(patch, self.grid)
        places = {"sample": sample, "top": down * _SIDE, "left": across * _SIDE}
        return [kernel.let(name, place) for name, place in places.items()]

    def point_at_pixels(self, kernel: Kernel, sample: Dim, *corner: Dim) -> None:
        kernel.line(f"static const float padding[{self.channels}] = {{0}};")
        kernel.line(f"const float *pixels[{_POINTS}];")
        down, across = variable(_PATCH_SIDE), variable(_PATCH_SIDE)
        with kernel.loop(down, name="down"), kernel.loop(across, name="across"):
            places = zip(corner, (down, across), self.window.padding, strict=True)
            y, x = (start + step.dim - padding for start, step, padding in places)
            exists = within(y, 0, self.window.sizes[0]) & within(x, 0, self.window.sizes[1])
            pixel = kernel.element(place_of(self.source[sample, 0, y, x]))
            slot = kernel.index(down.dim * _PATCH_SIDE + across.dim)
            kernel.line(f"pixels[{slot}] = {kernel.scalar(exists)} ? &{pixel} : padding;")

    def address(self, kernel: Kernel, chunk: Dim, point: Dim, patch: Dim) -> str:
        return f"&{kernel.element(place_of(self.spread[chunk, point, patch * self.depth]))}"


@dataclass(eq=False)
class SpreadPatches(Template):
    patches: _Patches

    def scalars(self) -> Sequence[Scalar]:
        return [self.patches.source.body, self.patches.spread.body]

    def flops(self) -> Dim:
        return 6 * prod(self.patches.spread.shape)

    def write(self, kernel: Kernel) -> None:
        patches, kernel.helpers["winograd"] = self.patches, header("winograd.h")
        patch, chunk = variable(prod(patches.grid)), variable(patches.spread.shape[0])
        with kernel.parallel([patch], self.flops(), ["patch"]):
            patches.point_at_pixels(kernel, *patches.locate(kernel, position_of(patch)))
            with kernel.loop(chunk, name="chunk"):
                first = chunk.dim * patches.depth
                channels = first, minimum(first + patches.depth, patches.channels)
                target = patches.address(kernel, chunk.dim, 0, position_of(patch))
                stride = patches.spread.shape[2]
                kernel.call("rl_winograd_patch", "pixels", *channels, target, stride)


@dataclass(eq=False)
class WinogradProduct(Template):
    """A task takes a block of patches by a strip of outputs, and keeps their sums at all points."""

    patches: _Patches
    weights: Buffer
    target: Field
    result: Field
    direct: Product
    """The same convolution."""

    @property
    def relative_cost(self) -> float:
        return _relative_cost(self.patches.channels, self.result)

    def scalars(self) -> Sequence[Scalar]:
        own = self.patches.source, self.patches.spread, self.target, self.result
        return [Load(self.weights, 0), *(field.body for field in own)]

    def flops(self) -> Dim:
        """Those of the plain convolution, so that rates can be compared."""
        return 2 * 9 * self.patches.channels * prod(self.target.shape)

    def write(self, kernel: Kernel) -> None:
        kernel.helpers["winograd"] = header("winograd.h")
        _Schedule(self, kernel).write()


class _Schedule:
    def __init__(self, step: WinogradProduct, kernel: Kernel) -> None:
        self.step, self.patches, self.kernel, level = step, step.patches, kernel, kernel.level
        self.count, self.columns = prod(step.patches.grid), step.target.shape[1]
        self.tile = variable(ceil_divide(self.count, level.tile_rows))
        block_tiles = _MOST_BLOCK_PATCHES // level.tile_rows
        self.block = variable(ceil_divide(extent_of(self.tile), block_tiles))
        self.strip = variable(ceil_divide(self.columns, level.tile_columns))
        self.left = position_of(self.strip) * level.tile_columns
        self.right = minimum(self.left + level.tile_columns, self.columns)
        self.panels = -(-level.tile_columns // PANEL_WIDTH)
        self.panel_size = self.patches.depth * PANEL_WIDTH + _SKEW
        self.point_size = block_tiles * level.tile_rows * level.tile_columns + _SKEW
        self.is_half = int(step.weights.dtype == FLOAT16)

    def write(self) -> None:
        kernel, patches = self.kernel, self.patches
        kernel.line(f"float sums[{_POINTS}][{self.point_size}] RL_ALIGNED;")
        kernel.line(f"float filters[{_PATCH_SIDE}][{self.panels}][{self.panel_size}] RL_ALIGNED;")
        chunk, line, across = map(variable, (patches.spread.shape[0], _PATCH_SIDE, _PATCH_SIDE))
        with kernel.parallel([self.block, self.strip], self.step.flops(), ["block", "strip"]):
            tiles = share(position_of(self.block), extent_of(self.block), extent_of(self.tile))
            first, stop = kernel.let("first_tile", tiles[0]), kernel.let("stop_tile", tiles[1])
            start = kernel.let("first_patch", self._rows(first)[0])
            with kernel.loop(chunk, name="chunk"), kernel.loop(line, name="line"):
                rest = patches.channels - chunk.dim * patches.depth
                depth = kernel.let("depth", minimum(patches.depth, rest))
                self._spread_filters(chunk.dim, line.dim, depth)
                with kernel.loop(across, name="across"):
                    point = kernel.let("point", line.dim * _PATCH_SIDE + across.dim)
                    upcoming = self._upcoming(chunk.dim, point)
                    with kernel.loop(self.tile, first, stop, name="tile"):
                        self._multiply(chunk.dim, point, across.dim, depth, start, upcoming)
            patch = variable(self.count)
            with kernel.loop(patch, start, self._rows(stop)[0], name="patch"):
                self._finish(patch.dim, start)

    def _rows(self, tile: Dim) -> tuple[Dim, Dim]:
        return share(tile, extent_of(self.tile), self.count)

    def _weights(self, column: Dim, k: Dim) -> str:
        row = column // PANEL_WIDTH * 9 * self.patches.channels + k
        place = Load(self.step.weights, row * PANEL_WIDTH + column % PANEL_WIDTH)
        return f"&{self.kernel.element(place)}"

    def _spread_filters(self, chunk: Dim, line: Dim, depth: Dim) -> None:
        kernel, panel = self.kernel, variable(self.panels)
        with kernel.loop(panel, 0, ceil_divide(self.right - self.left, PANEL_WIDTH), name="panel"):
            kernel.call(
                "rl_winograd_filters",
                self._weights(self.left + panel.dim * PANEL_WIDTH, chunk * self.patches.depth),
                self.is_half,
                self.patches.channels * PANEL_WIDTH,
                depth,
                min(kernel.level.tile_columns, PANEL_WIDTH),
                line,
                f"filters[0][{kernel.index(panel.dim)}]",
                self.panels * self.panel_size,
            )

    def _upcoming(self, chunk: Dim, point: Dim) -> str:
        """Each point fetches a quarter of one tap of the next chunk's filters."""
        chunks, depth = self.patches.spread.shape[0], self.patches.depth
        strip = (position_of(self.strip) + (chunk + 1) // chunks) % extent_of(self.strip)
        column = strip * self.kernel.level.tile_columns + point % self.panels * PANEL_WIDTH
        part = point % 4 // self.panels * self.panels * depth // 4
        k = point // 4 * self.patches.channels + (chunk + 1) % chunks * depth + part
        place = f"(const char *){self._weights(column, k)}"
        return self.kernel.define("char *const", "upcoming", place)

    def _multiply(
        self, chunk: Dim, point: Dim, across: Dim, depth: Dim, start: Dim, upcoming: str
    ) -> None:
        kernel, level, row = self.kernel, self.kernel.level, variable(self.count)
        top, bottom = map(kernel.let, ("top", "bottom"), self._rows(self.tile.dim))
        kernel.line(f"const void *rows[{level.tile_rows}];")
        with kernel.loop(row, top, top + level.tile_rows, name="row"):
            address = self.patches.address(kernel, chunk, point, row.dim)
            kernel.line(f"rows[{kernel.index(row.dim - top)}] = {address};")
        heights = part_sizes(self.count, extent_of(self.tile), level.tile_rows)
        own = kernel.index((top - start) * level.tile_columns)
        run_tile(
            kernel,
            [Tile(h, w, Arithmetic()) for h in heights for w in widths_of(self.columns, level)],
            bottom - top,
            ceil_divide(self.right - self.left, level.lanes),
            rows="rows",
            taps=1,
            depth=depth,
            columns=f"filters[{kernel.index(across)}]",
            panel_stride=self.panel_size,
            sums=f"&sums[{kernel.index(point)}][{own}]",
            is_continued=chunk,
            prefetch=upcoming,
            prefetch_step=self.panels * PANEL_WIDTH * self.step.weights.dtype.itemsize // 4,
        )

    def _finish(self, patch: Dim, start: Dim) -> None:
        kernel, step = self.kernel, self.step
        sample, *corner = self.patches.locate(kernel, patch)
        column, y, x = map(variable, step.target.shape[1:])
        with kernel.vector_loop(column, self.left, self.right, name="column"):
            own = (patch - start) * kernel.level.tile_columns + column.dim - self.left
            kernel.line(f"rl_vector outputs[{_SIDE * _SIDE}];")
            sums = f"&sums[0][{kernel.index(own)}], {self.point_size}"
            with kernel.block(f"if (!rl_winograd_outputs({sums}, outputs))"):
                self.patches.point_at_pixels(kernel, sample, *corner)
                filters = self._weights(column.dim, 0), self.is_half
                kernel.call(
                    "rl_convolve_patch", "pixels", self.patches.channels, *filters, "outputs"
                )
            top, left = corner
            store = store_of(step.target, step.result, (sample, *positions_of([column, y, x])))
            kernel.hoist([store.value], {y, x})
            with (
                kernel.loop(y, top, minimum(top + _SIDE, extent_of(y)), name="y"),
                kernel.loop(x, left, minimum(left + _SIDE, extent_of(x)), name="x"),
            ):
                place = (y.dim - top) * _SIDE + x.dim - left
                kernel.accumulate(store.value, f"outputs[{kernel.index(place)}]")
                kernel.store(store)
