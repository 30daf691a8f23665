"""Renders Scalars as the statements of one compute shader, singly or four at a time."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rushlight.compiler.backends.vulkan import spelling
from rushlight.compiler.backends.vulkan.bindings import Accessors
from rushlight.compiler.backends.vulkan.spelling import convert, type_for, type_of
from rushlight.compiler.gpu.limits import Limits
from rushlight.compiler.gpu.quads import LANE, quad_of
from rushlight.compiler.gpu.schedules import Schedule
from rushlight.compiler.gpu.shaders import Binding, Verb
from rushlight.compiler.ir import symbolic
from rushlight.compiler.ir.symbolic import Dim, Symbol
from rushlight.compiler.loops import scalars
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.indices import extent_of, unflatten_index, variable
from rushlight.compiler.loops.scalars import Branch, Const, Index, Load, Lookup, Op, Reduce, Scalar
from rushlight.compiler.loops.steps import Store
from rushlight.compiler.loops.writer import Writer
from rushlight.format.gpu import INT_LIMIT
from rushlight.format.tiles import Tiling
from rushlight.sdk.code import indented

EVERY_GROUP = (
    "int(gl_WorkGroupID.x + gl_WorkGroupID.y * gl_NumWorkGroups.x)",
    "int((gl_WorkGroupID.z + 1u) * gl_NumWorkGroups.x)",
)
"""The start and the step of a loop that workgroups share. For a watchdog's sake, a host may run it
in slices: then `y` is the slice's number and `z` the last one's."""


def components(vector: str) -> list[str]:
    return [f"{vector}.{part}" for part in "xyzw"]


class Shader(Writer[list[str]]):
    def __init__(self, schedule: Schedule, limits: Limits) -> None:
        super().__init__(spelling.GLSL)
        self.schedule, self.limits = schedule, limits
        self.declarations: list[str] = []
        self.accessors: dict[Buffer, set[Verb]] = {}
        self.reads_sizes = False
        self._trips: Dim = 1
        self.line("int thread = int(gl_LocalInvocationIndex);")

    def source(self, bindings: Sequence[Binding], sizes_slot: int) -> str:
        is_fixed = self.schedule.tiling is Tiling.FIXED
        size = f"local_size_x = {self.schedule.threads}" if is_fixed else "local_size_x_id = 0"
        lines = ["#version 450", *dict.fromkeys(self.declarations), f"layout({size}) in;"]
        body = str(self.code)
        if self.reads_sizes:
            names = [f"size{n}" for n in range(len(self.limits.sizes))]
            members = " ".join(f"int {name};" for name in names)
            lines.append(f"layout(binding = {sizes_slot}) uniform Sizes {{ {members} }} given;")
            # Mesa 26 can crash on a read of one inside a loop that some invocations never enter.
            body = "".join(f"int {name} = given.{name};\n" for name in names) + body
        if gathered := sum(binding.gathered is not None for binding in bindings):
            lines.append(f"layout(push_constant) uniform Starts {{ int starts[{gathered}]; }};")
        for number, binding in enumerate(bindings):
            lines += Accessors(number, binding).source()
        main = f"void main() {{\n{indented(body)}\n}}\n"
        return "\n".join([*lines, *spelling.functions_for(main), main])

    # Structure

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
                self.bind(symbol, position)
            yield

    def bind_within(self, symbol: Symbol, text: str, name: str) -> None:
        """An invocation with nothing of its own to do repeats the last one's reads."""
        self.bind(symbol, f"min({text}, {self.index(extent_of(symbol) - 1)})", name)

    def know(self, scalar: Scalar, names: list[str]) -> None:
        self._values[scalar] = names

    def accumulate(self, value: Scalar, names: list[str]) -> None:
        """Says what the template's accumulator holds, for a value that reads it."""
        self._values.update(dict.fromkeys(scalars.sums_in(value), names))

    # Indices and memory

    def index(self, dim: Dim | str) -> str:
        # Such a number can only be a bound that nothing reaches. `limits` makes sure of that.
        text = super().index(dim)
        return re.sub(r"\b\d{10,}\b", lambda number: str(min(int(number[0]), INT_LIMIT - 1)), text)

    def _size(self, symbol: Symbol) -> str:
        self.reads_sizes = True
        return f"size{self.limits.sizes.index(symbol)}"

    def accessor(self, verb: Verb, buffer: Buffer) -> str:
        self.accessors.setdefault(buffer, set()).add(verb)
        return f"{verb}_{list(self.accessors).index(buffer)}"

    def _put(self, store: Store) -> None:
        target, values = store.target, self.typed(store.value, type_for(store.target.dtype))
        if (quad := quad_of(target)) is not None:
            put = self.accessor("put4", target.buffer)
            self.line(f"{put}({self.index(quad)}, vec4({', '.join(values)}));")
            return
        for lane in range(4 if LANE in target.symbols else 1):
            offset = self.index(symbolic.substitute(target.offset, {LANE: lane}))
            put = self.accessor("put", target.buffer)
            self.line(f"{put}({offset}, {values[lane % len(values)]});")

    def _look_up(self, symbol: Symbol, position: Scalar) -> None:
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
        if scalar not in self._values:
            self._values[scalar] = self._compute(scalar, 4 if LANE in scalar.symbols else 1)
        return self._values[scalar]

    def _compute(self, scalar: Scalar, count: int) -> list[str]:
        kind = type_of(scalar)
        match scalar:
            case Load(buffer) if (quad := quad_of(scalar)) is not None:
                get = self.accessor("get4", buffer)
                return components(self.define("vec4", "v", f"{get}({self.index(quad)})"))
            case Load(buffer, offset) if count == 1:
                get = self.accessor("get", buffer)
                return [self.define(kind, "v", f"{get}({self.index(offset)})")]
            case Index(dim) if count == 1:
                self.limits.require_int(dim)
                return [self.define(kind, "v", self.index(dim))]
            case Op(_, _, operands):
                named = list(map(self.lanes, operands))
                rows = ([names[lane % len(names)] for names in named] for lane in range(count))
                return [self.define(kind, "v", spelling.form(scalar, row)) for row in rows]
            case Branch(decider) | Lookup(_, decider) if LANE not in decider.symbols:
                if isinstance(scalar, Branch):
                    self.scalar(decider)
                names = self._declare(kind, count)
                self._enter(scalar, lambda result: self._assign(names, self.typed(result, kind)))
                return names
            case Reduce() if LANE not in symbolic.symbols_of(scalar.start, scalar.stop):
                return self.reduce(scalar, count)
        each_lane = (scalars.substitute(scalar, {LANE: lane}) for lane in range(count))
        return [self.typed(own, kind)[0] for own in each_lane]

    def reduce(self, reduction: Reduce, count: int = 1, shared_by: int = 1) -> list[str]:
        """If it is shared, this gives one invocation's part, of the innermost loop."""
        kind = type_of(reduction)
        totals = self._declare(kind, count)
        self._assign(totals, self.typed(reduction.identity, kind))

        def add_terms(part: Reduce) -> None:
            body = part.body
            nests = shared_by > 1 and isinstance(body, Reduce) and body.combine == part.combine
            step = 1 if nests else shared_by
            start = self.index(part.start) + " + thread" * (step > 1)
            trips = self.limits.span(part) // step + (step > 1)
            with self.repeating(trips), self.loop(part.variable, start, part.stop, step, "k"):
                if nests and isinstance(body, Reduce):
                    add_terms(body)
                else:
                    pairs = zip(totals, self.typed(body, kind) * count, strict=False)
                    self._assign(totals, [self.combined(reduction, *pair) for pair in pairs])

        self._hoist(reduction.body, reduction.variable)
        add_terms(reduction)
        return totals

    def combined(self, reduction: Reduce, total: str, term: str) -> str:
        text = spelling.operation(reduction.combine, type_of(reduction), total, term)
        return spelling.wrapped(text, reduction.dtype)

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
