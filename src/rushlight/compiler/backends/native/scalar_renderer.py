"""Renders Scalars as C statements on single numbers."""

from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import contextmanager
from typing import Protocol

from rushlight.compiler.backends.native import spelling
from rushlight.compiler.backends.native.spelling import c_type
from rushlight.compiler.ir.symbolic import Dim, Symbol
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.scalars import Branch, Const, Index, Load, Lookup, Op, Reduce, Scalar
from rushlight.compiler.loops.steps import Store
from rushlight.compiler.loops.writer import Writer
from rushlight.format.dtypes import FLOAT32, FLOAT64


class Surroundings(Protocol):
    """Names what a function uses but does not define."""

    def pointer(self, buffer: Buffer) -> str: ...

    def size(self, symbol: Symbol) -> str: ...


class ScalarRenderer(Writer[str]):
    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(spelling.C)
        self._surroundings = surroundings
        self._firsts: dict[Buffer, Dim] = {}

    @contextmanager
    def unrolling(self, is_wanted: bool = True) -> Iterator[None]:
        """Unrolls every loop that is written within, or else keeps the C compiler from that."""
        before = self._loop_prefix
        self._loop_prefix = "RL_UNROLLED " if is_wanted else "RL_ROLLED "
        yield
        self._loop_prefix = before

    # Memory

    def is_private(self, buffer: Buffer) -> bool:
        return buffer in self._names

    def slide(self, buffer: Buffer, first: Dim) -> None:
        self._firsts[buffer] = first

    def pointer(self, buffer: Buffer) -> str:
        return self._names.get(buffer) or self._surroundings.pointer(buffer)

    def element(self, load: Load) -> str:
        offset = load.offset - self._firsts.get(load.buffer, 0)
        return f"{self.pointer(load.buffer)}[{self.index(offset)}]"

    def _size(self, symbol: Symbol) -> str:
        return self._surroundings.size(symbol)

    def _look_up(self, symbol: Symbol, position: Scalar) -> None:
        self.bind(symbol, self.scalar(position))

    def _put(self, store: Store) -> None:
        self.line(f"{self.element(store.target)} = {self.scalar(store.value)};")

    # Values

    def hoist(self, scalars: Iterable[Scalar], pending: Set[Symbol]) -> None:
        """Computes now the parts that need none of the pending symbols and are always evaluated."""
        seen: set[Scalar] = set()

        def visit(part: Scalar, pending: Set[Symbol]) -> None:
            if part in seen:
                return
            seen.add(part)
            if part.symbols.isdisjoint(pending) and (render := self._renderer_of(part)):
                render(part)
            elif isinstance(part, Branch):
                visit(part.condition, pending)
            else:
                inner = pending | {part.variable} if isinstance(part, Reduce | Lookup) else pending
                for child in part.children:
                    visit(child, inner)

        for scalar in scalars:
            visit(scalar, pending)

    def _renderer_of(self, scalar: Scalar) -> Callable[[Scalar], str] | None:
        """What computes it in one piece, if anything does."""
        return self.scalar

    def scalar(self, scalar: Scalar) -> str:
        if isinstance(scalar, Const):
            return spelling.literal(scalar)
        if scalar not in self._values:
            self._values[scalar] = self._compute(scalar)
        return self._values[scalar]

    def _compute(self, scalar: Scalar) -> str:
        match scalar:
            case Branch() | Lookup():
                return self._assigned(scalar, c_type(scalar.dtype), self.scalar)
            case Reduce():
                text = self._reduce(scalar)
            case Load():
                text = self.element(scalar)
            case Index(dim):
                text = self.index(dim)
            case Op(_, _, operands):
                text = spelling.scalar_form(scalar, list(map(self.scalar, operands)))
        return self.define(c_type(scalar.dtype), "v", text)

    def _assigned(self, scalar: Branch | Lookup, kind: str, render: Callable[[Scalar], str]) -> str:
        name = self.code.fresh("v")
        if isinstance(scalar, Lookup):
            self.hoist(scalar.children, {scalar.variable})
        else:
            self.scalar(scalar.condition)
        self.line(f"{kind} {name};")
        self._enter(scalar, lambda result: self.line(f"{name} = {render(result)};"))
        return name

    def _reduce(self, reduction: Reduce) -> str:
        combine = reduction.combine
        dtype = FLOAT64 if (combine, reduction.dtype) == ("add", FLOAT32) else reduction.dtype
        total = self._start_total(reduction, c_type(dtype), spelling.literal(reduction.identity))
        with self.loop(reduction.variable, reduction.start, reduction.stop, name="k"):
            term = self.scalar(reduction.body)
            self.line(f"{total} = {spelling.scalar_operation(combine, dtype, [total, term])};")
        return total

    def _start_total(self, reduction: Reduce, kind: str, identity: str) -> str:
        self.hoist([reduction.body], {reduction.variable})
        total = self.code.fresh("t")
        self.line(f"{kind} {total} = {identity};")
        return total
