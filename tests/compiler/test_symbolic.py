import operator

from hypothesis import given, settings
from hypothesis import strategies as st

from rushlight.compiler.ir.symbolic import (
    Symbol,
    bounds,
    is_at_most,
    maximum,
    minimum,
    substitute,
    to_size,
)
from rushlight.format.sizes import evaluate

N = Symbol("n", 1, 12)
M = Symbol("m", 0, None)
INDEX = Symbol("i", 0, N.dim - 1)
SIGNED = Symbol("k", None, 7)

SYMBOLIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "min": minimum,
    "max": maximum,
}
PLAIN = {**SYMBOLIC, "min": min, "max": max}

formulas = st.recursive(
    st.sampled_from([N, M, INDEX, SIGNED]) | st.integers(-8, 16),
    lambda inner: st.tuples(st.sampled_from(list(SYMBOLIC)), inner, inner),
    max_leaves=8,
)
seeded = settings(max_examples=400, derandomize=True, deadline=None, database=None)


@st.composite
def assignments(draw):
    n = draw(st.integers(1, 12))
    rest = st.tuples(st.integers(0, 40), st.integers(0, n - 1), st.integers(-20, 7))
    return dict(zip((N, M, INDEX, SIGNED), (n, *draw(rest)), strict=True))


def both_ways(formula, values):
    """The formula as a Dim and as a number. A division by zero becomes a sum."""
    if not isinstance(formula, tuple):
        return (formula.dim, values[formula]) if formula in values else (formula, formula)
    op, *operands = formula
    (left, a), (right, b) = (both_ways(operand, values) for operand in operands)
    op = "+" if op in ("//", "%") and b == 0 else op
    return SYMBOLIC[op](left, right), PLAIN[op](a, b)


@seeded
@given(formulas, assignments())
def test_algebra_agrees_with_integers(formula, values):
    dim, number = both_ways(formula, values)
    assert substitute(dim, values) == number
    assert evaluate(to_size(dim), {symbol.name: v for symbol, v in values.items()}) == number


@seeded
@given(formulas, assignments())
def test_bounds_hold(formula, values):
    dim, number = both_ways(formula, values)
    low, high = bounds(dim)
    assert low <= number <= high


@seeded
@given(formulas, formulas, assignments())
def test_only_true_inequalities_are_proved(first, second, values):
    (left, a), (right, b) = both_ways(first, values), both_ways(second, values)
    assert a <= b or not is_at_most(left, right)


def test_equal_polynomials_compare_equal():
    n, m = N.dim, M.dim
    assert (n + m) * (n - m) == n * n - m * m
    assert isinstance(n + 3 - n, int)


def test_row_major_indices_come_apart_again():
    flat = M.dim * N.dim + INDEX.dim
    assert (flat // N.dim, flat % N.dim) == (M.dim, INDEX.dim)


def test_bounds_of_deeply_nested_sizes_are_found_in_one_pass():
    size = Symbol("size", 1, 9).dim
    for depth in range(60):
        size = Symbol(f"below_{depth}", 0, size).dim + Symbol(f"beside_{depth}", 0, size).dim
    assert bounds(size) == (0, 9 * 2**60)
