"""Expressions for one element of a tensor, in no particular language.

Scalars are interned: equal expressions are the same object, so each is computed once.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from rushlight.compiler.ir import symbolic
from rushlight.compiler.ir.kept import kept
from rushlight.compiler.ir.literals import literal_key
from rushlight.compiler.ir.symbolic import Dim, Expr, Symbol, hint, is_at_most, symbols_of
from rushlight.compiler.loops.buffers import Buffer, Home
from rushlight.compiler.loops.indices import recombine
from rushlight.format.dtypes import BOOL, FLOAT16, FLOAT32, INT64, DType, complex_type, real_type

Number: TypeAlias = bool | int | float
Operand: TypeAlias = "Scalar | Number"
Combine: TypeAlias = Literal["add", "mul", "max", "min"]

COMPARISONS = ("lt", "le", "eq", "ne")
QUICK_OPS = {*COMPARISONS, "add", "sub", "mul", "neg", "and", "or", "cast", "decode"}
_ON_BOOLS = {"add": "or", "max": "or", "mul": "and", "min": "and"}


class _Interned(type):
    _instances: ClassVar[WeakValueDictionary[Hashable, object]] = WeakValueDictionary()

    def __call__(cls, *fields: Hashable) -> object:
        key = (cls, *map(_identity, fields))
        if (found := cls._instances.get(key)) is None:
            found = cls._instances[key] = super().__call__(*fields)
        return found


def _identity(field: Hashable) -> Hashable:
    """Tells apart what == does not: the signs of zeros, and like-named symbols of other models."""
    if isinstance(field, Expr):
        return field, field.bounded_symbols
    return literal_key(field) if isinstance(field, float) else field


def _operator(name: str) -> Callable[[Scalar, Operand], Scalar]:
    return lambda self, other: apply(name, self, other)


def _reflected(name: str) -> Callable[[Scalar, Operand], Scalar]:
    return lambda self, other: apply(name, other, self)


class Scalar(metaclass=_Interned):
    dtype: DType
    children: tuple[Scalar, ...] = ()
    dims: tuple[Dim, ...] = ()

    def rebuild(self, children: list[Scalar], dims: list[Dim]) -> Scalar:
        return self

    @kept
    def symbols(self) -> frozenset[Symbol]:
        """The variables and sizes that the value depends on."""
        found = symbols_of(*self.dims).union(*(child.symbols for child in self.children))
        return found - {self.variable} if isinstance(self, Reduce | Lookup) else found

    def walk(self) -> Iterator[Scalar]:
        """Each distinct part, children first."""
        seen: dict[Scalar, None] = {}
        self._visit(seen)
        return iter(seen)

    def _visit(self, seen: dict[Scalar, None]) -> None:
        for child in self.children:
            if child not in seen:
                child._visit(seen)
        seen[self] = None

    def to(self, dtype: DType) -> Scalar:
        if dtype == self.dtype:
            return self
        if isinstance(self, Const):
            return const(self.value, dtype)
        if FLOAT16 in (dtype, self.dtype) and FLOAT32 not in (dtype, self.dtype):
            return self.to(FLOAT32).to(dtype)
        return Op("cast", dtype, (self,))

    __add__, __radd__ = _operator("add"), _reflected("add")
    __sub__, __rsub__ = _operator("sub"), _reflected("sub")
    __mul__, __rmul__ = _operator("mul"), _reflected("mul")
    # Division truncates on integers, and gives 0 where it would trap.
    __truediv__, __rtruediv__ = _operator("div"), _reflected("div")
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lt__, __gt__ = _operator("lt"), _reflected("lt")
    __le__, __ge__ = _operator("le"), _reflected("le")
    equals, differs = _operator("eq"), _operator("ne")

    def __neg__(self) -> Scalar:
        return apply("neg", self)

    def __abs__(self) -> Scalar:
        if self.dtype.kind == "c":
            return Op("abs", real_type(self.dtype), (self,))
        return apply("abs", self) if self.dtype.kind in "fi" else self

    def __invert__(self) -> Scalar:
        return apply("not", self)


@dataclass(eq=False)
class Const(Scalar):
    value: Number
    """It is real, whatever the dtype."""
    dtype: DType


@dataclass(eq=False)
class Index(Scalar):
    """A size or a position, as a number."""

    dim: Dim
    dtype = INT64

    def __post_init__(self) -> None:
        self.dims = (self.dim,)

    def rebuild(self, children: list[Scalar], dims: list[Dim]) -> Scalar:
        return index(dims[0])


@dataclass(eq=False)
class Load(Scalar):
    buffer: Buffer
    offset: Dim

    def __post_init__(self) -> None:
        self.dtype, self.dims = self.buffer.dtype, (self.offset,)

    def rebuild(self, children: list[Scalar], dims: list[Dim]) -> Scalar:
        return load(self.buffer, dims[0])


class Pair(Load):
    """Two neighbouring reals, read as a complex number. No step holds one."""

    def __post_init__(self) -> None:
        self.dtype, self.dims = complex_type(self.buffer.dtype), (self.offset,)

    def rebuild(self, children: list[Scalar], dims: list[Dim]) -> Scalar:
        return Pair(self.buffer, recombine(dims[0]))


@dataclass(eq=False)
class Op(Scalar):
    """Arithmetic, a comparison, "where", "cast", or a function under its name in C's libm."""

    name: str
    dtype: DType
    operands: tuple[Scalar, ...]

    def __post_init__(self) -> None:
        self.children = self.operands

    @property
    def is_comparison(self) -> bool:
        return self.name in COMPARISONS

    def rebuild(self, children: list[Scalar], dims: list[Dim]) -> Scalar:
        return _simplify(self.name, self.dtype, tuple(children))


@dataclass(eq=False)
class Branch(Scalar):
    """Unlike "where", evaluates only the side that is chosen, which makes its loads safe."""

    condition: Scalar
    then: Scalar
    otherwise: Scalar

    def __post_init__(self) -> None:
        self.dtype, self.children = self.then.dtype, (self.condition, self.then, self.otherwise)

    def rebuild(self, children: list[Scalar], dims: list[Dim]) -> Scalar:
        return branch(*children)


@dataclass(eq=False)
class Lookup(Scalar):
    """The body, with `variable` standing for an index that was computed from data."""

    variable: Symbol
    position: Scalar
    body: Scalar

    def __post_init__(self) -> None:
        self.dtype, self.children = self.body.dtype, (self.position, self.body)

    def rebuild(self, children: list[Scalar], dims: list[Dim]) -> Scalar:
        return Lookup(self.variable, *children)


@dataclass(eq=False)
class Reduce(Scalar):
    """The body's values, combined as `variable` runs from start to stop."""

    combine: Combine
    variable: Symbol
    start: Dim
    stop: Dim
    body: Scalar

    def __post_init__(self) -> None:
        self.dtype, self.children = self.body.dtype, (self.body,)
        self.dims = self.start, self.stop

    @property
    def identity(self) -> Const:
        return identity_of(self.combine, self.dtype)

    @property
    def terms(self) -> int:
        """How many it has at the example's sizes, with those of a reduction directly inside."""
        inner = self.body.terms if isinstance(self.body, Reduce) else 1
        return max(hint(self.stop - self.start), 1) * inner

    def rebuild(self, children: list[Scalar], dims: list[Dim]) -> Scalar:
        return Reduce(self.combine, self.variable, dims[0], dims[1], children[0])


def const(value: Number, dtype: DType) -> Const:
    """The value as a cast would leave it: rounded, truncated or wrapped."""
    with np.errstate(all="ignore"):
        return Const(np.asarray(value).astype(dtype).real.item(), dtype)


TRUE = const(True, BOOL)
FALSE = const(False, BOOL)


def index(dim: Dim) -> Scalar:
    return const(dim, INT64) if isinstance(dim, int) else Index(recombine(dim))


def as_dim(scalar: Scalar) -> Dim | None:
    if isinstance(scalar, Const) and scalar.dtype == INT64:
        return int(scalar.value)
    return scalar.dim if isinstance(scalar, Index) else None


def load(buffer: Buffer, offset: Dim) -> Load:
    return Load(buffer, recombine(offset))


def apply(name: str, *operands: Operand) -> Scalar:
    """An operation on operands of one dtype, to which any Python numbers are converted."""
    scalars = _alike(operands)
    dtype = scalars[0].dtype
    if dtype == FLOAT16:
        result = apply(name, *(scalar.to(FLOAT32) for scalar in scalars))
        return result if name in COMPARISONS else result.to(FLOAT16)
    if dtype == BOOL:
        name = _ON_BOOLS.get(name, name)
    return _simplify(name, BOOL if name in COMPARISONS else dtype, scalars)


def where(condition: Scalar, then: Operand, otherwise: Operand) -> Scalar:
    sides = _alike((then, otherwise))
    return _simplify("where", sides[0].dtype, (condition, *sides))


def branch(condition: Scalar, then: Operand, otherwise: Operand) -> Scalar:
    sides = _alike((then, otherwise))
    if isinstance(condition, Const):
        return sides[0] if condition.value else sides[1]
    return Branch(condition, *sides)


def bitcast(x: Scalar, dtype: DType) -> Scalar:
    """The same bits, read as another type of the same size."""
    return Op("bitcast", dtype, (x,))


def within(position: Dim, start: Dim, stop: Dim) -> Scalar:
    return (index(start) <= index(position)) & (index(position) < index(stop))


def conjuncts(condition: Scalar) -> list[Scalar]:
    if isinstance(condition, Op) and (condition.name, condition.dtype) == ("and", BOOL):
        return [term for side in condition.operands for term in conjuncts(side)]
    return [condition]


def margin_of(condition: Scalar) -> Dim | None:
    """If it says that two indices are in order, a size that is negative just where they are not."""
    if not (isinstance(condition, Op) and condition.name in ("lt", "le")):
        return None
    low, high = map(as_dim, condition.operands)
    return None if low is None or high is None else high - low - (condition.name == "lt")


def is_nan(x: Scalar) -> Scalar:
    return x.differs(x) if x.dtype.kind in "fc" else FALSE


def identity_of(combine: Combine, dtype: DType) -> Const:
    if combine in ("add", "mul"):
        return const(combine == "mul", dtype)
    if dtype.kind in "iu":
        return const(np.iinfo(dtype).min if combine == "max" else np.iinfo(dtype).max, dtype)
    if dtype == BOOL:
        return const(combine == "min", dtype)
    return const(-math.inf if combine == "max" else math.inf, dtype)


def _alike(operands: tuple[Operand, ...]) -> tuple[Scalar, ...]:
    (dtype,) = {operand.dtype for operand in operands if isinstance(operand, Scalar)}
    return tuple(x if isinstance(x, Scalar) else const(x, dtype) for x in operands)


def _simplify(name: str, dtype: DType, operands: tuple[Scalar, ...]) -> Scalar:
    match name, operands:
        case "cast", (x,):
            return x.to(dtype)
        case "where", (Const(value), then, otherwise):
            return then if value else otherwise
        case ("mul", (Const(1), x)) | ("mul" | "div", (x, Const(1))):
            return x
        case "and" | "or", ((Const(value), x) | (x, Const(value))) if dtype == BOOL:
            return x if value == (name == "and") else const(value, BOOL)
        case "add" | "sub", (left, right) if _is_position(left) and _is_position(right):
            a, b = as_dim(left), as_dim(right)
            assert a is not None and b is not None
            return index(a + b if name == "add" else a - b)
        case "lt" | "le" | "eq", (left, right):
            a, b = as_dim(left), as_dim(right)
            if a is not None and b is not None and (known := _compare(name, a, b)) is not None:
                return known
    return Op(name, dtype, operands)


def _is_position(scalar: Scalar) -> bool:
    """An index so small that no sum of such can wrap round."""
    dim = as_dim(scalar)
    return dim is not None and all(abs(bound) < 2**31 for bound in symbolic.bounds(dim))


def _compare(name: str, a: Dim, b: Dim) -> Scalar | None:
    if name == "eq":
        return TRUE if a == b else FALSE if isinstance(a - b, int) else None
    if name == "lt":
        a = a + 1
    return TRUE if is_at_most(a, b) else FALSE if is_at_most(b + 1, a) else None


def rewrite(
    root: Scalar, values: Mapping[Symbol, Dim], change: Callable[[Scalar], Scalar]
) -> Scalar:
    """Substitutes `values`, and passes each rebuilt part through `change`, children first."""
    rebuilt: dict[Scalar, Scalar] = {}
    for part in root.walk():
        children = [rebuilt[child] for child in part.children]
        dims = [symbolic.substitute(dim, values) for dim in part.dims]
        is_same = (*children, *dims) == (*part.children, *part.dims)
        rebuilt[part] = change(part if is_same else part.rebuild(children, dims))
    return rebuilt[root]


def substitute(root: Scalar, values: Mapping[Symbol, Dim]) -> Scalar:
    return root if root.symbols.isdisjoint(values) else rewrite(root, values, lambda part: part)


def loads_in(*roots: Scalar) -> list[Load]:
    return [part for root in roots for part in root.walk() if isinstance(part, Load)]


def sums_in(epilogue: Scalar) -> list[Load]:
    """Where it reads the template's accumulator."""
    return [part for part in loads_in(epilogue) if part.buffer.home is Home.ACCUMULATOR]
