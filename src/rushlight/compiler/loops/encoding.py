"""Floats that have been rounded to 256 values, and so can be stored as bytes."""

from typing import NamedTuple

from rushlight.compiler.loops.scalars import Const, Op, Scalar, const
from rushlight.format.dtypes import FLOAT32, UINT8


class ByteGrid(NamedTuple):
    scale: float
    zero_point: int

    def encode(self, value: Scalar) -> Scalar:
        if grid_of(value) == self:
            return value.children[0]
        return Op(
            "encode",
            UINT8,
            (value, const(1 / self.scale, FLOAT32), const(self.zero_point, FLOAT32)),
        )

    def decode(self, byte: Scalar) -> Scalar:
        return Op(
            "decode", FLOAT32, (byte, const(self.scale, FLOAT32), const(self.zero_point, FLOAT32))
        )


def grid_of(value: Scalar) -> ByteGrid | None:
    match value:
        case Op("decode", _, (_, Const(scale), Const(zero_point))):
            return ByteGrid(scale, int(zero_point))
    return None
