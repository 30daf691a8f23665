"""Blocks times weights as a file has them: for a few rows, or on plain `neon` for any.

It takes a block from each of its strips in turn, in passes over a few columns each.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from rushlight.compiler.backends.native.schedules.arithmetic import Blocks
from rushlight.compiler.backends.native.schedules.arm.block_steps import (
    DotStep,
    SquareStep,
    WideningStep,
)
from rushlight.compiler.backends.native.schedules.arm.shape import Shape, at
from rushlight.compiler.backends.native.schedules.lanes import LANES
from rushlight.compiler.backends.native.schedules.policies import STREAMS
from rushlight.format.layouts import PANEL_WIDTH
from rushlight.format.levels import Level
from rushlight.format.packing import BLOCK_WORDS
from rushlight.sdk.code import Code

_PASS_VECTORS = {1: 4, 2: 2, 3: 2, 4: 2, 5: 1, 6: 1}
"""By the rows, which take the other registers."""


class BlockTile(Shape):
    def __init__(self, code: Code, bits: int, rows: int, vectors: int, level: Level) -> None:
        super().__init__(rows, vectors, level)
        self.code, self.bits = code, bits
        kind = SquareStep if self.suits_squares else DotStep if self.has_dots else WideningStep
        self.step = kind(bits, rows, min(vectors, _PASS_VECTORS[rows]), level)
        self.keeps_sums = self.has_dots and rows == 1
        """Whether the registers hold those of all its strips."""
        self.in_memory = f"all_sums + strip * {at(level.block_rows, 0)}"

    def write(self) -> None:
        code = self.code
        code.line("const int64_t strips = work->more_strips + 1;")
        code.line("const int32_t *const all_columns = work->columns;")
        code.line("const rl_half *const all_scales = work->scales;")
        code.line("float *const all_sums = work->sums;")
        code.lines(f"const int32_t *block{r} = work->rows[{r}];" for r in self.rows)
        with code.block("if (!work->is_continued)"), self._each_strip(is_kept=False):
            code.lines(f"rl_store(sums + {at(r, v)}, rl_splat(0));" for r, v in self.cells())
        if self.keeps_sums:
            code.line(f"float kept[{STREAMS * PANEL_WIDTH}] RL_ALIGNED;")
            self._copy_sums("sums", self.in_memory)
        with code.block("RL_ROLLED for (int64_t k = 0; k < depth; k++)"):
            code.lines(self.step.load_rows())
            with self._each_strip(self.keeps_sums):
                self._write_strip()
            code.lines(f"block{r} += {BLOCK_WORDS};" for r in self.rows)
            for _ in range(self.bits * (len(self.rows) > 1)):
                code.line("__builtin_prefetch(prefetch, 0, 2), prefetch += ahead;")
        if self.keeps_sums:
            self._copy_sums(self.in_memory, "sums")

    def _write_strip(self) -> None:
        code, has_scales = self.code, self.bits == 4
        width, pace = (len(x.vectors) * LANES for x in (self, self.step))
        block = f"strip * stride + k * {self.bits * PANEL_WIDTH}"
        code.line(f"const int32_t *columns = all_columns + {block};")
        if has_scales:
            block = f"strip * (stride / 4) + k * {PANEL_WIDTH}"
            code.line(f"const rl_half *scales = all_scales + {block};")
        code.lines(Blocks(self.bits).prefetches())
        with code.block(f"RL_ROLLED for (int64_t lane = 0; lane < {width}; lane += {pace})"):
            code.lines(self.step.lines())
            code.lines(f"{name} += {pace};" for name in ["columns", *["scales"] * has_scales])

    def _copy_sums(self, to: str, source: str) -> None:
        with self._each_strip(is_kept=True):
            for place in (at(r, v) for r, v in self.cells()):
                self.code.line(f"rl_store({to} + {place}, rl_load({source} + {place}));")

    @contextmanager
    def _each_strip(self, is_kept: bool) -> Iterator[None]:
        """Kept sums are an array that only constants index, so it becomes registers."""
        loop, sums = "RL_ROLLED for (int64_t strip = 0; strip < strips; strip++)", self.in_memory
        if is_kept:
            loop = (
                f"RL_UNROLLED for (int strip = 0; strip < {STREAMS}; strip++) if (strip < strips)"
            )
            sums = f"kept + strip * {PANEL_WIDTH}"
        with self.code.block(loop):
            self.code.line(f"float *const sums = {sums};")
            yield
