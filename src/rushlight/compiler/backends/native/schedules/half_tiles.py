"""The register tiles that multiply eight halves at a time, on Arm. c/halves.h runs them.

A sum of halves loses more with each term, so a tile adds in two stages: a *run* of terms goes to
the sums `s00`, `s01` and so on, and each run's to the totals `t00`, `t01`. With six rows those take
24 registers, eight terms of each row take six, and the weights take two in turn.
"""

from collections.abc import Iterator
from itertools import product

from rushlight.compiler.backends.native.headers import header
from rushlight.format.dtypes import FLOAT16
from rushlight.format.layouts import PANEL_WIDTH
from rushlight.sdk.code import Code, defines

TILE_ROWS, BLOCK_ROWS = 6, 72
RUN_TERMS, CHUNK_TERMS = 16, 128
"""With these, adding loses about 3.5 times as much as one rounding to float16."""
_LANES, _LINE_HALVES = 8, 64 // FLOAT16.itemsize
_VECTORS = range(PANEL_WIDTH // _LANES)

TYPES = f"""\
typedef struct rl_half_work {{
  const void *const *rows; /* for each tap, {BLOCK_ROWS} places for pointers */
  int64_t count, taps, depth;
  void *halves; /* room for the rounded rows */
  const void *columns;
  int64_t strips, panel_stride;
  float *sums;
  int64_t sums_step, is_continued;
}} rl_half_work;"""


def source() -> str:
    """Defines rl_multiply_halves. It follows TYPES."""
    code, heights = Code(), range(1, TILE_ROWS + 1)
    sizes = defines(RL_HALF_ROWS=BLOCK_ROWS, RL_HALF_TILE_ROWS=TILE_ROWS, RL_HALF_TERMS=CHUNK_TERMS)
    code.lines([sizes, header("halves.h")])
    parameters = "const rl_half_strip *given, int64_t row, int64_t stop, rl_eight (*doubtful)[2]"
    for rows in heights:
        with code.block(f"static __attribute__((noinline)) int64_t {_name(rows)}({parameters})"):
            _write_tiles(code, range(rows))
    with code.block(f"static int64_t rl_run_half_tiles(int64_t height, {parameters})"):
        for rows in reversed(heights):
            test = f"if (height == {rows}) " * (rows > 1)
            code.line(f"{test}return {_name(rows)}(given, row, stop, doubtful);")
    return str(code)


def _name(rows: int) -> str:
    return f"halves_tile_{rows}x{len(_VECTORS)}"


def _write_tiles(code: Code, rows: range) -> None:
    cells = list(product(rows, _VECTORS))
    code.line("const rl_half_strip strip = *given;")
    with code.block(f"RL_ROLLED for (; row < stop; row += {len(rows)})"):
        code.line(f"const rl_half *elements = strip.halves + row * {CHUNK_TERMS};")
        code.line("const rl_half *columns = strip.columns, *upcoming = strip.upcoming;")
        code.line(f"rl_eight {', '.join(f't{r}{v} = {{0}}' for r, v in cells)};")
        with code.block(f"RL_ROLLED for (int64_t n = strip.terms % {RUN_TERMS}; n > 0; n--)"):
            code.lines(_lone_term(rows))
        with code.block(f"RL_ROLLED for (int64_t n = strip.terms / {RUN_TERMS}; n > 0; n--)"):
            code.lines(_run(rows))
        code.lines(_add_up([f"t{r}{v}" for r, v in cells]))
        with code.block("if (__builtin_expect(!rl_are_finite_halves(all0), 0))"):
            code.lines(f"doubtful[{r}][{v}] = t{r}{v};" for r, v in cells)
            code.line("break;")
        code.lines(f"rl_add_totals(strip, row + {r}, t{r}0, t{r}1);" for r in rows)
    code.line("return row;")


def _lone_term(rows: range) -> Iterator[str]:
    """Those that make no whole run come first, and go straight to the totals."""
    yield from (f"const rl_eight b{v} = rl_load_eight(columns + {v * _LANES});" for v in _VECTORS)
    for r in rows:
        yield f"const rl_eight a{r} = rl_load_lone_half(elements + {r * CHUNK_TERMS});"
    for r in rows:
        yield " ".join(f"RL_ADD_HALF_PRODUCT(t{r}{v}, b{v}, a{r}, 0);" for v in _VECTORS)
    yield f"elements++, columns += {PANEL_WIDTH};"


def _run(rows: range) -> Iterator[str]:
    yield f"rl_eight {', '.join(f's{r}{v}' for r, v in product(rows, _VECTORS))};"
    places = list(product(range(RUN_TERMS), _VECTORS))
    loads = (
        f"const rl_eight b{k}_{v} = rl_load_eight(columns + {k * PANEL_WIDTH + v * _LANES});"
        for k, v in places
    )
    yield next(loads)
    for k, v in places:
        part, lane = divmod(k, _LANES)
        for r in rows if lane == v == 0 else ():
            yield f"const rl_eight a{r}_{part} = rl_load_eight(elements + {r * CHUNK_TERMS + k});"
        if (weight := k * PANEL_WIDTH + v * _LANES) % _LINE_HALVES == 0:
            yield f"__builtin_prefetch(upcoming + {weight}, 0, 2);"
        yield f"{next(loads, '')} RL_IN_ORDER;".strip()
        add = "RL_ADD_HALF_PRODUCT" if k else "RL_MULTIPLY_HALVES"
        yield " ".join(f"{add}(s{r}{v}, b{k}_{v}, a{r}_{part}, {lane});" for r in rows)
    for v in _VECTORS:
        yield " ".join(f"RL_ADD_HALVES(t{r}{v}, s{r}{v});" for r in rows)
    weights = RUN_TERMS * PANEL_WIDTH
    yield f"elements += {RUN_TERMS}, columns += {weights}, upcoming += {weights};"


def _add_up(totals: list[str]) -> Iterator[str]:
    """Into `all0`, which is finite only if they all are. Its own overflow is a false alarm."""
    chains = totals[0::2], totals[1::2]
    yield f"rl_eight all0 = {chains[0][0]}, all1 = {chains[1][0]};"
    for even, odd in zip(chains[0][1:], chains[1][1:], strict=True):
        yield f"RL_ADD_HALVES(all0, {even}); RL_ADD_HALVES(all1, {odd});"
    yield "RL_ADD_HALVES(all0, all1);"
