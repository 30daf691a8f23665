"""Integer algebra for shapes and indices.

A Dim is an int or an Expr. An Expr is a polynomial in a normal form, so equal polynomials compare
equal, and a polynomial that is constant is always a plain int.
"""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import TypeAlias

from rushlight.compiler.ir.kept import kept
from rushlight.format.sizes import Formula, Size

Interval: TypeAlias = tuple[float, float]


@dataclass(frozen=True)
class Symbol:
    """An integer known at run time, within inclusive bounds. Its name is its identity."""

    name: str
    low: int | None = field(default=0, compare=False)
    high: Dim | None = field(default=None, compare=False)
    hint: int = field(default=1, compare=False)
    """A typical value, which may guide choices but never decides a result."""

    @property
    def dim(self) -> Expr:
        return Expr((((self,), 1),))

    @kept
    def interval(self) -> Interval:
        low = -math.inf if self.low is None else self.low
        return low, math.inf if self.high is None else bounds(self.high)[1]

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Apply:
    """An operation that a polynomial cannot express: "//", "%", "min" or "max"."""

    op: str
    left: Dim
    right: Dim

    @property
    def dim(self) -> Expr:
        return Expr((((self,), 1),))

    @kept
    def interval(self) -> Interval:
        return _bounds_after(self.op, bounds(self.left), bounds(self.right))

    def __str__(self) -> str:
        return self._text

    @kept
    def _text(self) -> str:
        if self.op in ("min", "max"):
            return f"{self.op}({self.left}, {self.right})"
        left, right = (f"({d})" if " " in str(d) else d for d in (self.left, self.right))
        return f"({left} {self.op} {right})"


Atom: TypeAlias = Symbol | Apply
Term: TypeAlias = tuple[tuple[Atom, ...], int]


class Expr:
    """Lowering a large model makes a million of these, so the common cases have short ways."""

    def __init__(self, terms: tuple[Term, ...]) -> None:
        """Products of atoms with their coefficients, highest degree first."""
        self.terms = terms

    def __add__(self, other: Dim) -> Dim:
        if isinstance(other, Expr):
            return from_terms(self.terms + other.terms)
        if not isinstance(other, int):
            return NotImplemented
        if not other:
            return self
        atoms, last = self.terms[-1]
        varying, number = (self.terms, other) if atoms else (self.terms[:-1], last + other)
        return Expr((*varying, ((), int(number))) if number else varying)

    def __mul__(self, other: Dim) -> Dim:
        if isinstance(other, int):  # which leaves the terms in order
            if other in (0, 1):
                return self if other else 0
            return Expr(tuple([(atoms, a * other) for atoms, a in self.terms]))
        if not isinstance(other, Expr):
            return NotImplemented
        return from_terms(
            (tuple(sorted(atoms + others, key=str)), a * b)
            for atoms, a in self.terms
            for others, b in terms_of(other)
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return other + -self

    def __floordiv__(self, other: Dim) -> Dim:
        return _floor_divide(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _floor_divide(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return _modulo(self, other)

    def __rmod__(self, other: Dim) -> Dim:
        return _modulo(other, self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.terms == other.terms

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return self._text

    def __deepcopy__(self, memo: object) -> Expr:
        return self

    @kept
    def _hash(self) -> int:
        return hash(self.terms)

    @kept
    def _text(self) -> str:
        return spell(self, str)

    @kept
    def bounded_symbols(self) -> frozenset[object]:
        """Its symbols with all that is known of them, which == leaves out."""
        return frozenset([(x.name, x.low, x.high, x.hint) for x in self.symbols])

    @kept
    def operations(self) -> set[str]:
        """Those of every Apply within it."""
        found = set()
        for atom in [x for atoms, _ in self.terms for x in atoms if isinstance(x, Apply)]:
            sides = [side.operations for side in (atom.left, atom.right) if isinstance(side, Expr)]
            found |= {atom.op}.union(*sides)
        return found

    @kept
    def hint(self) -> int:
        value = substitute(self, {symbol: symbol.hint for symbol in self.symbols})
        assert isinstance(value, int)
        return value

    @kept
    def symbols(self) -> frozenset[Symbol]:
        found: set[Symbol] = set()
        for atoms, _ in self.terms:
            for atom in atoms:
                found |= {atom} if isinstance(atom, Symbol) else symbols_of(atom.left, atom.right)
        return frozenset(found)

    @kept
    def interval(self) -> Interval:
        """Kept, because sizes nest, and deriving it anew is exponential in their depth."""
        low: float = 0
        high: float = 0
        for atoms, coefficient in self.terms:
            interval: Interval = (coefficient, coefficient)
            for atom in atoms:
                ends = atom.interval
                corners = [a * b if a and b else 0 for a in interval for b in ends]
                interval = (min(corners), max(corners))
            low, high = low + interval[0], high + interval[1]
        return low, high


Dim: TypeAlias = int | Expr
Shape: TypeAlias = tuple[Dim, ...]


def terms_of(dim: Dim) -> tuple[Term, ...]:
    if isinstance(dim, Expr):
        return dim.terms
    return (((), dim),) if dim else ()


def from_terms(terms: Iterable[Term]) -> Dim:
    merged: dict[tuple[Atom, ...], int] = {}
    for atoms, coefficient in terms:
        merged[atoms] = merged.get(atoms, 0) + coefficient
    left = [term for term in merged.items() if term[1]]
    if len(left) > 1:
        left.sort(key=lambda term: (-len(term[0]), *map(str, term[0])))
    return Expr(tuple(left)) if left and left[0][0] else merged.get((), 0)


def spell(dim: Dim, spell_atom: Callable[[Atom], str]) -> str:
    """The polynomial in infix form."""
    text = ""
    for atoms, coefficient in terms_of(dim):
        factors = [spell_atom(atom) for atom in atoms]
        if abs(coefficient) != 1 or not factors:
            factors.insert(0, str(abs(coefficient)))
        sign = (" - " if text else "-") if coefficient < 0 else (" + " if text else "")
        text += sign + " * ".join(factors)
    return text or "0"


def symbols_of(*dims: Dim) -> frozenset[Symbol]:
    return frozenset().union(*[dim.symbols for dim in dims if isinstance(dim, Expr)])


def as_symbol(dim: Dim) -> Symbol | None:
    match terms_of(dim):
        case (((Symbol() as symbol,), 1),):
            return symbol
    return None


def prod(dims: Iterable[Dim]) -> Dim:
    return reduce(operator.mul, dims, 1)


def ceil_divide(a: Dim, b: Dim) -> Dim:
    return (a + b - 1) // b


def minimum(a: Dim, b: Dim) -> Dim:
    if is_at_most(a, b):
        return a
    return b if is_at_most(b, a) else Apply("min", *sorted((a, b), key=str)).dim


def maximum(a: Dim, b: Dim) -> Dim:
    if is_at_most(a, b):
        return b
    return a if is_at_most(b, a) else Apply("max", *sorted((a, b), key=str)).dim


_OPERATIONS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "//": operator.floordiv,
    "%": operator.mod,
    "min": minimum,
    "max": maximum,
}


def map_atoms(dim: Dim, replace: Callable[[Atom], Dim]) -> Dim:
    terms: list[Term] = []
    for atoms, coefficient in terms_of(dim):
        product = replace(atoms[0]) if len(atoms) == 1 else prod(map(replace, atoms))
        terms += [(others, n * coefficient) for others, n in terms_of(product)]
    return from_terms(terms)


def substitute(dim: Dim, values: Mapping[Symbol, Dim]) -> Dim:
    if isinstance(dim, int) or dim.symbols.isdisjoint(values):
        return dim

    def replace(atom: Atom) -> Dim:
        if isinstance(atom, Symbol):
            return values.get(atom, atom.dim)
        return _OPERATIONS[atom.op](substitute(atom.left, values), substitute(atom.right, values))

    return map_atoms(dim, replace)


def hint(dim: Dim) -> int:
    """The value at the example's sizes."""
    return dim if isinstance(dim, int) else dim.hint


def to_size(dim: Dim) -> Size:
    """The form that a file holds."""

    def convert(atom: Atom) -> Size:
        if isinstance(atom, Symbol):
            return atom.name
        return Formula(atom.op, (to_size(atom.left), to_size(atom.right)))

    def fold(op: str, operands: list[Size]) -> Size:
        return operands[0] if len(operands) == 1 else Formula(op, tuple(operands))

    if isinstance(dim, int):
        return dim
    terms = [
        fold("*", [*([scale] if scale != 1 or not atoms else []), *map(convert, atoms)])
        for atoms, scale in dim.terms
    ]
    return fold("+", terms)


def bounds(dim: Dim) -> Interval:
    """Numbers that the value is sure to lie between."""
    return dim.interval if isinstance(dim, Expr) else (dim, dim)


def is_at_most(a: Dim, b: Dim) -> bool:
    """Whether a <= b can be proved."""
    gap = b - a if a else b
    if isinstance(gap, int):
        return gap >= 0
    if bounds(gap)[0] >= 0:
        return True
    # Bounds that are themselves symbolic can cancel where numbers cannot: i < n for i in range(n).
    if all(coefficient > 0 or not atoms for atoms, coefficient in gap.terms):
        return False
    shrunk = from_terms(term for old in gap.terms for term in terms_of(_lower_term(old)))
    return shrunk != gap and is_at_most(0, shrunk)


def _lower_term(term: Term) -> Dim:
    """A value no greater than the term, with one atom replaced by its symbolic upper bound."""
    atoms, coefficient = term
    if coefficient < 0 and all(atom.interval[0] >= 0 for atom in atoms):
        for position, atom in enumerate(atoms):
            high = atom.high if isinstance(atom, Symbol) else None
            if isinstance(atom, Apply) and atom.op == "%":
                high = atom.right - 1
            if isinstance(high, Expr):
                return from_terms([(atoms[:position] + atoms[position + 1 :], coefficient)]) * high
    return from_terms([term])


def _bounds_after(op: str, left: Interval, right: Interval) -> Interval:
    (a_low, a_high), (b_low, b_high) = left, right
    if op == "min":
        return min(a_low, b_low), min(a_high, b_high)
    if op == "max":
        return max(a_low, b_low), max(a_high, b_high)
    if b_low < 0:
        return -math.inf, math.inf
    if op == "%":
        return 0, b_high - 1

    def quotient(dividend: float, divisor: float) -> float:
        return dividend if math.isinf(dividend) else dividend // max(divisor, 1)

    low_divisor = b_high if a_low >= 0 else b_low
    high_divisor = b_low if a_high >= 0 else b_high
    return quotient(a_low, low_divisor), quotient(a_high, high_divisor)


def _divide_terms(dividend: Dim, divisor: Dim) -> tuple[Dim, Dim]:
    """A quotient and a rest with dividend == quotient * divisor + rest, by long division."""
    if isinstance(divisor, int):
        whole = [(atoms, n // divisor) for atoms, n in terms_of(dividend) if n % divisor == 0]
        return from_terms(whole), from_terms(
            term for term in terms_of(dividend) if term[1] % divisor
        )
    lead_atoms, lead = terms_of(divisor)[0]
    needed = Counter(lead_atoms)
    quotient: Dim = 0
    rest = dividend
    while True:
        for atoms, coefficient in terms_of(rest):
            if coefficient % lead == 0 and needed <= Counter(atoms):
                spare = tuple((Counter(atoms) - needed).elements())
                step = from_terms([(spare, coefficient // lead)])
                quotient, rest = quotient + step, rest - step * divisor
                break
        else:
            return quotient, rest


def _is_remainder(rest: Dim, divisor: Dim) -> bool:
    return rest == 0 or (is_at_most(0, rest) and is_at_most(rest + 1, divisor))


def _split(dividend: Dim, divisor: Dim) -> tuple[Dim, Dim]:
    """As _divide_terms, but never trading a dividend known to be natural for one that is not."""
    if divisor == 0:
        return 0, dividend
    quotient, rest = _divide_terms(dividend, divisor)
    if is_at_most(0, dividend) and not is_at_most(0, rest):
        return 0, dividend
    return quotient, rest


def _in_two_digits(dividend: Dim, divisor: Dim) -> tuple[int, Dim, Dim] | None:
    """A base that divides the divisor, and two digits: (4 * i + j) // 8 is i // 2 when j < 4."""
    if isinstance(divisor, int) and divisor > 0:
        bases = {math.gcd(coefficient, divisor) for _, coefficient in terms_of(dividend)}
        for base in sorted(bases - {1, divisor}, reverse=True):
            coarse, fine = _divide_terms(dividend, base)
            if _is_remainder(fine, base):
                return base, coarse, fine
    return None


def _floor_divide(dividend: Dim, divisor: Dim) -> Dim:
    quotient, rest = _split(dividend, divisor)
    if _is_remainder(rest, divisor):
        return quotient
    if isinstance(rest, int) and isinstance(divisor, int):
        return quotient + (rest // divisor if divisor else 0)
    match terms_of(rest):
        case (((Apply("//", inner, by),), 1),) if is_at_most(0, by) and is_at_most(0, divisor):
            return quotient + inner // (by * divisor)
    if digits := _in_two_digits(rest, divisor):
        base, coarse, _ = digits
        return quotient + coarse // (divisor // base)
    return quotient + Apply("//", rest, divisor).dim


def _modulo(dividend: Dim, divisor: Dim) -> Dim:
    _, rest = _split(dividend, divisor)
    if _is_remainder(rest, divisor):
        return rest
    if isinstance(rest, int) and isinstance(divisor, int):
        return rest % divisor if divisor else 0
    if digits := _in_two_digits(rest, divisor):
        base, coarse, fine = digits
        return coarse % (divisor // base) * base + fine
    return Apply("%", rest, divisor).dim
