"""Arm's tiles of integers, each one panel wide. Their instructions are in c/arm.h.

The names are those of arithmetic.py. Plain `neon` widens its products. With `dotprod`, one
instruction multiplies four columns' words by a row's. With `i8mm`, one gives a *square*: two rows
by two columns, over two words. A panel has each column's words apart, so they are zipped first.
"""

from rushlight.compiler.backends.native.schedules.arithmetic import (
    Arithmetic,
    Blocks,
    Unpacked,
    Zipped,
)
from rushlight.compiler.backends.native.schedules.arm.block_tile import BlockTile
from rushlight.compiler.backends.native.schedules.arm.byte_tile import ByteTile
from rushlight.compiler.backends.native.schedules.arm.unpacked_tile import UnpackedTile
from rushlight.format.levels import Level
from rushlight.sdk.code import Code


def write_tile(
    code: Code, arithmetic: Arithmetic, rows: int, vectors: int, unroll: int, level: Level
) -> None:
    if isinstance(arithmetic, Unpacked):
        UnpackedTile(code, arithmetic.bits, rows, vectors, level).write()
    elif isinstance(arithmetic, Blocks):
        BlockTile(code, arithmetic.bits, rows, vectors, level).write()
    else:
        ByteTile(code, rows, vectors, level).write(unroll, isinstance(arithmetic, Zipped))
