"""Scalars as a routine: a list of typed instructions, each as far out of its loops as it can be."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple, TypeAlias

from rushlight.compiler.ir import symbolic
from rushlight.compiler.ir.symbolic import (
    Atom,
    Dim,
    Symbol,
    bounds,
    from_terms,
    symbols_of,
    terms_of,
)
from rushlight.compiler.loops import scalars
from rushlight.compiler.loops.activations import as_activation
from rushlight.compiler.loops.buffers import Buffer, Home
from rushlight.compiler.loops.indices import extent_of
from rushlight.compiler.loops.scalars import TRUE, Const, Load, Op, Reduce, Scalar
from rushlight.compiler.loops.steps import Store
from rushlight.compiler.steps.costs import from_zero, runs_along
from rushlight.format import routines
from rushlight.format.dtypes import BOOL, FLOAT16, FLOAT32, INT64, DType
from rushlight.format.routines import ABSENT, AREA, ARITHMETIC, OPCODES, OPERATIONS, Form

_ON_INDICES = {"//": "floor_divide", "%": "modulo", "min": "min", "max": "max"}
_ON_BOOLS = {"add": "or", "max": "or", "mul": "and", "min": "and"}
_ZERO, _ONE = scalars.const(0, FLOAT32), scalars.const(1, FLOAT32)
_NOWHERE = scalars.const(-(2**62), INT64)


class Routine(NamedTuple):
    """The first three arguments of a step."""

    code: bytes | None
    buffers: list[Buffer]
    sizes: list[Dim]


@dataclass(frozen=True, eq=False)
class _Line:
    name: str
    dtype: DType
    fields: tuple[_Field, ...] = ()
    needs: frozenset[object] = frozenset()
    """The tokens of the variables and loops that it depends on."""
    token: object = None
    """A variable's own, or a loop's."""
    constant: Const | None = None

    @property
    def operands(self) -> list[_Line]:
        return [field for field in self.fields if isinstance(field, _Line)]


_Field: TypeAlias = _Line | int | None
_MOMENT = object()
"""What loads and loops depend on, so that they are done again for each area."""


@dataclass(frozen=True)
class _Scope:
    bound: Mapping[Symbol, _Line]
    column: Symbol
    mask: _Line | None = None
    """Where it is false, a load need not be in range."""

    def binding(self, symbol: Symbol, line: _Line) -> _Scope:
        return replace(self, bound={**self.bound, symbol: line})

    def needs(self, symbols: frozenset[Symbol]) -> frozenset[object]:
        return frozenset().union(*(self.bound[s].needs for s in symbols if s in self.bound))


class RoutineWriter:
    def __init__(self, variables: Sequence[Symbol]) -> None:
        """The last two variables are the row and the column."""
        self._lines: dict[Hashable, _Line] = {}
        self._values: dict[Hashable, _Line] = {}
        self._buffers: dict[Buffer, int] = {}
        self._sizes: dict[Dim, int] = {}
        *outer, self._row, column = variables
        bound = {symbol: _variable("outer", n) for n, symbol in enumerate(outer)}
        bound |= {self._row: _variable("row"), column: _variable("column")}
        self._top = _Scope(bound, column)

    def storing(
        self, store: Store, combine: str | None = None, scan: scalars.Combine | None = None
    ) -> Routine:
        """`combine` merges the value with what is there, and `scan` with those on its left."""
        scope = self._top
        if store.condition is not TRUE:
            scope = self._masked(scope, self._value(store.condition, scope))
        for symbol, position in store.lookups:
            scope = scope.binding(symbol, self._value(position, scope))
        value, dtype = self._value(store.value, scope), store.value.dtype
        if scan:
            initial = self._constant(scalars.identity_of(scan, dtype))
            value = self._line(
                "scan", dtype, initial, value, OPCODES[scan], also=[scope.bound[scope.column]]
            )
        place = self._place(store.target, scope)
        combiner = OPCODES[combine] if combine else None
        return self._finish(_Line("store", dtype, (*place, value, combiner), self._everything))

    def requiring(self, holds: Scalar, details: Sequence[Scalar]) -> Routine:
        first, second, *_ = *(self._value(detail, self._top) for detail in details), None, None
        fields = self._value(holds, self._top), first, second
        return self._finish(_Line("require", BOOL, fields, self._everything))

    def giving(self, value: Scalar) -> Routine:
        return self._finish(self._value(value, self._top))

    @property
    def _everything(self) -> frozenset[object]:
        return self._top.needs(frozenset(self._top.bound))

    def _finish(self, last: _Line) -> Routine:
        by_row = self._everything - {self._top.bound[self._top.column].token} | {_MOMENT}
        if bounds(extent_of(self._top.column))[1] <= AREA:
            # Rows are never cut, so their values gain nothing by waiting in registers.
            by_row -= {self._top.bound[self._row].token}
        return Routine(_Listing(last, by_row).pack(), [*self._buffers], [*self._sizes])

    # Lines

    def _line(self, name: str, dtype: DType, *fields: _Field, also: Sequence[_Line] = ()) -> _Line:
        key = name, dtype, fields, *also
        if key not in self._lines:
            sources = (*(field for field in fields if isinstance(field, _Line)), *also)
            needs = frozenset().union(*(source.needs for source in sources))
            self._lines[key] = _Line(
                name, dtype, fields, needs | ({_MOMENT} if name == "load" else set())
            )
        return self._lines[key]

    def _constant(self, constant: Const) -> _Line:
        return self._lines.setdefault(
            constant, _Line("constant", constant.dtype, constant=constant)
        )

    def _cast(self, x: _Line, dtype: DType) -> _Line:
        if x.dtype == dtype:
            return x
        if x.constant:
            return self._constant(scalars.const(x.constant.value, dtype))
        if Form(dtype, (x.dtype,)) not in OPERATIONS["cast"]:
            return self._cast(
                self._cast(x, FLOAT32 if FLOAT16 in (x.dtype, dtype) else INT64), dtype
            )
        return self._line("cast", dtype, x)

    def _apply(self, name: str, dtype: DType, *operands: _Line) -> _Line:
        """A type with no arithmetic of its own is widened, and wraps when it is narrowed again."""
        if Form(dtype, tuple(x.dtype for x in operands)) in OPERATIONS[name]:
            return self._line(name, dtype, *operands)
        wide = (self._cast(x, INT64) for x in operands)
        return self._cast(
            self._line(name, BOOL if name in scalars.COMPARISONS else INT64, *wide), dtype
        )

    def _masked(self, scope: _Scope, condition: _Line) -> _Scope:
        mask = self._line("and", BOOL, scope.mask, condition) if scope.mask else condition
        return replace(scope, mask=mask)

    def _lanes(self, scope: _Scope) -> tuple[object, object]:
        return scope.bound[self._row].token, scope.bound[scope.column].token

    # Indices

    def _index(self, dim: Dim, scope: _Scope) -> _Line:
        """Terms are added in order of how many elements they have."""
        if isinstance(dim, int):
            return self._constant(scalars.const(dim, INT64))
        if dim.symbols.isdisjoint(scope.bound):
            return self._line("size", INT64, self._sizes.setdefault(dim, len(self._sizes)))
        factors: dict[tuple[Atom, ...], Dim] = {}
        for atoms, coefficient in terms_of(dim):
            varying = tuple(atom for atom in atoms if not atom.dim.symbols.isdisjoint(scope.bound))
            fixed = tuple(atom for atom in atoms if atom not in varying)
            factors[varying] = factors.get(varying, 0) + from_terms([(fixed, coefficient)])
        terms = []
        for varying, factor in factors.items():
            parts = [self._index(factor, scope)] * (factor != 1 or not varying)
            terms.append(
                self._fold("mul", [*parts, *(self._atom(x, scope) for x in varying)], scope)
            )
        return self._fold("add", terms, scope)

    def _fold(self, name: str, parts: list[_Line], scope: _Scope) -> _Line:
        row, column = self._lanes(scope)
        parts.sort(key=lambda part: (column in part.needs, row in part.needs, len(part.needs)))
        return reduce(lambda a, b: self._line(name, INT64, a, b), parts)

    def _atom(self, atom: Atom, scope: _Scope) -> _Line:
        if isinstance(atom, Symbol):
            return scope.bound[atom]
        operands = self._index(atom.left, scope), self._index(atom.right, scope)
        return self._line(_ON_INDICES[atom.op], INT64, *operands)

    def _place(self, load: Load, scope: _Scope) -> tuple[_Field, ...]:
        """Its buffer, its offset but for the steps down and across, those steps, and its mask."""
        lanes = set(self._lanes(scope))
        offset, steps = load.offset, list[_Field]()
        for symbol in (self._row, scope.column):
            linear = [
                (others, coefficient)
                for atoms, coefficient in terms_of(offset)
                if len(others := tuple(atom for atom in atoms if atom != symbol)) == len(atoms) - 1
                and lanes.isdisjoint(scope.needs(symbols_of(*(x.dim for x in others))))
            ]
            step = from_terms(linear)
            offset -= step * symbol.dim
            steps.append(self._index(step, scope) if step != 0 else None)
        number = self._buffers.setdefault(load.buffer, len(self._buffers))
        return number, self._index(offset, scope), *steps, scope.mask

    # Values

    def _value(self, scalar: Scalar, scope: _Scope) -> _Line:
        bindings = frozenset((s, scope.bound[s]) for s in scalar.symbols if s in scope.bound)
        if (key := (scalar, scope.mask, bindings)) not in self._values:
            self._values[key] = self._compute(scalar, scope)
        return self._values[key]

    def _compute(self, scalar: Scalar, scope: _Scope) -> _Line:
        dtype = scalar.dtype
        if (skipping := self._skipping_rows(scalar, scope)) is not None:
            return skipping
        match scalar:
            case Const():
                return self._constant(scalar)
            case scalars.Index(dim):
                return self._index(dim, scope)
            case Load(buffer) if buffer.home is Home.ACCUMULATOR:
                return self._line("sum", dtype, also=[*self._top.bound.values()])
            case Load():
                place = self._place(scalar, scope)
                stepped = zip((self._row, scope.column), place[2:4], strict=True)
                return self._line(
                    "load", dtype, *place, also=[scope.bound[x] for x, step in stepped if step]
                )
            case scalars.Lookup(symbol, position, body):
                return self._value(body, scope.binding(symbol, self._value(position, scope)))
            case scalars.Branch(condition, then, otherwise):
                holds = self._value(condition, scope)
                masks = holds, self._line("not", BOOL, holds)
                sides = (
                    self._value(x, self._masked(scope, m))
                    for x, m in zip((then, otherwise), masks, strict=True)
                )
                return self._line("where", dtype, holds, *sides)
            case Reduce():
                return self._reduce(from_zero(scalar), scope)
            case Op("cast", _, (x,)):
                return self._cast(self._value(x, scope), dtype)
        assert isinstance(scalar, Op)
        name, operands = (
            _as_clamp(scalar) or as_activation(scalar) or (scalar.name, scalar.operands)
        )
        return self._apply(name, dtype, *(self._value(x, scope) for x in operands))

    def _skipping_rows(self, scalar: Scalar, scope: _Scope) -> _Line | None:
        """A gathered row, scaled or not, or else zeros. A masked load from nowhere gives those."""
        is_choice = isinstance(scalar, scalars.Branch) or (
            isinstance(scalar, Op) and scalar.name == "where"
        )
        if not is_choice or scalar.children[2] is not _ZERO:
            return None
        test, row, _ = scalar.children
        row, factor = row.children if isinstance(row, Op) and row.name == "mul" else (row, _ONE)
        load = row.body if isinstance(row, scalars.Lookup) else row
        if not isinstance(load, Load) or load.buffer.home is Home.ACCUMULATOR:
            return None
        holds = self._value(test, scope)
        inner = self._masked(scope, holds)
        scale = self._value(factor, inner)
        if isinstance(row, scalars.Lookup):
            inner = inner.binding(row.variable, self._value(row.position, inner))
        number, offset, down, across, mask = self._place(load, inner)
        assert isinstance(offset, _Line)
        by_row, by_column = self._lanes(scope)
        if (
            not across
            or by_row not in offset.needs
            or by_column in offset.needs | holds.needs | scale.needs
        ):
            return None
        offset = self._line("where", INT64, holds, offset, self._constant(_NOWHERE))
        lanes = [scope.bound[self._row], scope.bound[scope.column]]
        value = self._line("load", FLOAT32, number, offset, down, across, mask, also=lanes)
        scale = self._line("where", FLOAT32, holds, scale, self._constant(_ZERO))
        return value if factor is _ONE else self._line("mul", FLOAT32, value, scale)

    def _reduce(self, reduction: Reduce, scope: _Scope) -> _Line:
        k, span = reduction.variable, (reduction.start, reduction.stop)
        row, column = self._lanes(scope)
        needs = scope.needs(reduction.symbols)
        if scope.mask and not scope.mask.needs <= needs | {_MOMENT}:
            # Such a mask would have it computed again for each of the mask's own elements.
            scope = replace(scope, mask=self._constant(scalars.FALSE))
        is_along = column not in needs and runs_along(reduction)
        start, stop = (self._index(bound, scope) for bound in span)
        terms = self._index(_most_terms(reduction, scope), scope)
        loop = _variable("loop", start, stop, terms, int(is_along))
        inner = replace(scope.binding(k, loop), column=k if is_along else scope.column)

        dtype = reduction.dtype
        wide = dtype if dtype in ARITHMETIC else FLOAT32 if dtype == FLOAT16 else INT64
        initial = self._cast(self._constant(reduction.identity), wide)
        if column in loop.needs or row in loop.needs:
            # An area's loop covers the ranges of all its elements.
            tests = self._line("le", BOOL, start, loop), self._line("lt", BOOL, loop, stop)
            inside = self._line("and", BOOL, *tests)
            term = self._cast(self._value(reduction.body, self._masked(inner, inside)), wide)
            term = self._line("where", wide, inside, term, initial)
        else:
            term = self._cast(self._value(reduction.body, inner), wide)
        combine = _ON_BOOLS[reduction.combine] if wide == BOOL else reduction.combine
        needs = (term.needs | loop.needs) - {loop.token} | {_MOMENT}
        return self._cast(
            _Line("reduce", wide, (loop, initial, term, OPCODES[combine]), needs), dtype
        )


def _variable(name: str, *fields: _Field) -> _Line:
    line, token = _Line(name, INT64, fields), object()
    needs = frozenset([token]).union(*(operand.needs for operand in line.operands))
    return replace(line, needs=needs, token=token)


def _most_terms(reduction: Reduce, scope: _Scope) -> Dim:
    """A guess, from sizes alone."""
    terms = reduction.stop - reduction.start
    varying = [symbol for symbol in symbols_of(terms) if symbol in scope.bound]
    highs = {
        s: s.high if s.high and symbols_of(s.high).isdisjoint(scope.bound) else 0 for s in varying
    }
    ends = (symbolic.substitute(terms, values) for values in (dict.fromkeys(varying, 0), highs))
    return symbolic.maximum(*ends)


def _as_clamp(op: Op) -> tuple[str, tuple[Scalar, ...]] | None:
    """With the limit first, max and min give just what these choices do, even for NaN and -0."""
    match op:
        case Op("where", _, (Op("lt", _, (left, right)), Const(value) as limit, x)) if (
            value == value and op.dtype in (FLOAT32, INT64)
        ):
            if (left, right) == (x, limit):
                return "max", (limit, x)
            if (left, right) == (limit, x):
                return "min", (limit, x)
    return None


class _Listing:
    """Puts lines in order: those for the whole step, for a row, and then for each column."""

    def __init__(self, last: _Line, by_row: frozenset[object]) -> None:
        self._positions: dict[_Line, int] = {}
        self._open = by_row | last.needs
        self._hoist(last, lambda line: not line.needs)
        self._hoist(last, lambda line: line.needs <= by_row)
        self._place(last)

    def pack(self) -> bytes:
        def number(field: _Field) -> int:
            return (
                self._positions[field]
                if isinstance(field, _Line)
                else ABSENT
                if field is None
                else field
            )

        return b"".join(
            routines.pack_constant(line.constant.value, line.dtype)
            if line.constant
            else routines.pack(line.name, line.dtype, map(number, line.fields))
            for line in self._positions
        )

    def _hoist(self, root: _Line, is_ready: Callable[[_Line], bool]) -> None:
        seen, pending = set[_Line](), [root]
        while pending:
            if (line := pending.pop()) in seen or line in self._positions:
                continue
            seen.add(line)
            if is_ready(line):
                self._place(line)
            else:
                pending += reversed(line.operands)

    def _place(self, line: _Line) -> None:
        if line in self._positions:
            return
        outer = self._open
        if line.name == "reduce":
            loop, initial, term = line.operands
            for part in (initial, term):
                self._hoist(part, lambda inner: inner.needs <= outer)
            self._open = outer | {loop.token}
        for operand in line.operands:
            self._place(operand)
        self._open = outer
        self._positions[line] = len(self._positions)
