"""A region, lowered: the kernels that it launches and the control flow between them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from rushlight.compiler.ir.graph import Constant, Region
from rushlight.compiler.ir.symbolic import Dim, Shape, Symbol, hint
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.indices import count_of
from rushlight.compiler.loops.scalars import (
    TRUE,
    Combine,
    Load,
    Op,
    Reduce,
    Scalar,
    loads_in,
    substitute,
)


@dataclass(frozen=True)
class Store:
    """Writes `value` to the place that `target` would read, where `condition` holds."""

    target: Load
    value: Scalar
    condition: Scalar = TRUE
    lookups: tuple[tuple[Symbol, Scalar], ...] = ()
    """Indices computed from data, for the target and the value to use."""

    @property
    def scalars(self) -> list[Scalar]:
        return [self.target, self.value, self.condition, *(found for _, found in self.lookups)]

    def substitute(self, values: Mapping[Symbol, Dim]) -> Store:
        target, value, condition, *found = (substitute(s, values) for s in self.scalars)
        assert isinstance(target, Load)
        lookups = zip((symbol for symbol, _ in self.lookups), found, strict=True)
        return Store(target, value, condition, tuple(lookups))


@dataclass(eq=False)
class Step:
    label: str = field(default="", kw_only=True)
    """The operator and the user's module that it came from."""

    def scalars(self) -> Sequence[Scalar]:
        """Expressions that between them load from every buffer that the step itself touches."""
        return ()

    def nested(self) -> Sequence[list[Step]]:
        return ()

    def flops(self) -> Dim:
        return 0

    def traffic(self) -> Dim:
        """The bytes that it reads and writes, at least."""
        return sum(buffer.nbytes for buffer in self.buffers())

    def buffers(self) -> list[Buffer]:
        return list(dict.fromkeys(part.buffer for part in loads_in(*self.scalars())))


@dataclass(eq=False)
class Nest(Step):
    """Runs a store for every value of the variables, outermost first."""

    variables: tuple[Symbol, ...]
    store: Store
    independent: int
    """How many of the outer loops may run in any order. A scan or a scatter has fewer than all."""

    def scalars(self) -> Sequence[Scalar]:
        return self.store.scalars

    def flops(self) -> Dim:
        """One for each operation on each result, but for reductions, which count their terms."""
        per_result = 0
        for part in self.store.value.walk():
            if isinstance(part, Reduce):
                varying = [v for v in self.variables if v not in part.symbols]
                per_result += hint(part.stop - part.start) // max(hint(count_of(varying)), 1)
            per_result += isinstance(part, Op)
        return count_of(self.variables) * per_result

    def traffic(self) -> Dim:
        """A table or a cache may be far larger than the part of it that is touched."""
        touches = hint(count_of(self.variables) + self.flops())
        return sum(
            b.nbytes if hint(b.count) <= touches else count_of(self.variables) * b.dtype.itemsize
            for b in self.buffers()
        )


@dataclass(eq=False)
class Scan(Nest):
    """Stores the running totals of `term`, along the first of its loops that is not independent."""

    combine: Combine
    term: Scalar


@dataclass(eq=False)
class Sort(Step):
    """Finds the positions of `kept` values that follow one another in each row's order.

    NaN is the greatest value, the two zeros are equal, and ties keep their order.
    """

    values: Buffer
    """In float32, float64 or int64."""
    skipped: Buffer
    """For each row, how many come before those that are kept."""
    positions: Buffer
    rows: Dim
    length: Dim
    kept: Dim
    is_descending: bool

    def buffers(self) -> list[Buffer]:
        return [self.values, self.skipped, self.positions]


@dataclass(eq=False)
class RunningExtreme(Step):
    """Finds the extreme so far along each row, and the last place that held it, or a NaN."""

    values: Buffer
    """Of the types that a Sort takes."""
    extremes: Buffer
    positions: Buffer
    rows: Dim
    length: Dim
    is_least: bool

    def buffers(self) -> list[Buffer]:
        return [self.values, self.extremes, self.positions]


@dataclass(eq=False)
class Fourier(Step):
    """The discrete Fourier transform, unscaled, along the middle axis of a dense tensor."""

    source: Buffer
    target: Buffer
    outer: Dim
    length: Dim
    inner: Dim
    is_real: bool
    """Whether the signal is. If so, the spectrum holds only its first length // 2 + 1 bins."""
    is_inverse: bool

    def flops(self) -> Dim:
        per_point = hint(self.length).bit_length() * (2 if self.is_real else 5)
        return self.outer * self.length * self.inner * per_point

    def buffers(self) -> list[Buffer]:
        return [self.source, self.target]


@dataclass(eq=False)
class CallOut(Step):
    """Calls a region of another backend, and fails the call if that fails."""

    region: Region
    tensors: list[tuple[Buffer, Shape]]
    """Its inputs and then its outputs, each with its shape in memory."""
    message: str
    example_flops: int

    def flops(self) -> Dim:
        return self.example_flops

    def buffers(self) -> list[Buffer]:
        return [buffer for buffer, _ in self.tensors]


@dataclass(eq=False)
class Check(Step):
    """Fails the call unless `holds` is true for every value of the variables."""

    variables: tuple[Symbol, ...]
    holds: Scalar
    message: str
    details: tuple[Scalar, ...] = ()

    def scalars(self) -> Sequence[Scalar]:
        return [self.holds, *self.details]


@dataclass(eq=False)
class Bind(Step):
    symbol: Symbol
    value: Scalar

    def scalars(self) -> Sequence[Scalar]:
        return [self.value]


@dataclass(eq=False)
class DrawSeed(Step):
    symbol: Symbol


@dataclass(eq=False)
class Allocate(Step):
    """Where a buffer's life begins, which may be before the loop that first writes to it."""

    buffer: Buffer

    def buffers(self) -> list[Buffer]:
        return [self.buffer]


@dataclass(eq=False)
class Choose(Step):
    condition: Scalar
    then: list[Step]
    otherwise: list[Step]

    def scalars(self) -> Sequence[Scalar]:
        return [self.condition]

    def nested(self) -> Sequence[list[Step]]:
        return [self.then, self.otherwise]


@dataclass(eq=False)
class Repeat(Step):
    """Runs the body while the condition holds, at most `limit` times, counting in `trip`."""

    trip: Symbol
    limit: Dim | None
    condition: Scalar
    body: list[Step]

    def scalars(self) -> Sequence[Scalar]:
        return [self.condition]

    def nested(self) -> Sequence[list[Step]]:
        return [self.body]


@dataclass(frozen=True)
class LoweredRegion:
    steps: list[Step]
    weights: list[Constant]
    inputs: list[Buffer]
    outputs: list[Buffer]


def walk_steps(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        for body in step.nested():
            yield from walk_steps(body)
