"""What C and the shading languages write alike: scopes, names, loops and index arithmetic."""

from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar

from rushlight.compiler.ir.symbolic import Atom, Dim, Symbol, as_symbol, bounds, is_at_most, spell
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.indices import extent_of
from rushlight.compiler.loops.scalars import TRUE, Branch, Lookup, Scalar
from rushlight.compiler.loops.steps import Store
from rushlight.sdk.code import Code

Held = TypeVar("Held")
"""How a language refers to a Scalar that it has computed."""

ARITHMETIC = {"add": "{0} + {1}", "sub": "{0} - {1}", "mul": "{0} * {1}", "neg": "-{0}"}
BITWISE = {"and": "{0} & {1}", "or": "{0} | {1}", "xor": "{0} ^ {1}", "not": "~{0}"}
EQUALITY = {"eq": "{0} == {1}", "ne": "{0} != {1}"}
ORDER = {"lt": "{0} < {1}", "le": "{0} <= {1}"}


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """Where the languages differ. Each also defines rl_floor_divide and rl_modulo."""

    index_type: str
    definition: str
    increment: str
    extremum: str
    natural_division: str
    """Where nothing is negative. A `dividend` is `left`, in brackets if it needs them."""


class Writer(ABC, Generic[Held]):
    """The body of one function. What it has computed is reused until that block ends."""

    def __init__(self, dialect: Dialect) -> None:
        self.code = Code()
        self.line = self.code.line
        self._dialect = dialect
        self._names: ChainMap[Symbol | Buffer, str] = ChainMap()
        self._values: ChainMap[Scalar, Held] = ChainMap()
        self._loop_prefix = ""

    @abstractmethod
    def scalar(self, scalar: Scalar) -> str: ...

    @abstractmethod
    def _size(self, symbol: Symbol) -> str:
        """The name of a symbol that the function is given."""

    @abstractmethod
    def _look_up(self, symbol: Symbol, position: Scalar) -> None:
        """Binds an index that comes from data."""

    @abstractmethod
    def _put(self, store: Store) -> None:
        """Its condition holds, and its lookups are bound."""

    @contextmanager
    def block(self, header: str = "") -> Iterator[None]:
        outer = self._names, self._values
        self._names, self._values = self._names.new_child(), self._values.new_child()
        with self.code.block(header):
            yield
        self._names, self._values = outer

    @contextmanager
    def loop(
        self,
        symbol: Symbol,
        start: Dim | str = 0,
        stop: Dim | str | None = None,
        step: Dim | str = 1,
        name: str = "i",
    ) -> Iterator[str]:
        """By default, over all of the symbol's range. Gives the variable's name."""
        i, end = self.code.fresh(name), self.extent(symbol) if stop is None else self.index(stop)
        advance = self._dialect.increment.format(i) if step == 1 else f"{i} += {self.index(step)}"
        begin = f"{self._dialect.index_type} {i} = {self.index(start)}"
        with self.block(f"{self._loop_prefix}for ({begin}; {i} < {end}; {advance})"):
            self.name(symbol, i)
            yield i

    def define(self, type_name: str, stem: str, text: str) -> str:
        name = self.code.fresh(stem)
        self.line(self._dialect.definition.format(type=type_name, name=name, value=text))
        return name

    def bind(self, symbol: Symbol, value: Dim | str, name: str = "i") -> None:
        self.name(symbol, self.define(self._dialect.index_type, name, self.index(value)))

    def name(self, symbol: Symbol, name: str) -> None:
        self._names[symbol] = name

    def index(self, dim: Dim | str) -> str:
        """Text stands for itself."""
        return dim if isinstance(dim, str) else spell(dim, self._atom)

    def extent(self, symbol: Symbol) -> str:
        return self.index(extent_of(symbol))

    def _atom(self, atom: Atom) -> str:
        if isinstance(atom, Symbol):
            return self._names.get(atom) or self._size(atom)
        left, right = self.index(atom.left), self.index(atom.right)
        if atom.op in ("min", "max"):
            return self._dialect.extremum.format(op=atom.op, left=left, right=right)
        if not (is_at_most(0, atom.left) and bounds(atom.right)[0] > 0):
            return f"rl_{'floor_divide' if atom.op == '//' else 'modulo'}({left}, {right})"
        dividend, divisor = _bracketed(atom.left, left), _bracketed(atom.right, right)
        form = self._dialect.natural_division
        return form.format(op=atom.op[0], left=left, dividend=dividend, divisor=divisor)

    def store(self, store: Store) -> None:
        if store.condition is not TRUE:
            with self.block(f"if ({self.scalar(store.condition)})"):
                self.store(Store(store.target, store.value, TRUE, store.lookups))
            return
        for symbol, position in store.lookups:
            self._look_up(symbol, position)
        self._put(store)

    def _enter(self, scalar: Branch | Lookup, assign: Callable[[Scalar], None]) -> None:
        """Writes the blocks that compute the scalar. In each, `assign` keeps the result."""
        if isinstance(scalar, Lookup):
            with self.block():
                self._look_up(scalar.variable, scalar.position)
                assign(scalar.body)
            return
        with self.block(f"if ({self.scalar(scalar.condition)})"):
            assign(scalar.then)
        with self.block("else"):
            assign(scalar.otherwise)


def _bracketed(dim: Dim, text: str) -> str:
    return text if isinstance(dim, int) or as_symbol(dim) else f"({text})"
