"""Factorisations and solves on batches of matrices, unblocked, as models use them on small ones.

As in LAPACK, an operator that can fail gives an `info` for each matrix: 0, or the number from 1 of
the pivot at which it failed.
"""

from collections.abc import Callable

import numpy as np

from rushlight.compiler.ir.symbolic import Dim, Shape, minimum
from rushlight.compiler.loops.complex_numbers import conjugate, is_complex, parts_of
from rushlight.compiler.loops.context import Context
from rushlight.compiler.loops.fields import Field, lookup, reduce_range
from rushlight.compiler.loops.indices import Indices, fresh_integer, positions_of
from rushlight.compiler.loops.ops.gathering import checked
from rushlight.compiler.loops.ops.matmul import product, transposed
from rushlight.compiler.loops.ops.pointwise import sign
from rushlight.compiler.loops.ops.reductions import (
    combined,
    position_if_extreme,
    product_of,
    reduce,
)
from rushlight.compiler.loops.ops.registry import index_function
from rushlight.compiler.loops.ops.views import flip, narrow
from rushlight.compiler.loops.scalars import (
    Combine,
    Load,
    Scalar,
    apply,
    branch,
    identity_of,
    index,
    where,
)
from rushlight.compiler.loops.steps import Bind, Nest, Store
from rushlight.format.dtypes import FLOAT64, INT32, INT64, DType, real_type

_TAYLOR_TERMS = 18


def _recurrence(
    context: Context,
    dtype: DType,
    shape: Shape,
    ordered: int,
    element: Callable[[Field, Indices], Scalar],
) -> Field:
    """A tensor whose elements may read those that come before them on its last `ordered` axes."""
    result = context.allocate(dtype, shape)
    assert isinstance(result.body, Load)
    store = Store(result.body, element(result, positions_of(result.variables)))
    context.emit(Nest(result.variables, store, independent=len(shape) - ordered))
    return result


def _diagonal(a: Field) -> Field:
    return Field.of([*a.shape[:-2], minimum(*a.shape[-2:])], lambda i: a[(*i, i[-1])])


def _adjoint(a: Field) -> Field:
    return transposed(a).map(conjugate)


def _identity_like(a: Field) -> Field:
    return Field.of(a.shape, lambda i: index(i[-1]).equals(index(i[-2])).to(a.dtype))


def _over_last_axis(combine: Combine, x: Field) -> Field:
    return reduce(combine, x, [x.rank - 1]).reshape(x.shape[:-1])


def _info(context: Context, failed: Field, check: bool, name: str) -> Field:
    none = identity_of("min", INT64)
    numbers = Field.of(failed.shape, lambda i: where(failed[i], index(i[-1] + 1), none))
    info = context.stored(_over_last_axis("min", numbers).map(lambda n: where(n < none, n, 0)))
    if check:
        check_info(context, info, name)
    return info


@index_function("_linalg_check_errors")
def check_info(context: Context, info: Field, name: str, is_matrix: bool = True) -> None:
    message = f"{name} failed at pivot {{0}}: the matrix is singular, or not positive-definite"
    context.require(info.map(lambda pivot: pivot.equals(0)), message, info)


def _swap_rows(a: Field, row: Dim, others: Field) -> Field:
    """With a different other row for each matrix of the batch."""

    def element(i: Indices) -> Scalar:
        here, other = index(i[-2]), others[i[:-2]]
        source = where(here.equals(index(row)), other, where(here.equals(other), index(row), here))
        return lookup(source, a.shape[-2], lambda r: a[(*i[:-2], r, i[-1])])

    return Field.of(a.shape, element)


def _pivot_rows(context: Context, lu: Field, k: Dim) -> Field:
    """For each matrix, the row from k on that has the largest element in column k."""
    rows = lu.shape[-2]

    def size(x: Scalar) -> Scalar:
        """As LAPACK measures it."""
        return abs(parts_of(x)[0]) + abs(parts_of(x)[1]) if is_complex(x) else abs(x)

    def element(b: Indices) -> Scalar:
        largest = reduce_range("max", k, rows, rows, lambda r: size(lu[(*b, r, k)]))
        return reduce_range(
            "min", k, rows, rows, lambda r: position_if_extreme(size(lu[(*b, r, k)]), largest, r)
        )

    return context.copy(Field.of(lu.shape[:-2], element))


@index_function("linalg_lu_factor_ex")
def lu_factor(
    context: Context, a: Field, pivot: bool = True, check: bool = False
) -> tuple[Field, Field, Field]:
    lu, steps = context.copy(a), minimum(*a.shape[-2:])
    pivots = context.allocate(INT32, [*a.shape[:-2], steps])
    with context.repeat(steps) as k:
        best = _pivot_rows(context, lu, k)
        numbered = best.map(lambda row: row + 1).reshape([*best.shape, 1])
        context.assign(narrow(pivots, pivots.rank - 1, k, 1), numbered)
        old = context.copy(_swap_rows(lu, k, best))

        def eliminated(i: Indices) -> Scalar:
            *b, row, column = i
            head = old[(*b, k, k)]
            factor = old[(*b, row, k)] / where(head.equals(0), 1, head)
            reduced = where(
                index(column) > index(k), old[i] - factor * old[(*b, k, column)], factor
            )
            return where((index(row) > index(k)) & (index(column) >= index(k)), reduced, old[i])

        context.assign(lu, Field.of(lu.shape, eliminated))
    is_singular = _diagonal(lu).map(lambda x: x.equals(0))
    return lu, pivots, _info(context, is_singular, check, "linalg.lu_factor")


def _permuted(context: Context, b: Field, pivots: Field, is_undone: bool) -> Field:
    """The matrices with the pivots' row swaps made, or else unmade."""
    rows = checked(context, pivots.to(INT64).map(lambda number: number - 1), b.shape[-2])
    result, steps = context.copy(b), pivots.shape[-1]
    with context.repeat(steps) as step:
        k = steps - 1 - step if is_undone else step
        others = Field.of(b.shape[:-2], lambda i: rows.broadcast_at((*i, k)))
        context.assign(result, context.copy(_swap_rows(result, k, others)))
    return result


@index_function("lu_unpack")
def lu_unpack(
    context: Context, lu: Field, pivots: Field, with_data: bool = True, with_pivots: bool = True
) -> list[Field]:
    *batch, rows, columns = lu.shape
    rank, nothing = minimum(rows, columns), context.allocate(lu.dtype, [0])

    def lower(i: Indices) -> Scalar:
        return where(index(i[-1]) < index(i[-2]), lu[i], _identity_like(lu)[i])

    def upper(i: Indices) -> Scalar:
        return where(index(i[-1]) < index(i[-2]), 0, lu[i])

    square = _identity_like(Field.of([*batch, rows, rows], lambda _: index(0).to(lu.dtype)))
    return [
        _permuted(context, square, pivots, is_undone=True) if with_pivots else nothing,
        Field.of([*batch, rows, rank], lower) if with_data else nothing,
        Field.of([*batch, rank, columns], upper) if with_data else nothing,
    ]


@index_function("linalg_lu")
def lu_decompose(context: Context, a: Field, pivot: bool) -> list[Field]:
    return lu_unpack(context, *lu_factor(context, a)[:2])


def _spread(b: Field, a: Field) -> Field:
    """The matrices of b, over the batch that it and a broadcast to."""
    rank = max(a.rank, b.rank)
    batches = [(1,) * (rank - x.rank) + x.shape[:-2] for x in (a, b)]
    batch = [mine if theirs == 1 else theirs for theirs, mine in zip(*batches, strict=True)]
    return Field.of([*batch, *b.shape[-2:]], b.broadcast_at)


@index_function("linalg_solve_triangular")
def solve_triangular(
    context: Context, a: Field, b: Field, upper: bool, left: bool = True, is_unit: bool = False
) -> Field:
    if not left:
        flipped = solve_triangular(context, transposed(a), transposed(b), not upper, True, is_unit)
        return transposed(flipped)
    if upper:
        a, b = flip(context, a, [-2, -1]), flip(context, b, [-2])
        return flip(context, solve_triangular(context, a, b, False, True, is_unit), [-2])
    a, columns = context.rereadable(a), transposed(_spread(context.simple(b), a))

    def element(x: Field, i: Indices) -> Scalar:
        *batch, column, row = i

        def term(k: Dim) -> Scalar:
            return a.broadcast_at((*batch, row, k)) * x[(*batch, column, k)]

        rest = columns[i] - reduce_range("add", 0, row, a.shape[-1], term)
        return rest if is_unit else rest / a.broadcast_at((*batch, row, row))

    return transposed(_recurrence(context, b.dtype, columns.shape, 1, element))


@index_function("triangular_solve")
def triangular_solve(
    context: Context, b: Field, a: Field, upper: bool, transpose: bool, is_unit: bool
) -> list[Field]:
    matrix = transposed(a) if transpose else a
    return [solve_triangular(context, matrix, b, upper != transpose, True, is_unit), _spread(a, b)]


@index_function("linalg_lu_solve")
def lu_solve(
    context: Context, lu: Field, pivots: Field, b: Field, left: bool = True, adjoint: bool = False
) -> Field:
    if not left:
        return _adjoint(lu_solve(context, lu, pivots, _adjoint(b), True, not adjoint))
    if adjoint:
        halfway = solve_triangular(context, _adjoint(lu), b, upper=False)
        solved = solve_triangular(context, _adjoint(lu), halfway, upper=True, is_unit=True)
        return _permuted(context, solved, pivots, is_undone=True)
    ordered = _permuted(context, _spread(b, lu), pivots, is_undone=False)
    halfway = solve_triangular(context, lu, ordered, upper=False, is_unit=True)
    return solve_triangular(context, lu, halfway, upper=True)


@index_function("_linalg_solve_ex")
def solve(context: Context, a: Field, b: Field, left: bool, check: bool) -> list[Field]:
    lu, pivots, info = lu_factor(context, a, check=check)
    are_vectors = b.rank == 1 or b.shape == a.shape[:-1]
    matrices = b.reshape([*b.shape, 1]) if are_vectors else b
    return [lu_solve(context, lu, pivots, matrices, left).reshape(context.shape), lu, pivots, info]


@index_function("linalg_inv_ex")
def inverse(context: Context, a: Field, check: bool) -> list[Field]:
    lu, pivots, info = lu_factor(context, a, check=check)
    return [lu_solve(context, lu, pivots, _identity_like(a)), info]


def _determinant_factors(lu: Field, pivots: Field) -> Field:
    def element(i: Indices) -> Scalar:
        head = lu[(*i, i[-1])]
        return where(pivots[i].to(INT64).equals(index(i[-1] + 1)), head, -head)

    return Field.of(pivots.shape, element)


@index_function("_linalg_det")
def determinant(context: Context, a: Field) -> list[Field]:
    lu, pivots, _ = lu_factor(context, a)
    factors = _determinant_factors(lu, pivots)
    return [product_of(context, factors, [factors.rank - 1]).reshape(context.shape), lu, pivots]


@index_function("_linalg_slogdet")
def signed_log_determinant(context: Context, a: Field) -> list[Field]:
    lu, pivots, _ = lu_factor(context, a)
    factors = _determinant_factors(lu, pivots)
    logarithms = factors.map(lambda x: apply("log", abs(x)))
    return [
        product_of(context, factors.map(sign), [factors.rank - 1]).reshape(context.shape),
        _over_last_axis("add", logarithms),
        lu,
        pivots,
    ]


@index_function("linalg_cholesky_ex")
def cholesky_with_info(context: Context, a: Field, upper: bool, check: bool) -> list[Field]:
    a = context.simple(_adjoint(a) if upper else a)
    real = real_type(a.dtype)

    def element(lower: Field, i: Indices) -> Scalar:
        *b, row, column = i

        def term(k: Dim) -> Scalar:
            return lower[(*b, row, k)] * conjugate(lower[(*b, column, k)])

        known = reduce_range("add", 0, column, a.shape[-1], term)
        rest, across, down = a[i] - known, index(column), index(row)
        root = apply("sqrt", rest.to(real)).to(a.dtype)
        below = branch(across < down, rest / lower[(*b, column, column)], root)
        return branch(across <= down, below, 0)

    lower = _recurrence(context, a.dtype, a.shape, 2, element)
    info = _info(
        context, _diagonal(lower).map(lambda x: ~(x.to(real) > 0)), check, "linalg.cholesky"
    )
    return [_adjoint(lower) if upper else lower, info]


@index_function("cholesky")
def cholesky(context: Context, a: Field, upper: bool) -> Field:
    return cholesky_with_info(context, a, upper, check=True)[0]


@index_function("cholesky_solve")
def cholesky_solve(context: Context, b: Field, factor: Field, upper: bool) -> Field:
    lower = _adjoint(factor) if upper else factor
    halfway = solve_triangular(context, lower, b, upper=False)
    return solve_triangular(context, _adjoint(lower), halfway, upper=True)


@index_function("cholesky_inverse")
def cholesky_inverse(context: Context, factor: Field, upper: bool) -> Field:
    return cholesky_solve(context, _identity_like(factor), factor, upper)


@index_function("linalg_matrix_exp")
def matrix_exp(context: Context, a: Field) -> Field:
    """Halves each matrix until a Taylor series is exact, then squares the sum as often."""
    a = context.rereadable(a).to(np.promote_types(a.dtype, FLOAT64))
    row_sums = context.stored(reduce("add", a.map(abs), [a.rank - 1]))
    norms = reduce("max", row_sums, [a.rank - 2])
    halvings = context.copy(
        norms.map(lambda n: where((n > 1) & (n < np.inf), apply("ceil", apply("log2", n)), 0))
    )
    small = context.copy(combined(lambda x, n: x * apply("exp2", -n).to(a.dtype), a, halvings))
    result = context.copy(_identity_like(a))
    with context.repeat(_TAYLOR_TERMS) as trip:
        k = index(_TAYLOR_TERMS - trip).to(a.dtype)
        higher = context.copy(product(context, small, result, list(a.shape)))
        context.assign(result, combined(lambda one, x: one + x / k, _identity_like(a), higher))
    most = fresh_integer()
    greatest = reduce("max", halvings, range(a.rank)).reshape([])
    context.emit(Bind(most, apply("max", greatest.body, 0).to(INT64)))
    with context.repeat(most.dim) as trip:
        squared = context.copy(product(context, result, result, list(a.shape)))
        is_due = halvings.map(lambda n: index(trip).to(FLOAT64) < n)
        context.assign(
            result, combined(lambda old, new, due: where(due, new, old), result, squared, is_due)
        )
    return result
