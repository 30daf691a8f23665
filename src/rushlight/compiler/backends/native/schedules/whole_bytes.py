"""Products with weights that use a byte's whole range, where pairs are summed in 16 bits.

Two unsigned bytes times two such weights can pass 16 bits. So the factors change places: a weight's
size is the unsigned one, which is at most 128, and its sign goes to the row's byte, once that is
signed. A complement stands in for negating, which -128 would not survive, and leaves the product
short by the weight's size. The step has each column's total of those.
"""

from collections.abc import Iterator

from rushlight.compiler.backends.native.schedules.arithmetic import Bytes, in_panels
from rushlight.format.levels import Level

SHIFT = 128
"""What makes a row's byte signed."""
_VECTORS_AT_ONCE = 2
"""Each takes two registers."""


class WholeBytes(Bytes):
    name, unroll = "whole_bytes", 2

    def step(self, rows: int, vectors: int, level: Level) -> Iterator[str]:
        for first in range(0, vectors, _VECTORS_AT_ONCE):
            some = range(first, min(first + _VECTORS_AT_ONCE, vectors))
            for v in some:
                yield f"const rl_split b{v} = rl_split_weights({in_panels(v, level)});"
            for r in range(rows):
                a = f"a{r}{first}"
                yield f"const rl_mask {a} = rl_splat_word(rl_load_word(row{r} + 4 * k));"
                yield " ".join(f"s{r}{v} = rl_dot_split(s{r}{v}, {a}, b{v});" for v in some)
            yield "RL_IN_ORDER;"
