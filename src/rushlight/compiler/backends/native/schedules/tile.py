"""The register tile: the innermost loop of every matrix product.

A tile multiplies a few rows, each read through a pointer, by a few vectors of columns. Every
kernel of a library calls the same handful of tiles, which keeps the code small and hot.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from rushlight.compiler.backends.native.kernel import Kernel
from rushlight.compiler.backends.native.schedules.arithmetic import Arithmetic, Strided
from rushlight.compiler.ir.symbolic import Dim, bounds, ceil_divide
from rushlight.format.layouts import PANEL_WIDTH
from rushlight.sdk.code import Code
from rushlight.format.levels import Level

_TYPES = """\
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
} rl_tile_work;

typedef void (*rl_tile)(const rl_tile_work *work);"""


@dataclass(frozen=True)
class Tile:
    rows: int
    vectors: int
    arithmetic: Arithmetic
    lookahead: int = 0
    is_inline: bool = False

    @property
    def name(self) -> str:
        suffix = "_fetching" if self.lookahead else "_inline" if self.is_inline else ""
        return f"{self.arithmetic.name}_tile_{self.rows}x{self.vectors}{suffix}"

    def source(self, level: Level) -> str:
        code, arithmetic, level = Code(), self.arithmetic, self.arithmetic.tiled(level)
        cells = [(r, v) for r in range(self.rows) for v in range(self.vectors)]
        places = {(r, v): f"sums + {r * level.tile_columns + v * level.lanes}" for r, v in cells}
        linkage = "RL_INLINE" if self.is_inline else "static"
        suffix = "_words" if arithmetic.sum_type == "rl_mask" else ""
        with code.block(f"{linkage} void {self.name}(const rl_tile_work *work)"):
            code.line("const int64_t depth = work->depth, stride = work->panel_stride;")
            code.line("const int64_t ahead = work->prefetch_step;")
            code.line(f"const {arithmetic.right_type} *columns = work->columns;")
            code.line("const rl_half *scales = work->scales;")
            code.line("const char *prefetch = work->prefetch;")
            code.line("float *const sums = work->sums;")
            for r in range(self.rows):
                zeroed = (f"s{r}{v} = {{0}}" for v in range(self.vectors))
                code.line(f"{arithmetic.sum_type} {', '.join(zeroed)};")
            with code.block("if (work->is_continued)"):
                for r, v in cells:
                    code.line(f"s{r}{v} = rl_load{suffix}({places[r, v]});")
            with code.block("for (int64_t tap = 0; tap < work->taps; tap++)"):
                for r in range(self.rows):
                    row = f"work->rows[tap * {level.tile_rows} + {r}]"
                    code.line(f"const {arithmetic.left_type} *row{r} = {row};")
                self._write_steps(code, level)
            for r, v in cells:
                code.line(f"rl_store{suffix}({places[r, v]}, s{r}{v});")
        return str(code)

    def _write_steps(self, code: Code, level: Level) -> None:
        """A tall tile shares the next panel with others, and so needs to prefetch less often."""
        is_tall = self.rows >= level.tile_rows - 1
        unroll = self.arithmetic.unroll if is_tall and not self.is_inline else 1
        prefetches = 0 if isinstance(self.arithmetic, Strided) else self.arithmetic.right_step
        code.line("int64_t k = 0;")
        for steps in dict.fromkeys((unroll, 1)):
            code.line("#pragma GCC unroll 1")
            with code.block(f"while (k + {steps} <= depth)"):
                for _ in range(steps):
                    with code.block():
                        self._write_step(code, level)
                for _ in range(prefetches):
                    code.line("__builtin_prefetch(prefetch, 0, 2);")
                    code.line(f"prefetch += {steps} * ahead;")

    def _write_step(self, code: Code, level: Level) -> None:
        for line in self.arithmetic.step(self.rows, self.vectors, level):
            code.line(line)
        width = level.tile_columns if isinstance(self.arithmetic, Strided) else PANEL_WIDTH
        if self.lookahead:
            for panel in range(-(-self.vectors * level.lanes // PANEL_WIDTH)):
                code.line(
                    f"__builtin_prefetch(columns + {panel} * stride + {self.lookahead * width});"
                )
        code.line(f"k++, columns += {width * self.arithmetic.right_step};")


def even_part(total: Dim, most: int) -> int:
    """The size of the fewest near-equal parts, none above `most`, that the total could need."""
    largest = bounds(total)[1]
    if not isinstance(total, int):
        return max(int(min(largest, most)), 1)
    return -(-total // -(-total // most))


def part_sizes(total: Dim, parts: Dim, most: int) -> set[int]:
    """The sizes that near-equal parts can have."""
    if isinstance(total, int) and isinstance(parts, int):
        return {total // parts, -(-total // parts)}
    return set(range(1, most + 1))


def widths_of(columns: Dim, level: Level) -> set[int]:
    """The vectors that a strip of these columns can have."""
    widths = set(range(1, level.tile_vectors + 1))
    if isinstance(vectors := ceil_divide(columns, level.lanes), int):
        widths &= {min(vectors, level.tile_vectors), vectors % level.tile_vectors}
    return widths


def run_tile(
    kernel: Kernel, tiles: Iterable[Tile], height: Dim, width: Dim, **work: Dim | str
) -> None:
    """Calls whichever of the tiles has this many rows and vectors."""
    *others, last = sorted(tiles, key=lambda tile: (tile.rows, tile.vectors))
    kernel.helpers["rl_tile_work"] = _TYPES
    for tile in (*others, last):
        kernel.helpers[tile.name] = tile.source(kernel.level)
    with kernel.block():
        if others:
            kernel.line(f"rl_tile multiply = {last.name};")
            with kernel.block(f"switch ({kernel.index(height * 10 + width)})"):
                for tile in others:
                    kernel.line(f"case {tile.rows}{tile.vectors}: multiply = {tile.name}; break;")
        kernel.line(f"{'multiply' if others else last.name}(&(rl_tile_work){{")
        for name, value in work.items():
            kernel.line(f"  .{name} = {value if isinstance(value, str) else kernel.index(value)},")
        kernel.line("});")
