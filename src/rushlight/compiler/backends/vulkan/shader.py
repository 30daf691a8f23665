"""Renders Scalars as the statements of one compute shader, singly or four at a time."""

import re
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rushlight.compiler.backends.vulkan import spelling
from rushlight.compiler.backends.vulkan.limits import Limits
from rushlight.compiler.backends.vulkan.spelling import INT_LIMIT, convert, type_for, type_of
from rushlight.compiler.ir import symbolic
from rushlight.compiler.ir.symbolic import Atom, Dim, Symbol, as_symbol, bounds, is_at_most, spell
from rushlight.compiler.loops.buffers import Buffer, Home
from rushlight.compiler.loops.indices import (
    extent_of,
    is_multiple,
    stride_of,
    unflatten_index,
    variable,
)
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
    substitute,
)
from rushlight.compiler.loops.steps import Store
from rushlight.format.vulkan import Tiling
from rushlight.sdk.code import Code

THREADS = 128
"""The most that every device allows in a workgroup."""
LANE = variable(4)
"""Where a scalar depends on this, one invocation computes all four."""


def quad_of(load: Load) -> Dim | None:
    """Which aligned run of four floats the lanes make up, if they do."""
    first = symbolic.substitute(load.offset, {LANE: 0})
    is_run = load.dtype.kind == "f" and stride_of(load.offset, LANE) == 1
    return first // 4 if is_run and is_multiple(first, 4) else None


class Shader:
    """It reaches memory only through accessors, which are written once the storage is chosen."""

    def __init__(self, sizes: Sequence[Symbol], limits: Limits) -> None:
        self.code = Code()
        self.line = self.code.line
        self.declarations: list[str] = []
        self.accessors: defaultdict[Buffer, set[str]] = defaultdict(set)
        """For each buffer, in the order of first use: get, put, get4, put4 or raw."""
        self.reads_sizes = False
        self.threads = THREADS
        self.tiling = Tiling.FIXED
        self.extents: tuple[Dim, ...] = ()
        self.limits = limits
        self._sizes = list(sizes)
        self._known: ChainMap[Scalar | Symbol, list[str]] = ChainMap()
        self._trips: Dim = 1

    # Structure

    @contextmanager
    def block(self, header: str = "") -> Iterator[None]:
        outer, self._known = self._known, self._known.new_child()
        with self.code.block(header):
            yield
        self._known = outer

    @contextmanager
    def loop(
        self, symbol: Symbol, start: str = "0", stop: str = "", step: int | str = 1, name: str = "i"
    ) -> Iterator[None]:
        i, stop = self.code.fresh(name), stop or self.index(extent_of(symbol))
        with self.block(f"for (int {i} = {start}; {i} < {stop}; {i} += {step})"):
            self._known[symbol] = [i]
            yield

    @contextmanager
    def repeating(self, count: Dim) -> Iterator[None]:
        """Says how many trips the loops inside may make in one invocation."""
        outer, self._trips = self._trips, self._trips * self.limits.magnitude(count)
        self.limits.trips[self._trips] = None
        yield
        self._trips = outer

    @contextmanager
    def spread(self, symbols: Sequence[Symbol], start: str, step: int | str) -> Iterator[None]:
        """One loop over all the symbols, shared among invocations or workgroups."""
        extents = list(map(extent_of, symbols))
        unit = variable(symbolic.prod(extents))
        self.limits.require_int(extent_of(unit) * 2)
        with self.loop(unit, start, step=step, name="unit"):
            for symbol, position in zip(symbols, unflatten_index(unit.dim, extents), strict=True):
                self.bind(symbol, self.index(position))
            yield

    def define(self, kind: str, text: str, stem: str = "v") -> str:
        name = self.code.fresh(stem)
        self.line(f"{kind} {name} = {text};")
        return name

    def bind(self, symbol: Symbol, text: str, name: str = "i") -> None:
        self._known[symbol] = [self.define("int", text, name)]

    def know(self, scalar: Scalar, names: list[str]) -> None:
        self._known[scalar] = names

    def accumulate(self, value: Scalar, names: list[str]) -> None:
        """Says what the template's accumulator holds, for a value that reads it."""
        for load in loads_in(value):
            if load.buffer.home is Home.ACCUMULATOR:
                self.know(load, names)

    # Indices and memory

    def index(self, dim: Dim) -> str:
        # Such a number can only be a bound that nothing reaches. `limits` makes sure of that.
        return re.sub(
            r"\b\d{10,}\b", lambda n: str(min(int(n[0]), INT_LIMIT - 1)), spell(dim, self._atom)
        )

    def _atom(self, atom: Atom) -> str:
        if isinstance(atom, Symbol):
            self.reads_sizes |= atom not in self._known
            return self._known[atom][0] if atom in self._known else f"size{self._sizes.index(atom)}"
        left, right = self.index(atom.left), self.index(atom.right)
        if atom.op in ("min", "max"):
            return f"{atom.op}({left}, {right})"
        if not (is_at_most(0, atom.left) and bounds(atom.right)[0] > 0):
            return f"rl_{'floor_divide' if atom.op == '//' else 'modulo'}({left}, {right})"
        divisor = right if isinstance(atom.right, int) or as_symbol(atom.right) else f"({right})"
        return f"int(uint({left}) {atom.op[0]} {divisor})"

    def accessor(self, verb: str, buffer: Buffer) -> str:
        self.accessors[buffer].add(verb)
        return f"{verb}_{list(self.accessors).index(buffer)}"

    def store(self, store: Store) -> None:
        if store.condition is not TRUE:
            with self.block(f"if ({self.scalar(store.condition)})"):
                self.store(Store(store.target, store.value, TRUE, store.lookups))
            return
        for symbol, position in store.lookups:
            self._bind_found(symbol, position)
        target, values = store.target, self.typed(store.value, type_for(store.target.dtype))
        if (quad := quad_of(target)) is not None:
            put = self.accessor("put4", target.buffer)
            self.line(f"{put}({self.index(quad)}, vec4({', '.join(values)}));")
            return
        for lane in range(4 if LANE in target.symbols else 1):
            offset = self.index(symbolic.substitute(target.offset, {LANE: lane}))
            self.line(
                f"{self.accessor('put', target.buffer)}({offset}, {values[lane % len(values)]});"
            )

    def _bind_found(self, symbol: Symbol, position: Scalar) -> None:
        """A check that has failed does not stop later shaders, so the index is clamped."""
        self.limits.require_positive(extent_of(symbol))
        (found,) = self.typed(position, "int")
        self.bind(symbol, f"clamp({found}, 0, {self.index(extent_of(symbol) - 1)})", "found")

    # Values

    def scalar(self, scalar: Scalar) -> str:
        (only,) = self.lanes(scalar)
        return only

    def vector(self, scalar: Scalar) -> str:
        return f"vec4({', '.join(self.lanes(scalar))})"

    def typed(self, scalar: Scalar, kind: str) -> list[str]:
        return [convert(name, type_of(scalar), kind) for name in self.lanes(scalar)]

    def lanes(self, scalar: Scalar) -> list[str]:
        """A name for each lane if the scalar depends on the lane, and otherwise one."""
        if isinstance(scalar, Const):
            return [spelling.literal(scalar)]
        if scalar not in self._known:
            self._known[scalar] = self._compute(scalar, 4 if LANE in scalar.symbols else 1)
        return self._known[scalar]

    def _compute(self, scalar: Scalar, count: int) -> list[str]:
        kind = type_of(scalar)
        match scalar:
            case Load(buffer) if (quad := quad_of(scalar)) is not None:
                name = self.define("vec4", f"{self.accessor('get4', buffer)}({self.index(quad)})")
                return [f"{name}.{part}" for part in "xyzw"]
            case Load(buffer, offset) if count == 1:
                return [self.define(kind, f"{self.accessor('get', buffer)}({self.index(offset)})")]
            case Index(dim) if count == 1:
                self.limits.require_int(dim)
                return [self.define(kind, self.index(dim))]
            case Op(_, _, operands):
                named = list(map(self.lanes, operands))
                rows = ([names[lane % len(names)] for names in named] for lane in range(count))
                return [self.define(kind, spelling.form(scalar, row)) for row in rows]
            case Branch(condition, then, otherwise) if LANE not in condition.symbols:
                test, names = self.scalar(condition), self._declare(kind, count)
                for header, side in ((f"if ({test})", then), ("else", otherwise)):
                    with self.block(header):
                        self._assign(names, self.typed(side, kind))
                return names
            case Lookup(symbol, position, body) if LANE not in position.symbols:
                names = self._declare(kind, count)
                with self.block():
                    self._bind_found(symbol, position)
                    self._assign(names, self.typed(body, kind))
                return names
            case Reduce() if LANE not in symbolic.symbols_of(scalar.start, scalar.stop):
                return self.reduce(scalar, count)
        return [self.typed(substitute(scalar, {LANE: lane}), kind)[0] for lane in range(count)]

    def reduce(self, reduction: Reduce, count: int = 1, shared_by: int = 1) -> list[str]:
        """If it is shared, this gives one invocation's part, of the innermost loop."""
        kind, identity = type_of(reduction), identity_of(reduction.combine, reduction.dtype)
        totals = self._declare(kind, count)
        self._assign(totals, self.typed(identity, kind))

        def add_terms(part: Reduce) -> None:
            body = part.body
            nests = shared_by > 1 and isinstance(body, Reduce) and body.combine == part.combine
            step = 1 if nests else shared_by
            start = self.index(part.start) + " + thread" * (step > 1)
            trips = self.limits.span(part) // step + (step > 1)
            with (
                self.repeating(trips),
                self.loop(part.variable, start, self.index(part.stop), step, "k"),
            ):
                if nests and isinstance(body, Reduce):
                    add_terms(body)
                else:
                    terms = self.typed(body, kind) * count
                    self._assign(totals, list(map(self.combiner(reduction), totals, terms)))

        self._hoist(reduction.body, reduction.variable)
        add_terms(reduction)
        return totals

    def combiner(self, reduction: Reduce) -> Callable[[str, str], str]:
        kind, dtype = type_of(reduction), reduction.dtype
        return lambda a, b: spelling.wrapped(
            spelling.operation(reduction.combine, kind, a, b), dtype
        )

    def _hoist(self, scalar: Scalar, symbol: Symbol) -> None:
        """Computes, before a loop, the reductions that its every trip would repeat."""
        if isinstance(scalar, Reduce) and symbol not in scalar.symbols:
            self.lanes(scalar)
        elif isinstance(scalar, Op):
            for operand in scalar.operands:
                self._hoist(operand, symbol)

    def _declare(self, kind: str, count: int) -> list[str]:
        names = [self.code.fresh("t") for _ in range(count)]
        self.line(f"{kind} {', '.join(names)};")
        return names

    def _assign(self, names: list[str], values: list[str]) -> None:
        self.line(" ".join(f"{a} = {b};" for a, b in zip(names, values * 4, strict=False)))
