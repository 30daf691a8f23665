"""The register tile: the innermost loop of every matrix product.

A tile multiplies a few rows, each read through a pointer, by a few vectors of columns. Every
kernel of a library calls the same handful of tiles, which keeps the code small and hot.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import singledispatch
from itertools import product
from math import ceil

from rushlight.compiler.backends.native.kernel import Kernel
from rushlight.compiler.backends.native.schedules import arm, lanes
from rushlight.compiler.backends.native.schedules.arithmetic import (
    Arithmetic,
    Blocks,
    Strided,
    Unpacked,
)
from rushlight.compiler.backends.native.spelling import c_type
from rushlight.compiler.ir.symbolic import Dim
from rushlight.format.dtypes import INT32
from rushlight.format.layouts import PANEL_WIDTH
from rushlight.format.levels import Level
from rushlight.sdk.code import Code, braced

TYPES = """\
typedef struct rl_tile_work {
  const void *const *rows; /* for each tap, a pointer for each row */
  int64_t taps, depth;
  const void *columns;
  const rl_half *scales;    /* of 4-bit columns, in panels of their own */
  int64_t panel_stride;
  float *sums;
  int64_t is_continued; /* whether to add to the sums, rather than start from zero */
  const char *prefetch; /* advances by prefetch_step bytes for each row of a panel */
  int64_t prefetch_step;
  int64_t more_strips; /* of columns, which a tile of blocks takes in turn. Their sums follow */
} rl_tile_work;

typedef void (*rl_tile)(const rl_tile_work *work);"""
Work = dict[str, Dim | str]
"""The members of an rl_tile_work but `rows`, which is the kernel's array of that name."""

_MOST_UNDIVIDED_SUMS, _PASS_VECTORS = 8, 2
"""With few registers, a tile with more sums takes only so many vectors at a time."""


@dataclass(frozen=True)
class Tile:
    rows: int
    vectors: int
    arithmetic: Arithmetic
    lookahead: int = 0
    is_inline: bool = False
    may_unroll: bool = True

    @property
    def name(self) -> str:
        suffix = "_fetching" if self.lookahead else "_inline" if self.is_inline else ""
        return f"{self.arithmetic.name}_tile_{self.rows}x{self.vectors}{suffix}"

    def source(self, level: Level) -> str:
        code, linkage = Code(), "RL_INLINE" if self.is_inline else "static"
        with code.block(f"{linkage} void {self.name}(const rl_tile_work *work)"):
            code.line("const int64_t depth = work->depth, stride = work->panel_stride;")
            code.line("const int64_t ahead = work->prefetch_step;")
            code.line("const char *prefetch = work->prefetch;")
            if level.indexes_lanes and self.arithmetic.right == INT32:
                shape = self.rows, self.vectors, self._unroll(level)
                arm.write_tile(code, self.arithmetic, *shape, level)
            elif isinstance(self.arithmetic, Blocks):
                self._sum_in_memory(code, level, self.arithmetic)
            else:
                self._sum_in_registers(code, level)
        return str(code)

    @contextmanager
    def _in_passes(self, code: Code, level: Level, pointers: Sequence[str]) -> Iterator["Tile"]:
        """Gives as much of it as the registers hold, in a loop that moves these pointers across.

        Within a panel, a last pass has weights to waste.
        """
        fits = self.rows * self.vectors <= _MOST_UNDIVIDED_SUMS or self.vectors <= _PASS_VECTORS
        if fits or not level.is_virtual:
            yield self
            return
        stop, width = self.vectors * level.lanes, _PASS_VECTORS * level.lanes
        code.lines(f"const __auto_type first_{name} = {name};" for name in pointers)
        with code.block(f"RL_ROLLED for (int lane = 0; lane < {stop}; lane += {width})"):
            code.lines(f"__auto_type {name} = first_{name} + lane;" for name in pointers)
            yield replace(self, vectors=_PASS_VECTORS)

    def _places(self, level: Level) -> dict[str, str]:
        cells = product(range(self.rows), range(self.vectors))
        return {f"s{r}{v}": f"sums + {r * level.tile_columns + v * level.lanes}" for r, v in cells}

    def _point_at_rows(self, code: Code, first: str) -> None:
        for r in range(self.rows):
            code.line(f"const {c_type(self.arithmetic.left)} *row{r} = work->rows[{first} + {r}];")

    def _sum_in_registers(self, code: Code, level: Level) -> None:
        code.line(f"const {c_type(self.arithmetic.right)} *columns = work->columns;")
        code.line("float *const sums = work->sums;")
        with self._in_passes(code, level, ["columns", "sums"]) as part:
            part._write_pass(code, level)

    def _write_pass(self, code: Code, level: Level) -> None:
        arithmetic, places = self.arithmetic, self._places(level)
        suffix = "_words" if arithmetic.sum_type == "rl_mask" else ""
        for r in range(self.rows):
            zeroed = (f"s{r}{v} = {{0}}" for v in range(self.vectors))
            code.line(f"{arithmetic.sum_type} {', '.join(zeroed)};")
        with code.block("if (work->is_continued)"):
            code.lines(f"{name} = rl_load{suffix}({place});" for name, place in places.items())
        with code.block("for (int64_t tap = 0; tap < work->taps; tap++)"):
            self._point_at_rows(code, f"tap * {arithmetic.tile_rows(level)}")
            self._write_steps(code, level)
        code.lines(f"rl_store{suffix}({place}, {name});" for name, place in places.items())

    def _sum_in_memory(self, code: Code, level: Level, arithmetic: Blocks) -> None:
        width, words, bits = level.tile_columns, arithmetic.right_step, arithmetic.bits
        strip_floats = self.arithmetic.tile_rows(level) * width
        is_unpacked = isinstance(self.arithmetic, Unpacked)
        has_strips = width <= PANEL_WIDTH and arithmetic.has_strips
        stop = f"(work->more_strips + 1) * {width}" if has_strips else width
        code.line(f"const uint64_t stop = {stop};")
        code.line("const int32_t *const all_columns = work->columns;")
        code.line("const rl_half *const all_scales = work->scales;")
        code.line("float *const all_sums = work->sums;")
        self._point_at_rows(code, "0")
        each_strip = f"RL_ROLLED for (uint64_t column = 0; column < stop; column += {width})"
        own_sums = f"float *const sums = all_sums + column * {strip_floats // width};"
        with code.block("if (!work->is_continued)"), code.block(each_strip):
            code.line(own_sums)
            code.lines(f"rl_store({place}, rl_splat(0));" for place in self._places(level).values())
        if isinstance(arithmetic, Unpacked):
            code.lines(arithmetic.fetch_upcoming())
        with code.block("RL_ROLLED for (int64_t k = 0; k < depth; k++)"):
            code.line(f"const int32_t *columns = all_columns + k * {words * PANEL_WIDTH};")
            if bits == 4:
                code.line(f"const rl_half *scales = all_scales + k * {PANEL_WIDTH};")
            with code.block(each_strip):
                code.line(own_sums)
                pointers = ["columns", "sums", *["scales"] * (bits == 4)]
                with self._in_passes(code, level, pointers) as part:
                    code.lines(["RL_NOW(columns);"] * level.is_virtual)
                    code.lines(arithmetic.step(self.rows, part.vectors, level))
                code.lines(_to_next_strip(width, has_scales=bits == 4))
            # Tall tiles share the next panel with others, as in `_unroll`.
            pace = bits // 2 if self.rows >= arithmetic.tile_rows(level) - 1 else 1
            for _ in range(bits // pace * (self.rows > 1 and not is_unpacked)):
                code.line(f"__builtin_prefetch(prefetch, 0, 2), prefetch += {pace} * ahead;")

    def _unroll(self, level: Level) -> int:
        """A tall tile shares the next panel with others, and so needs to prefetch less often."""
        is_tall = self.rows >= self.arithmetic.tile_rows(level) - 1
        may_unroll = self.may_unroll and (
            lanes.is_adjacent(self.arithmetic) or not level.indexes_lanes
        )
        return self.arithmetic.unroll if is_tall and may_unroll and not self.is_inline else 1

    def _write_steps(self, code: Code, level: Level) -> None:
        unroll = self._unroll(level)
        if level.is_virtual:
            self._write_steps_by_pointer(code, level, unroll)
            return
        prefetches = 0 if isinstance(self.arithmetic, Strided) else self.arithmetic.right_step
        code.line("int64_t k = 0;")
        for steps in dict.fromkeys((unroll, 1)):
            code.line("#pragma GCC unroll 1")
            with code.block(f"while (k + {steps} <= depth)"):
                self._write_trip(code, level, steps)
                for _ in range(prefetches):
                    code.line("__builtin_prefetch(prefetch, 0, 2);")
                    code.line(f"prefetch += {steps} * ahead;")

    def _write_trip(self, code: Code, level: Level, steps: int) -> None:
        if not level.indexes_lanes:
            for _ in range(steps):
                with code.block():
                    self._write_step(code, level)
            return
        code.lines(lanes.steps(self.arithmetic, self.rows, self.vectors, steps))
        code.line(f"k += {steps}, columns += {steps * PANEL_WIDTH};")

    def _write_steps_by_pointer(self, code: Code, level: Level, unroll: int) -> None:
        """Only a constant past a pointer that clang cannot follow becomes part of a wasm load."""
        code.line("int32_t left = (int32_t)depth;")
        for steps in dict.fromkeys((unroll, 1)):
            with code.block(f"RL_ROLLED for (; left >= {steps}; left -= {steps})"):
                code.line("int64_t k = 0;")
                self._write_trip(code, level, steps)
                code.line("RL_NOW(columns);")
                for r in range(self.rows):
                    code.line(f"row{r} += {steps * self.arithmetic.left_step}; RL_NOW(row{r});")

    def _write_step(self, code: Code, level: Level) -> None:
        code.lines(self.arithmetic.step(self.rows, self.vectors, level))
        width = level.tile_columns if isinstance(self.arithmetic, Strided) else PANEL_WIDTH
        if ahead := self.lookahead * width:
            for panel in range(ceil(self.vectors * level.lanes / PANEL_WIDTH)):
                code.line(f"__builtin_prefetch(columns + {panel} * stride + {ahead});")
        code.line(f"k++, columns += {width * self.arithmetic.right_step};")


def _to_next_strip(width: int, has_scales: bool) -> Iterator[str]:
    """It begins in the next panel, unless a strip is only half of one."""
    for pointer, stride in [("columns", "stride"), ("scales", "stride / 4")][: 1 + has_scales]:
        if width < PANEL_WIDTH:
            stride = f"column % {PANEL_WIDTH} ? {stride} - {width} : {width}"
        yield f"{pointer} += {stride};"


@singledispatch
def run_tile(kernel: Kernel, tiles: Iterable[Tile], height: Dim, width: Dim, work: Work) -> None:
    """Calls whichever of the tiles has this many rows and vectors."""
    *others, last = tiles
    kernel.helpers["rl_tile_work"] = TYPES
    for tile in (*others, last):
        kernel.helpers[tile.name] = tile.source(kernel.level)
    multiply = kernel.item("tiles", height - 1, width - 1) if others else last.name
    with kernel.block():
        if others:
            places = (f"[{x.rows - 1}][{x.vectors - 1}] = {x.name}" for x in (*others, last))
            kernel.line(
                f"static const rl_tile tiles[][{kernel.level.tile_vectors}] = {braced(places)};"
            )
        call_with(kernel, multiply, work)


def call_with(kernel: Kernel, function: str, work: Work, *more: Dim) -> None:
    kernel.line(f"{function}(&(rl_tile_work){{")
    kernel.line("  .rows = rows,")
    kernel.code.lines(f"  .{name} = {kernel.index(value)}," for name, value in work.items())
    kernel.line(", ".join(["}", *map(kernel.index, more)]) + ");")
