"""Floats that have been rounded to 256 values, and so can be stored as bytes."""

from rushlight.compiler.loops.scalars import Const, Op, Scalar, const
from rushlight.format.dtypes import FLOAT32, UINT8
from rushlight.format.packing import Grid


class ByteGrid(Grid):
    def encode(self, value: Scalar) -> Scalar:
        if grid_of(value) == self:
            return value.children[0]
        return Op("encode", UINT8, (value, *_floats(1 / self.scale, self.zero_point)))

    def decode(self, byte: Scalar) -> Scalar:
        return Op("decode", FLOAT32, (byte, *_floats(self.scale, self.zero_point)))


def _floats(*numbers: float) -> list[Const]:
    return [const(number, FLOAT32) for number in numbers]


def grid_of(value: Scalar) -> ByteGrid | None:
    match value:
        case Op("decode", _, (_, Const(scale), Const(zero_point))):
            return ByteGrid(scale, int(zero_point))
    return None
