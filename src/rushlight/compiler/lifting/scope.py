"""A block that is being rebuilt, and what is known of its sizes.

Torch spelled sizes that guards make equal in one way. Worked out anew, they may be spelled in
several. Where two must agree, the graph is given a check, so a wrong guess cannot be silent.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import pairwise

from rushlight.compiler.ir.effects import ASSERT
from rushlight.compiler.ir.graph import Argument, Block, Constant, Node, Origin, Value
from rushlight.compiler.ir.operators import Slice
from rushlight.compiler.ir.symbolic import (
    Dim,
    Expr,
    Shape,
    Symbol,
    as_symbol,
    bounds,
    is_at_most,
    substitute,
    symbols_of,
)
from rushlight.compiler.lifting.samples import Sample
from rushlight.format.dtypes import BOOL, INT64, DType

ITEM = "aten::_local_scalar_dense"
_WRAP = "aten::scalar_tensor"


class Unliftable(Exception):
    """The bytecode is not as a compiler writes it. The message says how."""


@dataclass
class Scope:
    samples: Sequence[Sample]
    names: set[str]
    """Of the function's symbols."""
    nodes: list[Node] = field(default_factory=list)
    makers: dict[Value, Node] = field(default_factory=dict)
    origin: Origin = field(default_factory=Origin)
    naturals: list[Dim] = field(default_factory=list)
    """What guards and assertions have shown by now not to be negative."""
    ones: set[Dim] = field(default_factory=set)
    unbound: list[Symbol] = field(default_factory=list)
    """The sizes that the operator which is being added will find."""

    def nested(self) -> Scope:
        return replace(self, nodes=[], naturals=[*self.naturals], ones={*self.ones}, unbound=[])

    def learn(self, left: Dim, sign: str, right: Dim) -> None:
        gaps = {"<=": [right - left], "<": [right - left - 1], "==": [right - left, left - right]}
        self.naturals += gaps.get(sign, [])

    def is_ascending(self, *sizes: Dim) -> bool:
        """Whether each is sure to be at most the next."""
        return all(
            any(is_at_most(gap, high - low) for gap in (0, *self.naturals))
            for low, high in pairwise(sizes)
        )

    def symbol(self, stem: str, low: int | None = 0, high: Dim | None = None) -> Symbol:
        name = f"{stem}_{len(self.names)}"
        while name in self.names:
            name += "_"
        self.names.add(name)
        return Symbol(name, low, high, hint=2)

    def discover(self, most: Dim | None = None) -> Dim:
        self.unbound.append(self.symbol("count", 0, most))
        return self.unbound[-1].dim

    def take_unbound(self) -> list[Symbol]:
        taken, self.unbound = self.unbound, []
        return taken

    def add(
        self,
        op: str,
        args: list[Argument],
        outputs: Iterable[Value] = (),
        blocks: Iterable[Block] = (),
        binds: Iterable[Symbol] = (),
    ) -> Node:
        self.nodes.append(Node(op, args, [*outputs], [*blocks], [*binds], self.origin))
        self.makers.update(dict.fromkeys(self.nodes[-1].outputs, self.nodes[-1]))
        return self.nodes[-1]

    def size_in(self, tensor: Argument) -> Dim | None:
        """The size that a tensor was made to hold, if it was."""
        if not isinstance(tensor, Value) or (tensor.dtype, tensor.shape) != (INT64, ()):
            return None
        if isinstance(tensor, Constant):
            return int(tensor.data)
        maker = self.makers.get(tensor)
        number = maker.args[0] if maker and maker.op == _WRAP else None
        return number if isinstance(number, int | Expr) else None

    def emit(self, op: str, args: list[Argument], dtype: DType, shape: Shape = ()) -> Value:
        return self.add(op, args, [Value(dtype, shape)]).output

    def tensor(self, number: Argument, dtype: DType) -> Value:
        return self.emit(_WRAP, [number, dtype, None, None, None], dtype)

    def item(self, tensor: Value, low: int | None = None) -> Node:
        """Reads an integer, and binds a symbol to it."""
        number = Value(INT64, (), is_scalar=True)
        return self.add(ITEM, [tensor], [number], binds=[self.symbol("item", low)])

    def named(self, size: Dim) -> Symbol:
        return as_symbol(size) or self.renamed(size)

    def renamed(self, size: Dim) -> Symbol:
        low = 0 if bounds(size)[0] >= 0 else None
        return self.item(self.tensor(size, INT64), low).binds[0]

    def require_equal(self, size: Dim, wanted: Dim) -> None:
        if isinstance(size, int) and isinstance(wanted, int) and size != wanted:
            raise Unliftable(f"a size of {size} stands for one of {wanted}")
        if wanted == 1:
            self.ones.add(size)
        if not self.is_ascending(size, wanted, size):
            self.learn(size, "==", wanted)
            sides: list[Argument] = [self.tensor(size, INT64), self.tensor(wanted, INT64)]
            holds = self.emit("aten::eq.Tensor", sides, BOOL)
            self.add(ASSERT, [holds, f"the size {size} must equal {wanted}"])

    def fit(self, x: Value, shape: Sequence[Dim]) -> Value:
        """`x` with other spellings of its sizes."""
        if x.rank != len(shape):
            raise Unliftable(f"a tensor of {x.rank} dimensions stands for one of {len(shape)}")
        for axis, size in enumerate(shape):
            if x.shape[axis] != size:
                self.require_equal(x.shape[axis], size)
                fitted = (*shape[: axis + 1], *x.shape[axis + 1 :])
                x = self.emit(Slice.op, Slice(x, axis, 0, size).args, x.dtype, fitted)
        return x

    def broadcastable(self, x: Value) -> Value:
        """In the IR only a literal 1 broadcasts."""
        return self.fit(x, [1 if size in self.ones else size for size in x.shape])

    def common(self, *shapes: Sequence[Dim]) -> Shape:
        """What the shapes broadcast to."""
        rank = max(map(len, shapes), default=0)
        aligned = [(*[1] * (rank - len(shape)), *shape) for shape in shapes]
        return tuple(reduce(self._common, sizes) for sizes in zip(*aligned, strict=True))

    def _common(self, a: Dim, b: Dim) -> Dim:
        """The compiler saw to it that one of them is always 1, or that they are always equal."""
        if a == b or 1 in (a, b):
            return b if a == 1 else a
        if not self.is_ascending(a, b, a) and self._seems_one(a) != self._seems_one(b):
            one, other = (a, b) if self._seems_one(a) else (b, a)
            self.require_equal(one, 1)
            return other
        self.require_equal(a, b)
        return min(a, b, key=lambda size: (not isinstance(size, int), len(str(size))))

    def _seems_one(self, size: Dim) -> bool:
        values = set()
        for number, sample in enumerate([*self.samples] or [{}]):
            for trial in (2 * number, 2 * number + 1):
                found = {s: sample.get(s.name, _any_value(s, trial)) for s in symbols_of(size)}
                values.add(substitute(size, found))
        return values == {1}


def _any_value(symbol: Symbol, trial: int) -> int:
    """For a size that depends on data."""
    low, high = bounds(symbol.dim)
    wanted = 2 + zlib.crc32(f"{symbol}{trial}".encode()) % (4 << trial % 16)
    return int(min(max(wanted, low), high))
