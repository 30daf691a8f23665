"""3x3 convolutions of bytes by Winograd's method, in 16 bits. The sums are the direct ones.

So each level chooses for itself, and the work may be cut to suit the threads.
"""

from dataclasses import dataclass
from itertools import chain

from rushlight.compiler.backends.native.headers import header
from rushlight.compiler.backends.native.kernel import Kernel, Span, piece, share, share_of
from rushlight.compiler.backends.native.schedules import policies
from rushlight.compiler.backends.native.schedules.byte_epilogue import ByteEpilogue
from rushlight.compiler.backends.native.schedules.epilogue import prefetch_for_finish
from rushlight.compiler.backends.native.schedules.winograd import Tiling, grid_over, suits_patches
from rushlight.compiler.ir.symbolic import Dim, Symbol, ceil_divide, hint, maximum, minimum, prod
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.indices import extent_of, rounded_up, variable
from rushlight.compiler.loops.scalars import Load
from rushlight.compiler.loops.templates.quantized import ByteProduct
from rushlight.compiler.loops.templates.steps import in_panels
from rushlight.format.dtypes import FLOAT32
from rushlight.format.layouts import PANEL_WIDTH
from rushlight.format.levels import Level
from rushlight.sdk.code import braced, defines

_SIDE, _POINTS, _TAPS = policies.WINOGRAD_SIDE, policies.WINOGRAD_POINTS, policies.WINOGRAD_TAPS
_POINTS_FOR_A_TAP = _POINTS // _TAPS
_CHUNK_WORDS = 16
"""Of a filter's bytes, which are transformed at a time."""
_PATCH_WORDS = 2 * _CHUNK_WORDS
"""Of a chunk of a transformed patch, at one point."""
_POINT_WORDS = _PATCH_WORDS * PANEL_WIDTH + policies.SKEW
_BLOCK_PATCHES = 30

_PATCH_COST, _FILTER_COST, _OUTPUTS_COST, _CALL_COST = 420, 260, 350, 4
"""In instructions, for a vector of each transform's results, and for each sum of a tile's call."""
_COST_OF_QUADS = 0.8
_MOST_COST = 0.85
"""Of the direct product's. Its data are fewer, which counting instructions does not show."""


@dataclass(frozen=True)
class PatchBlocking:
    blocks: Dim
    """One, or an even number, since threads mostly are."""
    block_patches: int
    """The most that one has, in whole tiles."""


def block_patches(patches: Dim, level: Level) -> PatchBlocking:
    least = maximum(ceil_divide(patches, _BLOCK_PATCHES), 1)
    blocks = minimum(rounded_up(least, 2), 2 * least - 1)
    most = ceil_divide(patches, blocks) if isinstance(patches, int) else _BLOCK_PATCHES
    return PatchBlocking(blocks, hint(rounded_up(most, level.tile_rows)))


def share_of_direct(words: Dim, columns: Dim, pixels: Dim, patches: Dim, level: Level) -> Dim:
    """Its cost, in thousandths of that of the usual tile of bytes."""
    assert level.dot_costs is not None
    of_shorts, of_bytes = (round(100 * cost) for cost in level.dot_costs)
    vectors, blocks = ceil_divide(columns, level.lanes), block_patches(patches, level).blocks
    point = 2 * words * of_shorts // 100 + ceil_divide(words, _CHUNK_WORDS) * _CALL_COST
    inputs = patches * ceil_divide(2 * words, level.lanes) * _PATCH_COST
    filters = blocks * 2 * words * vectors * _FILTER_COST
    own = patches * vectors * (_POINTS * point + _OUTPUTS_COST) + inputs + filters
    return 100_000 * own // maximum(pixels * vectors * _TAPS * words * of_bytes, 1)


def most_share(has_small_quads: bool) -> int:
    """At which it still pays, where the direct tile is not that of whole bytes."""
    return round(1000 * _MOST_COST * (_COST_OF_QUADS if has_small_quads else 1))


def _cost_of_words(step: ByteProduct, level: Level) -> float:
    """Of its direct tile, over that of the usual one."""
    if step.has_small_quads and level.widens_pairs:
        return _COST_OF_QUADS
    return 1 if step.has_small_pairs or level.sums_any_bytes else 1.3


def tiling_of(step: ByteProduct, level: Level) -> Tiling | None:
    """If Winograd's method is exact for the step, and pays."""
    image, words, columns = step.image, step.depth, extent_of(step.column)
    if not (image and level.dot_costs and step.has_small_sums and suits_patches(image.window)):
        return None
    if extent_of(step.batch) != 1 or not isinstance(words, int) or 2 * words < level.lanes:
        return None
    grid = grid_over([image.source.shape[0], columns, *image.positions])
    outputs, pixels, patches = map(hint, (columns, extent_of(step.row), prod(grid)))
    cost = hint(share_of_direct(words, outputs, pixels, max(patches, 1), level))
    pays = cost < 1000 * _MOST_COST * _cost_of_words(step, level)
    return Tiling(image.source, image.window, grid) if pays else None


class ByteWinograd(ByteEpilogue):
    """A task takes a run of *units*, each a block of patches by a strip of outputs.

    It transforms each of its blocks for itself, which costs less than meeting the other threads.
    """

    def __init__(self, step: ByteProduct, tiling: Tiling, kernel: Kernel) -> None:
        self.step, self.tiling, self.kernel = step, tiling, kernel
        self.count, self.columns = prod(tiling.grid), extent_of(step.column)
        self.height, self.width = _SIDE, kernel.level.tile_columns
        self.blocking = kernel.settle(block_patches(self.count, kernel.level))
        self.panels = self.width // PANEL_WIDTH
        self.strips = ceil_divide(self.columns, self.width)
        self.chunks = maximum(ceil_divide(step.depth, _CHUNK_WORDS), 1)
        self.patch_words = self.blocking.block_patches * _PATCH_WORDS + policies.SKEW
        self.line_floats = _SIDE * self.width
        """Of the outputs that wait for their epilogue."""
        self.sum_words = self.blocking.block_patches * self.width + policies.SKEW

    def write(self) -> None:
        kernel, level, blocks = self.kernel, self.kernel.level, self.blocking.blocks
        constants = defines(
            RL_PATCH_WORDS=_PATCH_WORDS,
            RL_POINT_WORDS=_POINT_WORDS,
            RL_TILE_ROWS=level.tile_rows,
            RL_TILE_VECTORS=level.tile_vectors,
        )
        kernel.helpers["byte_winograd"] = f"{constants}\n{header('byte_winograd.h')}"
        outputs = Buffer(FLOAT32, _SIDE * self.line_floats)
        kernel.declare(outputs, "outputs")
        kernel.array("int32_t", "filters", self.panels, _POINTS, _POINT_WORDS)
        kernel.array("float", "sums", _POINTS, self.sum_words)
        kernel.array("int32_t", "spread", self.chunks, _POINTS, self.patch_words)
        unit = variable(blocks * self.strips)
        runs = kernel.threads * maximum(blocks // kernel.threads, 1)
        run = variable(kernel.settle(minimum(runs, extent_of(unit))))
        with kernel.parallel([run], self.step.flops(), ["run"]):
            units = kernel.let_span(share_of(run, extent_of(unit)), "unit")
            with kernel.loop(unit, *units, name="own"):
                strip = kernel.let("strip", unit.dim % self.strips)
                block = share(unit.dim // self.strips, maximum(blocks, 1), self.count)
                patches = kernel.let_span(block, "patch")
                with kernel.block(f"if (!{kernel.index(minimum(strip, unit.dim - units[0]))})"):
                    self._spread_patches(patches)
                self._sum(patches[1] - patches[0], strip)
                self._finish_patches(patches, strip, outputs)

    def _rows(self, tile: Dim, tiles: Dim, patches: Dim) -> Span:
        """Among a block's patches."""
        return share(tile, tiles, patches)

    def _spread_patches(self, patches: Span) -> None:
        kernel, words = self.kernel, self.step.depth
        patch, chunk = variable(self.count), variable(self.chunks)
        with kernel.loop(patch, *patches, name="patch"):
            padding = kernel.padding(words, self.step.zero_point)
            self.tiling.point_at_pixels(kernel, padding, *self.tiling.locate(kernel, patch.dim))
            with kernel.loop(chunk, name="chunk"):
                channels = (4 * x for x in (*self._words(chunk), words))
                place = (patch.dim - patches[0]) * _PATCH_WORDS
                target = kernel.item("&spread", chunk.dim, 0, place), self.patch_words
                kernel.call("rl_byte_winograd_patch", "pixels", *channels, *target)

    def _words(self, chunk: Symbol) -> Span:
        """Chunks are near-equal, so that each fills a vector."""
        return self.kernel.let_span(share_of(chunk, self.step.depth), "word")

    def _weights(self, column: Dim, k: Dim) -> str:
        return self.kernel.address(self.step.right, in_panels(column, k, _TAPS * self.step.depth))

    def _sum(self, patches: Dim, strip: Dim) -> None:
        kernel, words = self.kernel, self.step.depth
        left, right = piece(strip, self.width, self.columns)
        chunk, panel, point = map(variable, (self.chunks, self.panels, _POINTS))
        tiles = kernel.let("tile_count", maximum(ceil_divide(patches, kernel.level.tile_rows), 1))
        tile, vectors = variable(tiles), ceil_divide(right - left, kernel.level.lanes)
        with kernel.loop(chunk, name="chunk"):
            first, stop = self._words(chunk)
            with kernel.loop(panel, 0, ceil_divide(right - left, PANEL_WIDTH), name="panel"):
                source = self._weights(left + panel.dim * PANEL_WIDTH, first), words * PANEL_WIDTH
                target = kernel.item("filters", panel.dim, 0)
                kernel.call("rl_byte_winograd_filters", *source, stop - first, target)
            with kernel.loop(point, name="point"):
                self._prefetch(strip, chunk.dim, point.dim)
                with kernel.loop(tile, 0, minimum(tiles, patches), name="tile"):
                    top, bottom = kernel.let_span(self._rows(tile.dim, tiles, patches))
                    spread = kernel.item("&spread", chunk.dim, point.dim, top * _PATCH_WORDS)
                    filters = kernel.item("filters", 0, point.dim), 2 * (stop - first)
                    sums = chunk.dim, kernel.item("&sums", point.dim, top * self.width)
                    self._multiply(bottom - top, vectors, spread, *filters, *sums)

    def _multiply(self, height: Dim, width: Dim, *arguments: Dim | str) -> None:
        """By the tile that has this many rows and vectors."""
        kernel, level, places = self.kernel, self.kernel.level, []
        sizes = self.count // self.blocking.blocks, ceil_divide(self.count, self.blocking.blocks)
        shapes = (policies.tile_shapes(n, self.columns, level.tile_rows, level) for n in sizes)
        for rows, vectors in sorted({*chain(*shapes)}):
            name = f"point_tile_{rows}x{vectors}"
            kernel.helpers[name] = f"RL_DEFINE_POINT_TILE({name}, {rows}, {vectors})"
            places.append(f"[{rows - 1}][{vectors - 1}] = {name}")
        kernel.line(
            f"static rl_point_tile *const tiles[][{level.tile_vectors}] = {braced(places)};"
        )
        kernel.call(kernel.item("tiles", height - 1, width - 1), *arguments)

    def _prefetch(self, strip: Dim, chunk: Dim, point: Dim) -> None:
        """Each point fetches a quarter of one tap of the next chunk's filters."""
        kernel, panel = self.kernel, variable(self.panels)
        row = variable(_CHUNK_WORDS // _POINTS_FOR_A_TAP)
        left = (strip + (chunk + 1) // self.chunks) % self.strips * self.width
        k = (
            point // _POINTS_FOR_A_TAP * self.step.depth
            + share((chunk + 1) % self.chunks, self.chunks, self.step.depth)[0]
        )
        k += point % _POINTS_FOR_A_TAP * extent_of(row) + row.dim
        with kernel.loop(panel, name="panel"), kernel.loop(row, name="row"):
            kernel.call(
                "__builtin_prefetch", self._weights(left + panel.dim * PANEL_WIDTH, k), 0, 2
            )

    def _finish_patches(self, patches: Span, strip: Dim, outputs: Buffer) -> None:
        kernel, step, patch, y = self.kernel, self.step, variable(self.count), variable(_SIDE)
        assert step.image is not None
        height, width = step.image.positions
        columns = piece(strip, self.width, self.columns)
        with kernel.loop(patch, *patches, name="patch"):
            sample, top, left = self.tiling.locate(kernel, patch.dim)
            self._gather(patch.dim - patches[0], columns, Load(outputs, 0))
            with kernel.loop(y, 0, minimum(_SIDE, height - top), name="y"):
                first = kernel.let("first", (sample * height + top + y.dim) * width + left)
                rows = first, first + minimum(_SIDE, width - left)
                prefetch_for_finish(step, kernel, (first + _SIDE, first + 2 * _SIDE), columns)
                self._finish(rows, columns, Load(outputs, y.dim * self.line_floats))

    def _gather(self, patch: Dim, columns: Span, outputs: Load) -> None:
        kernel, lane = self.kernel, variable(self.width)
        with kernel.loop(lane, 0, columns[1] - columns[0], kernel.level.lanes, name="lane"):
            sums = kernel.item("&sums", 0, patch * self.width + lane.dim), self.sum_words
            target = kernel.address(outputs, lane.dim), self.line_floats, self.width
            kernel.call("rl_byte_winograd_outputs", *sums, *target)
