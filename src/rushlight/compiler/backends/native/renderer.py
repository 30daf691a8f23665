"""Renders Scalars as C statements, on single numbers or on vectors."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

from rushlight.compiler.backends.native import spelling
from rushlight.compiler.backends.native.spelling import VECTOR_COMBINERS, VECTOR_TYPES, c_type
from rushlight.compiler.backends.native.vectorization import (
    encoded_value,
    has_vector_form,
    is_worth_vectorizing,
    ramp_of,
)
from rushlight.compiler.ir.symbolic import Atom, Dim, Symbol, as_symbol, bounds, is_at_most, spell
from rushlight.compiler.loops.buffers import Buffer, Home
from rushlight.compiler.loops.indices import extent_of, is_multiple, stride_of
from rushlight.compiler.loops.scalars import (
    TRUE,
    Branch,
    Const,
    Index,
    Load,
    Lookup,
    Op,
    Reduce,
    Scalar,
    identity_of,
    loads_in,
)
from rushlight.compiler.loops.steps import Store
from rushlight.format.dtypes import BOOL, FLOAT32, FLOAT64
from rushlight.format.levels import Level
from rushlight.sdk.code import Code


class Surroundings(Protocol):
    """Names what a function uses but does not define."""

    def pointer(self, buffer: Buffer) -> str: ...

    def size(self, symbol: Symbol) -> str: ...


@dataclass(frozen=True, eq=False)
class _Lanes:
    symbol: Symbol
    count: str | None
    """How many lanes are in use, or None if always all."""
    cursor: str
    """The loop variable for work that goes lane by lane."""


@dataclass(frozen=True)
class _Variable:
    name: str
    lanes: _Lanes | None = None


class Renderer:
    def __init__(self, level: Level, surroundings: Surroundings) -> None:
        self.level = level
        self.code = Code()
        self.line = self.code.line
        self._surroundings = surroundings
        self._known: ChainMap[Scalar | Symbol | Buffer, _Variable] = ChainMap()
        self._lanes: _Lanes | None = None
        self._firsts: dict[Buffer, Dim] = {}
        self._unrolls = False

    # Structure

    @contextmanager
    def block(self, header: str = "") -> Iterator[None]:
        outer = self._known, self._lanes
        self._known = self._known.new_child()
        with self.code.block(header):
            yield
        self._known, self._lanes = outer

    @contextmanager
    def loop(
        self,
        symbol: Symbol,
        start: Dim = 0,
        stop: Dim | None = None,
        step: Dim = 1,
        name: str = "i",
    ) -> Iterator[None]:
        """By default, over all of the symbol's range."""
        i = self.code.fresh(name)
        end = self.index(extent_of(symbol) if stop is None else stop)
        advance = f"{i}++" if step == 1 else f"{i} += {self.index(step)}"
        header = f"for (int64_t {i} = {self.index(start)}; {i} < {end}; {advance})"
        with self.block(f"RL_UNROLLED {header}" if self._unrolls else header):
            self.name(symbol, i)
            yield

    @contextmanager
    def unrolling(self, is_wanted: bool = True) -> Iterator[None]:
        """Unrolls every loop that is written within."""
        before, self._unrolls = self._unrolls, is_wanted
        yield
        self._unrolls = before

    @contextmanager
    def vector_loop(
        self, symbol: Symbol, start: Dim = 0, stop: Dim | None = None, name: str = "i"
    ) -> Iterator[None]:
        """Spreads the symbol over the lanes."""
        width, stop = self.level.lanes, extent_of(symbol) if stop is None else stop
        with self.loop(symbol, start, stop, width, name):
            count = None
            if not (is_multiple(start, width) and is_multiple(stop, width)):
                left = self.index(stop - symbol.dim)
                count = self.define("int64_t", "lanes", f"rl_min({left}, {width})")
            self._lanes = _Lanes(symbol, count, self.code.fresh("lane"))
            yield

    def define(self, type_name: str, stem: str, text: str) -> str:
        name = self.code.fresh(stem)
        self.line(f"const {type_name} {name} = {text};")
        return name

    def bind(self, symbol: Symbol, value: Dim | Scalar, name: str = "i") -> None:
        text = self.scalar(value) if isinstance(value, Scalar) else self.index(value)
        self.name(symbol, self.define("int64_t", name, text))

    def name(self, symbol: Symbol, name: str) -> None:
        self._known[symbol] = _Variable(name)

    def declare(self, buffer: Buffer, name: str, count: int | None = None) -> None:
        """Puts a small buffer on the stack, or a part of a large one that `slide` then places."""
        self._known[buffer] = _Variable(name := self.code.fresh(name))
        self.line(f"{c_type(buffer.dtype)} {name}[{count or buffer.count}] RL_ALIGNED;")

    def is_on_stack(self, buffer: Buffer) -> bool:
        return buffer in self._known

    def slide(self, buffer: Buffer, first: Dim) -> None:
        self._firsts[buffer] = first

    def accumulate(self, value: Scalar, text: str) -> None:
        """Says what the template's accumulator holds, for a value that reads it."""
        name = self.define("rl_vector" if self._lanes else "float", "result", text)
        for load in loads_in(value):
            if load.buffer.home is Home.ACCUMULATOR:
                varies = self._lanes is not None and self._lanes.symbol in load.symbols
                suffix = "[0]" if self._lanes and not varies else ""
                self._known[load] = _Variable(name + suffix, self._lanes if varies else None)

    def hoist(self, scalars: Iterable[Scalar], pending: Set[Symbol]) -> None:
        """Computes now the parts that need none of the pending symbols and are always evaluated."""
        seen: set[Scalar] = set()

        def visit(part: Scalar, pending: Set[Symbol]) -> None:
            if part in seen:
                return
            seen.add(part)
            if part.symbols.isdisjoint(pending) and self._is_ready(part):
                (self.vector if self._varies(part) else self.scalar)(part)
            elif isinstance(part, Branch):
                visit(part.condition, pending)
            else:
                inner = pending | {part.variable} if isinstance(part, Reduce | Lookup) else pending
                for child in part.children:
                    visit(child, inner)

        for scalar in scalars:
            visit(scalar, pending)

    def _is_ready(self, part: Scalar) -> bool:
        if self._lanes is not None and self._varies(part):
            return has_vector_form(part, self._lanes.symbol)
        return True

    def _varies(self, scalar: Scalar) -> bool:
        return self._lanes is not None and self._lanes.symbol in scalar.symbols

    # Indices and memory. In a vector loop, these are the first lane's.

    def index(self, dim: Dim) -> str:
        return spell(dim, self._atom)

    def _atom(self, atom: Atom) -> str:
        if isinstance(atom, Symbol):
            return self._known[atom].name if atom in self._known else self._surroundings.size(atom)
        left, right = self.index(atom.left), self.index(atom.right)
        if atom.op in ("min", "max"):
            return f"rl_{atom.op}({left}, {right})"
        if not (is_at_most(0, atom.left) and bounds(atom.right)[0] > 0):
            return f"rl_{'floor_divide' if atom.op == '//' else 'modulo'}({left}, {right})"
        left, right = (
            text if isinstance(dim, int) or as_symbol(dim) else f"({text})"
            for dim, text in ((atom.left, left), (atom.right, right))
        )
        return f"({left} {atom.op[0]} {right})"

    def pointer(self, buffer: Buffer) -> str:
        return (
            self._known[buffer].name
            if buffer in self._known
            else self._surroundings.pointer(buffer)
        )

    def element(self, load: Load) -> str:
        offset = load.offset - self._firsts.get(load.buffer, 0)
        return f"{self.pointer(load.buffer)}[{self.index(offset)}]"

    def store(self, store: Store) -> None:
        if store.condition is not TRUE:
            with self.block(f"if ({self.scalar(store.condition)})"):
                self.store(Store(store.target, store.value, TRUE, store.lookups))
            return
        for symbol, position in store.lookups:
            self.bind(symbol, position)
        lanes = self._lanes
        if lanes is None:
            self.line(f"{self.element(store.target)} = {self.scalar(store.value)};")
        elif store.value.dtype == FLOAT32 and stride_of(store.target.offset, lanes.symbol) == 1:
            self.line(self._access("store", store.target, self.vector(store.value)) + ";")
        elif encoded_value(store.value) and stride_of(store.target.offset, lanes.symbol) == 1:
            self.line(self._access("store_bytes", store.target, self._codes(store.value)) + ";")
        else:
            self.hoist([store.value], set())
            with self._each_lane():
                self.store(store)

    def _access(self, verb: str, load: Load, *operands: str) -> str:
        assert self._lanes is not None
        partial = [self._lanes.count] if self._lanes.count else []
        arguments = ", ".join([f"&{self.element(load)}", *operands, *partial])
        return f"rl_{verb}{'_partial' if partial else ''}({arguments})"

    # Single numbers

    def scalar(self, scalar: Scalar) -> str:
        if isinstance(scalar, Const):
            return spelling.literal(scalar)
        if scalar not in self._known:
            self._known[scalar] = _Variable(self._compute(scalar, is_vector=False))
        known = self._known[scalar]
        if known.lanes is None:
            return known.name
        lane = f"{known.name}[{known.lanes.cursor}]"
        return f"({lane} != 0)" if scalar.dtype == BOOL else lane

    def _scalar_text(self, scalar: Scalar) -> str:
        if isinstance(scalar, Load):
            return self.element(scalar)
        if isinstance(scalar, Index):
            return self.index(scalar.dim)
        assert isinstance(scalar, Op)
        return spelling.scalar_form(scalar, [self.scalar(x) for x in scalar.operands])

    # Vectors

    def vector(self, scalar: Scalar) -> str:
        if not self._varies(scalar):
            return f"rl_splat{'_mask' if scalar.dtype == BOOL else ''}({self.scalar(scalar)})"
        if scalar not in self._known:
            is_whole = self._is_ready(scalar)
            name = self._compute(scalar, is_vector=True) if is_whole else self._by_lane(scalar)
            self._known[scalar] = _Variable(name, self._lanes)
        return self._known[scalar].name

    def _vector_text(self, scalar: Scalar) -> str:
        if isinstance(scalar, Load):
            return self._access("load_mask" if scalar.dtype == BOOL else "load", scalar)
        assert isinstance(scalar, Op)
        assert self._lanes is not None
        if scalar.name == "decode":
            byte, scale, zero_point = scalar.operands
            return f"({self._codes(byte)} - {self.scalar(zero_point)}) * {self.scalar(scale)}"
        if (ramp := ramp_of(scalar, self._lanes.symbol)) is not None:
            operands = [f"rl_ramp({self.index(ramp[0])}, {ramp[1]})", "0"]
            return spelling.scalar_operation(scalar.name, FLOAT32, operands)
        return str(spelling.vector_form(scalar)).format(*map(self.vector, scalar.operands))

    def _codes(self, byte: Scalar) -> str:
        """Bytes that are being loaded or encoded, as floats."""
        if isinstance(byte, Load):
            return self._access("load_bytes", byte)
        return f"rl_codes({', '.join(map(self.vector, byte.children))})"

    def _by_lane(self, scalar: Scalar) -> str:
        self.hoist([scalar], set())
        name = self.code.fresh("v")
        self.line(f"{VECTOR_TYPES[scalar.dtype]} {name} = {{0}};")
        with self._each_lane() as lane:
            self.line(
                f"{name}[{lane}] = {'-' if scalar.dtype == BOOL else ''}{self.scalar(scalar)};"
            )
        return name

    @contextmanager
    def _each_lane(self) -> Iterator[str]:
        lanes = self._lanes
        assert lanes is not None
        lane, first = lanes.cursor, self.index(lanes.symbol.dim)
        with self.block(
            f"for (int {lane} = 0; {lane} < {lanes.count or self.level.lanes}; {lane}++)"
        ):
            self.name(lanes.symbol, self.define("int64_t", "i", f"{first} + {lane}"))
            self._lanes = None
            yield lane

    # Both

    def _compute(self, scalar: Scalar, is_vector: bool) -> str:
        type_name = VECTOR_TYPES[scalar.dtype] if is_vector else c_type(scalar.dtype)
        render = self.vector if is_vector else self.scalar
        match scalar:
            case Reduce():
                return self._reduce_lanewise(scalar) if is_vector else self._reduce(scalar)
            case Branch(condition, then, otherwise):
                name, test = self.code.fresh("v"), self.scalar(condition)
                self.line(f"{type_name} {name};")
                for header, side in ((f"if ({test})", then), ("else", otherwise)):
                    with self.block(header):
                        self.line(f"{name} = {render(side)};")
                return name
            case Lookup(variable, position, body):
                name = self.code.fresh("v")
                self.hoist([position, body], {variable})
                self.line(f"{type_name} {name};")
                with self.block():
                    self.bind(variable, position)
                    self.line(f"{name} = {render(body)};")
                return name
        text = self._vector_text(scalar) if is_vector else self._scalar_text(scalar)
        return self.define(type_name, "v", text)

    def _start_reduction(self, reduction: Reduce, type_name: str) -> tuple[str, str]:
        self.hoist([reduction.body], {reduction.variable})
        identity = spelling.literal(identity_of(reduction.combine, reduction.dtype))
        identity = f"rl_splat({identity})" if type_name == "rl_vector" else identity
        total = self.code.fresh("t")
        self.line(f"{type_name} {total} = {identity};")
        return total, identity

    def _reduce_lanewise(self, reduction: Reduce) -> str:
        """Each lane has a reduction of its own."""
        total, _ = self._start_reduction(reduction, "rl_vector")
        with self.loop(reduction.variable, reduction.start, reduction.stop, name="k"):
            term = self.vector(reduction.body)
            self.line(f"{total} = {VECTOR_COMBINERS[reduction.combine]}({total}, {term});")
        return total

    def _reduce(self, reduction: Reduce) -> str:
        k, start, stop = reduction.variable, reduction.start, reduction.stop
        outer, self._lanes = self._lanes, None
        if is_worth_vectorizing(reduction.body, k):
            combine = VECTOR_COMBINERS[reduction.combine]
            total, identity = self._start_reduction(reduction, "rl_vector")
            with self.vector_loop(k, start, stop, name="k"):
                term = self.vector(reduction.body)
                if self._lanes and self._lanes.count:
                    term = f"rl_select(rl_first_lanes({self._lanes.count}), {term}, {identity})"
                self.line(f"{total} = {combine}({total}, {term});")
            result = f"rl_fold({combine}, {total})"
        else:
            is_sum = (reduction.combine, reduction.dtype) == ("add", FLOAT32)
            dtype = FLOAT64 if is_sum else reduction.dtype
            result, _ = self._start_reduction(reduction, c_type(dtype))
            with self.loop(k, start, stop, name="k"):
                operands = [result, self.scalar(reduction.body)]
                self.line(
                    f"{result} = {spelling.scalar_operation(reduction.combine, dtype, operands)};"
                )
        self._lanes = outer
        return self.define(c_type(reduction.dtype), "v", result)
