"""Dense linear algebra on batches of matrices.

As in LAPACK, an operator that can fail gives an `info` for each matrix: 0, or the number from 1 of
the pivot at which it failed.
"""

import math

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import FLOAT64, INT32, Array
from rushlight.reference.ops.operands import cast
from rushlight.reference.ops.registry import operator


def _first_failure(failed: Array) -> Array:
    """The `info` for a mask of failed pivots."""
    leading = np.cumprod(~failed, -1).sum(-1)
    return cast(np.where(leading < failed.shape[-1], leading + 1, 0), INT32)


def _diagonal(a: Array) -> Array:
    return np.diagonal(a, 0, -2, -1)


def _adjoint(a: Array) -> Array:
    return a.mT.conj()


def _identity_like(a: Array) -> Array:
    return np.broadcast_to(np.eye(a.shape[-1], dtype=a.dtype), a.shape)


def _swap_rows(a: Array, row: int, others: Array) -> None:
    """In place, with a different other row for each matrix of the batch."""
    places = others[..., None, None]
    moved = np.take_along_axis(a, places, -2)
    np.put_along_axis(a, places, a[..., row : row + 1, :].copy(), -2)
    a[..., row : row + 1, :] = moved


@operator("_linalg_check_errors")
def check_info(info: Array, api_name: str, is_matrix: bool = True) -> None:
    if info.any():
        raise ExecutionError(
            f"{api_name} failed at pivot {info[info != 0][0]}: "
            "the matrix is singular, or not positive-definite"
        )


@operator("linalg_lu_factor_ex")
def lu_factor(
    a: Array, pivot: bool = True, check_errors: bool = False
) -> tuple[Array, Array, Array]:
    lu = a.copy()
    pivots = np.empty((*a.shape[:-2], min(a.shape[-2:])), INT32)
    for k in range(pivots.shape[-1]):
        column = lu[..., k:, k]
        best = np.asarray(k + np.argmax(np.abs(column.real) + np.abs(column.imag), -1))
        pivots[..., k] = best + 1
        _swap_rows(lu, k, best)
        head = lu[..., k, k, None]
        lu[..., k + 1 :, k] /= np.where(head == 0, 1, head)
        lu[..., k + 1 :, k + 1 :] -= lu[..., k + 1 :, k, None] * lu[..., k, None, k + 1 :]
    info = _first_failure(_diagonal(lu) == 0)
    if check_errors:
        check_info(info, "linalg.lu_factor")
    return lu, pivots, info


@operator("lu_unpack")
def lu_unpack(
    lu: Array, pivots: Array, unpack_data: bool = True, unpack_pivots: bool = True
) -> tuple[Array, Array, Array]:
    rows, rank = lu.shape[-2], min(lu.shape[-2:])
    permutation, lower, upper = (np.empty(0, lu.dtype) for _ in range(3))
    if unpack_pivots:
        if ((pivots < 1) | (pivots > rows)).any():
            raise ExecutionError(f"LU pivots must be from 1 to {rows}, as lu_factor gives them")
        permutation = np.tile(np.eye(rows, dtype=lu.dtype), (*pivots.shape[:-1], 1, 1))
        for k in reversed(range(pivots.shape[-1])):
            _swap_rows(permutation, k, np.asarray(pivots[..., k] - 1))
    if unpack_data:
        lower = np.tril(lu[..., :rank], -1) + np.eye(rows, rank, dtype=lu.dtype)
        upper = np.triu(lu[..., :rank, :])
    return permutation, lower, upper


@operator("linalg_lu")
def lu_decompose(a: Array, pivot: bool = True) -> tuple[Array, Array, Array]:
    return lu_unpack(*lu_factor(a)[:2])


@operator("linalg_solve_triangular")
def solve_triangular(
    a: Array, b: Array, upper: bool, left: bool = True, unitriangular: bool = False
) -> Array:
    if not left:
        return solve_triangular(a.mT, b.mT, not upper, True, unitriangular).mT
    size = a.shape[-1]
    x = np.broadcast_to(b, np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) + b.shape[-2:]).copy()
    for k in reversed(range(size)) if upper else range(size):
        row, solved = slice(k, k + 1), slice(k + 1, size) if upper else slice(k)
        x[..., row, :] -= a[..., row, solved] @ x[..., solved, :]
        if not unitriangular:
            x[..., row, :] /= a[..., row, row]
    return x


@operator("triangular_solve")
def triangular_solve(
    b: Array, a: Array, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> tuple[Array, Array]:
    x = solve_triangular(a.mT if transpose else a, b, upper != transpose, True, unitriangular)
    return x, np.broadcast_to(a, x.shape[:-2] + a.shape[-2:]).copy()


@operator("linalg_lu_solve")
def lu_solve(lu: Array, pivots: Array, b: Array, left: bool = True, adjoint: bool = False) -> Array:
    if not left:
        return _adjoint(lu_solve(lu, pivots, _adjoint(b), True, not adjoint))
    permutation, lower, upper = lu_unpack(lu, pivots)
    if adjoint:
        halfway = solve_triangular(_adjoint(upper), b, upper=False)
        return np.asarray(permutation @ solve_triangular(_adjoint(lower), halfway, upper=True))
    halfway = solve_triangular(lower, permutation.mT @ b, upper=False)
    return solve_triangular(upper, halfway, upper=True)


@operator("_linalg_solve_ex")
def solve(
    a: Array, b: Array, left: bool = True, check_errors: bool = False
) -> tuple[Array, Array, Array, Array]:
    lu, pivots, info = lu_factor(a)
    if check_errors:
        check_info(info, "linalg.solve")
    if b.ndim == 1 or b.shape == a.shape[:-1]:
        return lu_solve(lu, pivots, b[..., None], left)[..., 0], lu, pivots, info
    return lu_solve(lu, pivots, b, left), lu, pivots, info


@operator("linalg_inv_ex")
def inverse(a: Array, check_errors: bool = False) -> tuple[Array, Array]:
    lu, pivots, info = lu_factor(a)
    if check_errors:
        check_info(info, "linalg.inv")
    return lu_solve(lu, pivots, _identity_like(a)), info


def _determinant_factors(lu: Array, pivots: Array) -> Array:
    swapped = pivots != np.arange(1, lu.shape[-1] + 1)
    return np.where(swapped, -_diagonal(lu), _diagonal(lu))


@operator("_linalg_det")
def determinant(a: Array) -> tuple[Array, Array, Array]:
    lu, pivots, _ = lu_factor(a)
    return _determinant_factors(lu, pivots).prod(-1), lu, pivots


@operator("_linalg_slogdet")
def signed_log_determinant(a: Array) -> tuple[Array, Array, Array, Array]:
    lu, pivots, _ = lu_factor(a)
    factors = _determinant_factors(lu, pivots)
    return np.sign(factors).prod(-1), np.log(np.abs(factors)).sum(-1), lu, pivots


@operator("linalg_cholesky_ex")
def cholesky_with_info(
    a: Array, upper: bool = False, check_errors: bool = False
) -> tuple[Array, Array]:
    lower = np.tril(_adjoint(a) if upper else a)
    for k in range(a.shape[-1]):
        lower[..., k:, k, None] -= lower[..., k:, :k] @ _adjoint(lower[..., k, None, :k])
        lower[..., k:, k] /= np.sqrt(lower[..., k, k, None].real)
    info = _first_failure(~(_diagonal(lower).real > 0))
    if check_errors:
        check_info(info, "linalg.cholesky")
    return _adjoint(lower) if upper else lower, info


@operator("cholesky")
def cholesky(a: Array, upper: bool = False) -> Array:
    return cholesky_with_info(a, upper, check_errors=True)[0]


@operator("cholesky_solve")
def cholesky_solve(b: Array, factor: Array, upper: bool = False) -> Array:
    lower = _adjoint(factor) if upper else factor
    return solve_triangular(_adjoint(lower), solve_triangular(lower, b, upper=False), upper=True)


@operator("cholesky_inverse")
def cholesky_inverse(factor: Array, upper: bool = False) -> Array:
    return cholesky_solve(_identity_like(factor), factor, upper)


@operator("linalg_qr")
def qr(a: Array, mode: str = "reduced") -> tuple[Array, Array]:
    q, r = np.linalg.qr(a, "complete" if mode == "complete" else "reduced")
    return np.empty(0, a.dtype) if mode == "r" else q, r


def _finite(a: Array, what: str) -> Array:
    if not np.isfinite(a).all():
        raise ExecutionError(f"{what} needs a finite matrix, and this one holds NaN or infinity")
    return a


@operator("_linalg_svd")
def svd(
    a: Array, full_matrices: bool = False, compute_uv: bool = True, driver: str | None = None
) -> tuple[Array, Array, Array]:
    a = _finite(a, "linalg.svd")
    if not compute_uv:
        return np.empty(0, a.dtype), np.linalg.svd(a, compute_uv=False), np.empty(0, a.dtype)
    u, singular, vh = np.linalg.svd(a, full_matrices)
    return u, singular, vh


@operator("_linalg_eigh")
def eigh(a: Array, triangle: str = "L", compute_v: bool = True) -> tuple[Array, Array]:
    lower = np.tril(_adjoint(a) if triangle.upper() == "U" else a)
    values, vectors = np.linalg.eigh(_finite(lower, "linalg.eigh"))
    return values, vectors if compute_v else np.empty(0, a.dtype)


@operator("linalg_pinv.atol_rtol_tensor")
def pseudoinverse(
    a: Array, atol: Array | None = None, rtol: Array | None = None, hermitian: bool = False
) -> Array:
    if hermitian:
        values, u = eigh(a)
        vh = _adjoint(u)
    else:
        u, values, vh = svd(a)
    absolute = np.zeros(()) if atol is None else atol
    if rtol is None:
        rtol = np.where(absolute > 0, 0, np.finfo(a.dtype).eps * max(a.shape[-2:]))
    cutoff = np.maximum(absolute, rtol * np.abs(values).max(-1, initial=0))
    inverted = np.where(np.abs(values) > cutoff[..., None], 1 / values, 0)
    return np.asarray(_adjoint(vh) * inverted[..., None, :] @ _adjoint(u))


@operator("linalg_matrix_exp")
def matrix_exp(a: Array) -> Array:
    """Halves each matrix until a Taylor series is exact, then squares the sum as often."""
    wide = cast(a, np.promote_types(a.dtype, FLOAT64))
    norms = np.abs(wide).sum(-1, keepdims=True).max(-2, keepdims=True, initial=1)
    halvings = np.where(np.isfinite(norms), np.ceil(np.log2(norms)), 0)
    small, result = wide / 2**halvings, _identity_like(wide)
    for k in range(18, 0, -1):
        result = _identity_like(wide) + small @ result / k
    for step in range(math.ceil(halvings.max(initial=0))):
        result = np.where(step < halvings, result @ result, result)
    return cast(result, a.dtype)
