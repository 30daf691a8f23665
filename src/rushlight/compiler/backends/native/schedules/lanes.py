"""The steps of Arm's tiles, whose multiplies take one lane of a register as a factor.

The names are those of arithmetic.py, and the instructions are in c/arm.h. A tile is one panel wide.
"""

from collections.abc import Iterator
from itertools import product

from rushlight.compiler.backends.native.schedules.arithmetic import Arithmetic
from rushlight.format.dtypes import FLOAT16, FLOAT32
from rushlight.format.layouts import PANEL_WIDTH

LANES = 4


def is_adjacent(arithmetic: Arithmetic) -> bool:
    """Whether one load gives a row's elements for several steps."""
    return arithmetic.left_step * arithmetic.left.itemsize == FLOAT32.itemsize


def steps(arithmetic: Arithmetic, rows: int, vectors: int, count: int) -> Iterator[str]:
    """Of floats. One load of a row serves all of them."""
    load = "rl_load_half" if arithmetic.right == FLOAT16 else "rl_load"
    for r in range(rows):
        place = f"row{r} + k * {arithmetic.left_step}"
        yield f"const __auto_type a0{r} = {'rl_load' if count > 1 else '*'}({place});"
    yield from by_lane("RL_ADD_PRODUCT", load, range(count), range(rows), range(vectors))


def by_lane(add: str, load: str, run: range, rows: range, vectors: range) -> Iterator[str]:
    """A run of steps, whose rows are loaded. The weights take two registers in turn."""
    places = list(product(run, vectors))
    loads = (
        f"const __auto_type b{n}{v} = {load}(columns + {n * PANEL_WIDTH + v * LANES});"
        for n, v in places
    )
    yield next(loads)
    for n, v in places:
        yield f"{next(loads, '')} RL_IN_ORDER;".strip()
        yield " ".join(f"{add}(s{r}{v}, b{n}{v}, a{run[0]}{r}, {n - run[0]});" for r in rows)
