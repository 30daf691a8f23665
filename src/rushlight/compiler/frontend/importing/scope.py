"""A block that is being filled with nodes, and what is known inside it."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import sympy

from rushlight.compiler.frontend.importing.operands import Number
from rushlight.compiler.ir.graph import Argument, Block, Node, Origin, Value
from rushlight.compiler.ir.operators import Convert, Operator, Permute, Select, Slice, View
from rushlight.compiler.ir.symbolic import Dim, Symbol
from rushlight.errors import CompileError
from rushlight.format.dtypes import DType
from rushlight.format.sizes import Size


class UnimportableError(Exception):
    """This use of an operator has no form in the IR. The message completes "op, which ..."."""

    def of_method(self, name: str) -> CompileError:
        return CompileError(
            f"The method {name!r} cannot be compiled, because it {self}. "
            "Export it with simpler inputs or fewer dynamic dimensions."
        )


class SymbolNames:
    """Hands out identifiers that are unique in a method."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def claim(self, wanted: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", wanted).strip("_")
        stem = stem if stem[:1].isalpha() else f"n{stem}"
        name, copies = stem, 1
        while name in self._taken:
            copies += 1
            name = f"{stem}_{copies}"
        self._taken.add(name)
        return name


@dataclass
class MethodContext:
    """What all the blocks of a method share."""

    names: SymbolNames
    input_symbols: frozenset[Symbol]
    custom_operators: dict[str, Callable[..., object]]
    guards: list[Size] = field(default_factory=list)


@dataclass
class Scope:
    context: MethodContext
    block: Block = field(default_factory=Block)
    is_top: bool = True
    origin: Origin = field(default_factory=Origin)
    known: ChainMap[sympy.Basic, Number] = field(default_factory=ChainMap)
    """The number that each of torch's symbols, and some of its expressions, stands for."""
    positions: ChainMap[Value, Value] = field(default_factory=ChainMap)
    """The nonzero positions of the masks seen so far."""

    def nested(self) -> Scope:
        known, positions = self.known.new_child(), self.positions.new_child()
        return Scope(self.context, Block(), False, self.origin, known, positions)

    def inlined(self) -> Scope:
        """For a graph whose nodes join this block, but whose symbols are its own."""
        return replace(self.nested(), block=self.block)

    def symbol(
        self, name: str, low: int | None = 0, high: Dim | None = None, hint: int = 1
    ) -> Symbol:
        return Symbol(self.context.names.claim(name), low, high, hint)

    def add(
        self,
        op: str,
        args: list[Argument],
        outputs: Sequence[Value] = (),
        *,
        blocks: Sequence[Block] = (),
        binds: Sequence[Symbol] = (),
    ) -> None:
        self.block.nodes.append(Node(op, args, [*outputs], [*blocks], [*binds], self.origin))

    def emit(self, op: str, args: list[Argument], dtype: DType, shape: Sequence[Dim]) -> Value:
        output = Value(dtype, tuple(shape))
        self.add(op, args, [output])
        return output

    def build(self, operator: Operator, dtype: DType, shape: Sequence[Dim]) -> Value:
        return self.emit(operator.op, operator.args, dtype, shape)

    def where(self, condition: Value, chosen: Value, other: Value) -> Value:
        """The result is like `other`."""
        return self.emit("aten::where.self", [condition, chosen, other], other.dtype, other.shape)

    def full(self, shape: Sequence[Dim], fill: Argument, dtype: DType) -> Value:
        return self.emit("aten::full", [list(shape), fill, dtype, None, None, None], dtype, shape)

    def cast(self, x: Value, dtype: DType) -> Value:
        return x if x.dtype == dtype else self.build(Convert(x, dtype), dtype, x.shape)

    def view(self, x: Value, shape: Sequence[Dim]) -> Value:
        return x if x.shape == tuple(shape) else self.build(View(x, list(shape)), x.dtype, shape)

    def expand(self, x: Value, shape: Sequence[Dim]) -> Value:
        if x.shape == tuple(shape):
            return x
        return self.emit("aten::expand", [x, list(shape), False], x.dtype, shape)

    def permute(self, x: Value, order: Sequence[int]) -> Value:
        if list(order) == sorted(order):
            return x
        return self.build(Permute(x, list(order)), x.dtype, [x.shape[axis] for axis in order])

    def select(self, x: Value, axis: int, index: Dim) -> Value:
        return self.build(Select(x, axis, index), x.dtype, (*x.shape[:axis], *x.shape[axis + 1 :]))

    def narrow(self, x: Value, axis: int, start: Dim, length: Dim) -> Value:
        if start == 0 and length == x.shape[axis]:
            return x
        shape = (*x.shape[:axis], length, *x.shape[axis + 1 :])
        return self.build(Slice(x, axis, start, start + length), x.dtype, shape)
