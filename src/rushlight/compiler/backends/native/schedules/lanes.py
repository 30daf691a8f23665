"""The steps of Arm's tiles, whose multiplies take one lane of a register as a factor.

The names are those of arithmetic.py, and the instructions are in c/arm.h. A tile is one panel wide.
"""

from collections.abc import Iterator
from itertools import product

from rushlight.compiler.backends.native.schedules.arithmetic import Arithmetic
from rushlight.format.dtypes import FLOAT16, FLOAT32
from rushlight.format.layouts import PANEL_WIDTH

LANES = 4
_PRODUCTS_FOR_A_LOAD = 2
"""So many hide its latency, on a core that runs in order."""


def is_adjacent(arithmetic: Arithmetic) -> bool:
    """Whether one load gives a row's elements for several steps."""
    return arithmetic.left_step * arithmetic.left.itemsize == FLOAT32.itemsize


def steps(arithmetic: Arithmetic, rows: int, vectors: int, count: int) -> Iterator[str]:
    """Of floats. One load of a row serves all of them."""
    for r in range(rows):
        place = f"row{r} + k * {arithmetic.left_step}"
        yield f"const __auto_type a0{r} = {'rl_load' if count > 1 else '*'}({place});"
    shape = range(count), range(rows), range(vectors)
    is_half = arithmetic.right == FLOAT16
    yield from _widening(*shape) if is_half else by_lane("RL_ADD_PRODUCT", "rl_load", *shape)


def _widening(run: range, rows: range, vectors: range) -> Iterator[str]:
    """Each vector of halves is loaded before the last one's products, and widened among them."""
    products: list[str] = []
    for n, v in product(run, vectors):
        halves = f"rl_load_four_halves(columns + {n * PANEL_WIDTH + v * LANES})"
        yield f"const double h{n}{v} = {halves}; RL_IN_ORDER;"
        widen = f"rl_vector b{n}{v}; RL_WIDEN_NOW(b{n}{v}, h{n}{v});"
        yield " ".join([*products[:_PRODUCTS_FOR_A_LOAD], widen, *products[_PRODUCTS_FOR_A_LOAD:]])
        products = [f"RL_ADD_PRODUCT(s{r}{v}, b{n}{v}, a0{r}, {n});" for r in rows]
    yield " ".join(products)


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
