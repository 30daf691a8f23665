"""Writes new nodes in order, for a rewrite that replaces a few with many."""

from collections.abc import Sequence

from rushlight.compiler.ir.effects import ASSERT
from rushlight.compiler.ir.graph import Argument, Node, Origin, Value
from rushlight.compiler.ir.operators import Concatenate, Convert, Slice
from rushlight.compiler.ir.symbolic import Dim, Shape
from rushlight.format.dtypes import BOOL, DType


def resized(shape: Shape, axis: int, size: Dim) -> Shape:
    sizes = list(shape)
    sizes[axis] = size
    return tuple(sizes)


class Tape:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.origin = Origin()

    def add(self, op: str, args: Sequence[Argument], dtype: DType, shape: Shape) -> Value:
        self.nodes.append(Node(op, list(args), [Value(dtype, shape)], origin=self.origin))
        return self.nodes[-1].output

    def map(self, op: str, x: Value, *others: Argument) -> Value:
        """An operator whose result has the type of its first operand."""
        return self.add(op, [x, *others], x.dtype, x.shape)

    def convert(self, x: Value, dtype: DType) -> Value:
        return self.add(Convert.op, Convert(x, dtype).args, dtype, x.shape)

    def narrow(self, x: Value, axis: int, start: Dim, count: Dim) -> Value:
        if count == x.shape[axis]:
            return x
        part = Slice(x, axis % x.rank, start, start + count)
        return self.add(part.op, part.args, x.dtype, resized(x.shape, axis, count))

    def join(self, parts: Sequence[Value], axis: int) -> Value:
        first, *rest = parts = [part for part in parts if part.shape[axis] != 0]
        if not rest:
            return first
        shape = resized(first.shape, axis, sum(part.shape[axis] for part in parts))
        return self.add(Concatenate.op, Concatenate(parts, axis).args, first.dtype, shape)

    def require_at_most(self, x: Value, limit: Dim | float, message: str) -> None:
        """`x` has one element. NaN fails."""
        holds = self.add("aten::le.Scalar", [x, limit], BOOL, x.shape)
        self.nodes.append(Node(ASSERT, [holds, message], [], origin=self.origin))
