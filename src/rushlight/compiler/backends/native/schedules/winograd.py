"""3x3 convolutions by Winograd's method: transform the patches, take 36 products, transform back.

Filters are transformed during the call, a piece at a time and in the cache. Kept transformed, they
would be four times the size, and reading them from memory would cost more than this does.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isqrt

from rushlight.compiler.backends.native.headers import header
from rushlight.compiler.backends.native.kernel import (
    Kernel,
    Results,
    Span,
    Template,
    piece,
    share,
    share_of,
)
from rushlight.compiler.backends.native.schedules import policies
from rushlight.compiler.backends.native.schedules.arithmetic import Arithmetic
from rushlight.compiler.backends.native.schedules.tile import Tile, Work, run_tile
from rushlight.compiler.backends.native.spelling import c_type
from rushlight.compiler.ir.symbolic import Dim, ceil_divide, hint, minimum, prod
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
from rushlight.compiler.loops.templates.steps import Product, in_panels
from rushlight.format.dtypes import FLOAT32
from rushlight.format.layouts import PANEL_WIDTH

_SIDE, _POINTS, _TAPS = policies.WINOGRAD_SIDE, policies.WINOGRAD_POINTS, policies.WINOGRAD_TAPS
_PATCH_SIDE, _POINTS_FOR_A_TAP = isqrt(_POINTS), _POINTS // _TAPS


def suits_patches(window: Window) -> bool:
    settings = tuple(window.taps), tuple(window.stride), tuple(window.dilation)
    return settings == ((3, 3), (1, 1), (1, 1))


def _pays(window: Window, inputs: Dim, result: Field) -> bool:
    if not suits_patches(window) or not isinstance(inputs, int):
        return False
    cost = hint(policies.winograd_cost(inputs, result.shape))
    return inputs >= PANEL_WIDTH and cost < policies.MOST_WINOGRAD_COST


def grid_over(shape: Sequence[Dim]) -> list[Dim]:
    return [shape[0], *(ceil_divide(size, _SIDE) for size in shape[2:])]


def spread_shape(channels: Dim, grid: Sequence[Dim], depth: Dim) -> list[Dim]:
    return [ceil_divide(channels, depth), _POINTS, prod(grid) * depth + policies.SKEW]


def emit(
    context: Context, x: Field, panels: Field, window: Window, target: Field, result: Field
) -> bool:
    """Says whether it took the convolution."""
    if panels.shape[0] != 1 or not _pays(window, x.shape[1], result):
        return False
    x = dense_along(context, x, 1, channels_last(x.rank))
    grid = grid_over(target.shape)
    depth = policies.chunk_patches(prod(grid), x.shape[1])
    spread = context.allocate(FLOAT32, spread_shape(x.shape[1], grid, depth))
    patches = Patches(x, window, grid, depth, spread)
    direct = describe(context, x, panels, window, target, result, const(0, FLOAT32))
    weights = Load(place_of(panels.body).buffer, 0)
    context.emit(SpreadPatches(patches), Winograd(patches, weights, target, result, direct))
    return True


@dataclass(frozen=True)
class Tiling:
    source: Field
    window: Window
    grid: Sequence[Dim]
    """The patches in the batch, down and across."""

    @property
    def channels(self) -> Dim:
        return self.source.shape[1]

    def locate(self, kernel: Kernel, patch: Dim) -> list[Dim]:
        """Its sample, and the top and left of its outputs."""
        sample, down, across = unflatten_index(patch, self.grid)
        places = {"sample": sample, "top": down * _SIDE, "left": across * _SIDE}
        return [kernel.let(name, place) for name, place in places.items()]

    def point_at_pixels(self, kernel: Kernel, padding: str, sample: Dim, *corner: Dim) -> None:
        pointer = f"const {c_type(self.source.dtype)} *"
        kernel.line(f"{pointer}pixels[{_POINTS}];")
        down, across = variable(_PATCH_SIDE), variable(_PATCH_SIDE)
        with kernel.loop(down, name="down"), kernel.loop(across, name="across"):
            places = zip(corner, (down, across), self.window.padding, strict=True)
            y, x = (start + step.dim - before for start, step, before in places)
            exists = within(y, 0, self.window.sizes[0]) & within(x, 0, self.window.sizes[1])
            pixel = kernel.address(place_of(self.source[sample, 0, y, x]))
            slot = kernel.item("pixels", down.dim * _PATCH_SIDE + across.dim)
            kernel.line(f"{slot} = {kernel.scalar(exists)} ? {pixel} : ({pointer}){padding};")


@dataclass(frozen=True)
class Patches(Tiling):
    depth: Dim
    spread: Field
    """(chunk of channels, point, patch and channel)."""

    def zeros(self, kernel: Kernel) -> str:
        return kernel.padding(self.channels, 0)

    def address(self, kernel: Kernel, chunk: Dim, point: Dim, patch: Dim) -> str:
        return kernel.address(place_of(self.spread[chunk, point, patch * self.depth]))


@dataclass(eq=False)
class SpreadPatches(Template):
    patches: Patches

    def scalars(self) -> Sequence[Scalar]:
        return [self.patches.source.body, self.patches.spread.body]

    def flops(self) -> Dim:
        return 6 * prod(self.patches.spread.shape)

    def write(self, kernel: Kernel) -> None:
        patches, kernel.helpers["winograd"] = self.patches, header("winograd.h")
        patch, chunk = variable(prod(patches.grid)), variable(patches.spread.shape[0])
        with kernel.parallel([patch], self.flops(), ["patch"]):
            corner = patches.locate(kernel, position_of(patch))
            patches.point_at_pixels(kernel, patches.zeros(kernel), *corner)
            with kernel.loop(chunk, name="chunk"):
                channels = piece(chunk.dim, patches.depth, patches.channels)
                target = patches.address(kernel, chunk.dim, 0, position_of(patch))
                stride = patches.spread.shape[2]
                kernel.call("rl_winograd_patch", "pixels", *channels, target, stride)


@dataclass(eq=False)
class Winograd(Template):
    """A task takes a block of patches by a strip of outputs, and keeps their sums at all points."""

    patches: Patches
    weights: Load
    target: Field
    result: Field
    direct: Product
    """The same convolution."""

    @property
    def cost(self) -> Dim:
        return policies.winograd_cost(self.patches.channels, self.result.shape)

    def scalars(self) -> Sequence[Scalar]:
        own = self.patches.source, self.patches.spread, self.target, self.result
        return [self.weights, *(field.body for field in own)]

    def flops(self) -> Dim:
        """Those of the plain convolution, so that rates can be compared."""
        return 2 * _TAPS * self.patches.channels * prod(self.target.shape)

    def write(self, kernel: Kernel) -> None:
        kernel.helpers["winograd"] = header("winograd.h")
        _Schedule(self, kernel).write()


class _Schedule:
    def __init__(self, step: Winograd, kernel: Kernel) -> None:
        self.step, self.patches, self.kernel = step, step.patches, kernel
        self.count, self.columns = prod(step.patches.grid), step.target.shape[1]
        self.height, self.width = kernel.level.tile_rows, kernel.level.tile_columns
        self.blocking = policies.block_winograd(step.patches.depth, kernel.level)
        self.tile = variable(ceil_divide(self.count, self.height))
        self.block = variable(ceil_divide(extent_of(self.tile), self.blocking.block_tiles))
        self.strip = variable(ceil_divide(self.columns, self.width))
        self.left, self.right = piece(position_of(self.strip), self.width, self.columns)
        self.panels, self.is_half = self.blocking.strip_panels, kernel.is_half(step.weights)

    def write(self) -> None:
        kernel, patches, floats = self.kernel, self.patches, self.blocking.panel_floats
        kernel.array("float", "sums", _POINTS, self.blocking.point_floats)
        kernel.array("float", "filters", _PATCH_SIDE, self.panels, floats)
        chunk, line, across = map(variable, (patches.spread.shape[0], _PATCH_SIDE, _PATCH_SIDE))
        with kernel.parallel([self.block, self.strip], self.step.flops(), ["block", "strip"]):
            first, stop = kernel.let_span(share_of(self.block, extent_of(self.tile)), "tile")
            start = kernel.let("first_patch", self._rows(first)[0])
            with kernel.loop(chunk, name="chunk"), kernel.loop(line, name="line"):
                first_k = chunk.dim * patches.depth
                depth = kernel.let("depth", minimum(patches.depth, patches.channels - first_k))
                self._spread_filters(first_k, depth, line.dim)
                with kernel.loop(across, name="across"):
                    point = kernel.let("point", line.dim * _PATCH_SIDE + across.dim)
                    upcoming = self._upcoming(chunk.dim, point)
                    with kernel.loop(self.tile, first, stop, name="tile"):
                        self._multiply(chunk.dim, point, across.dim, depth, start, upcoming)
            patch = variable(self.count)
            with kernel.loop(patch, start, self._rows(stop)[0], name="patch"):
                self._finish(patch.dim, start)

    def _rows(self, tile: Dim) -> Span:
        return share(tile, extent_of(self.tile), self.count)

    def _weights(self, column: Dim, k: Dim) -> str:
        terms = _TAPS * self.patches.channels
        return self.kernel.address(self.step.weights, in_panels(column, k, terms))

    def _spread_filters(self, first_k: Dim, depth: Dim, line: Dim) -> None:
        kernel, panel = self.kernel, variable(self.panels)
        with kernel.loop(panel, 0, ceil_divide(self.right - self.left, PANEL_WIDTH), name="panel"):
            weights = self._weights(self.left + panel.dim * PANEL_WIDTH, first_k)
            tap_stride, lanes = self.patches.channels * PANEL_WIDTH, min(self.width, PANEL_WIDTH)
            source = weights, self.is_half, tap_stride, depth, lanes
            target = kernel.item("filters", 0, panel.dim), self.panels * self.blocking.panel_floats
            kernel.call("rl_winograd_filters", *source, line, *target)

    def _upcoming(self, chunk: Dim, point: Dim) -> str:
        """Each point fetches a quarter of one tap of the next chunk's filters."""
        chunks, depth = self.patches.spread.shape[0], self.patches.depth
        next_chunk, ends_strip = (chunk + 1) % chunks, (chunk + 1) // chunks
        strip = (position_of(self.strip) + ends_strip) % extent_of(self.strip)
        tap, quarter = point // _POINTS_FOR_A_TAP, point % _POINTS_FOR_A_TAP
        # Where a strip has fewer panels than a tap has points, those split the depth as well.
        panel, part = point % self.panels, quarter // self.panels
        part_depth = self.panels * depth // _POINTS_FOR_A_TAP
        k = tap * self.patches.channels + next_chunk * depth + part * part_depth
        weights = self._weights(strip * self.width + panel * PANEL_WIDTH, k)
        return self.kernel.define("char *const", "upcoming", f"(const char *){weights}")

    def _multiply(
        self, chunk: Dim, point: Dim, across: Dim, depth: Dim, start: Dim, upcoming: str
    ) -> None:
        kernel, row = self.kernel, variable(self.count)
        top, bottom = kernel.let_span(self._rows(self.tile.dim))
        kernel.line(f"const void *rows[{self.height}];")
        with kernel.loop(row, top, top + self.height, name="row"):
            address = self.patches.address(kernel, chunk, point, row.dim)
            kernel.line(f"{kernel.item('rows', row.dim - top)} = {address};")
        shapes = policies.tile_shapes(self.count, self.columns, self.height, kernel.level)
        strip_bytes = self.panels * PANEL_WIDTH * (FLOAT32.itemsize - 2 * self.is_half)
        work = Work(
            taps=1,
            depth=depth,
            columns=kernel.item("filters", across),
            panel_stride=self.blocking.panel_floats,
            sums=kernel.item("&sums", point, (top - start) * self.width),
            is_continued=chunk,
            prefetch=upcoming,
            prefetch_step=strip_bytes // _POINTS_FOR_A_TAP,
        )
        vectors = ceil_divide(self.right - self.left, kernel.level.lanes)
        run_tile(kernel, [Tile(*x, Arithmetic()) for x in shapes], bottom - top, vectors, work)

    def _finish(self, patch: Dim, start: Dim) -> None:
        kernel, step = self.kernel, self.step
        sample, top, left = self.patches.locate(kernel, patch)
        column, y, x = map(variable, step.target.shape[1:])
        height, width = step.target.shape[2:]
        first, lines = (sample * height + top) * width + left, minimum(_SIDE, height - top)
        rows, most = (first, first + minimum(_SIDE, width - left)), (_SIDE * width, self.width)
        with (
            kernel.finishing(Results(rows, (self.left, self.right), most, lines, width)),
            kernel.vector_loop(column, self.left, self.right, name="column"),
        ):
            sums = kernel.item("&sums", 0, (patch - start) * self.width + column.dim - self.left)
            kernel.line(f"rl_vector outputs[{_SIDE * _SIDE}];")
            are_finite = f"rl_winograd_outputs({sums}, {self.blocking.point_floats}, outputs)"
            with kernel.block(f"if (!{are_finite})"):
                self.patches.point_at_pixels(kernel, self.patches.zeros(kernel), sample, top, left)
                filters = self.patches.channels, self._weights(column.dim, 0), self.is_half
                kernel.call("rl_convolve_patch", "pixels", *filters, "outputs")
            store = store_of(step.target, step.result, (sample, *positions_of([column, y, x])))
            kernel.hoist([store.value], {y, x})
            with (
                kernel.loop(y, top, minimum(top + _SIDE, extent_of(y)), name="y"),
                kernel.loop(x, left, minimum(left + _SIDE, extent_of(x)), name="x"),
            ):
                place = (y.dim - top) * _SIDE + x.dim - left
                kernel.accumulate(store.value, kernel.item("outputs", place))
                kernel.store(store)
