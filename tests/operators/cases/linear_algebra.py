import torch
from torch import linalg

from tests.operators.table import case, values


@case(values(2, 4, 4) + 3 * torch.eye(4), values(2, 4, 3))
@case(values(2, 4, 4).double(), values(2, 4, 3).double(), variant="float64")
def factorisations(a, b):
    gram = a @ a.mT + torch.eye(4)
    lower, (lu, pivots) = linalg.cholesky(gram), linalg.lu_factor(a)
    return [
        *(a.det(), a.slogdet(), a.inverse(), linalg.solve(a, b), linalg.solve(a, b[..., 0])),
        *(linalg.lu(b), torch.lu_unpack(lu, pivots), linalg.lu_solve(lu, pivots, b, adjoint=True)),
        *(lower, gram.cholesky(True), b.cholesky_solve(lower), lower.cholesky_inverse()),
        *(linalg.solve_triangular(lower, b.mT, upper=False, left=False), b.triangular_solve(gram)),
        *(a.matrix_exp(), (a / 64).matrix_exp()),
    ]


@case(values(2, 4, 4), values(2, 4, 3), reference_only=True)
def spectra(a, b):
    u, singular, vh = linalg.svd(b, full_matrices=False)
    spectrum, vectors = linalg.eigh(a @ a.mT + torch.eye(4))
    return [
        *(linalg.qr(b), linalg.pinv(b), singular, spectrum),
        # Each vector's sign is free.
        *(u.abs(), vh.abs(), vectors.abs()),
    ]


@case(torch.eye(3), refused=[((torch.ones(3, 3),), "singular")])
def singular_inverse(a):
    return linalg.inv(a)


@case(torch.eye(3), refused=[((-torch.eye(3),), "positive-definite")])
def indefinite_cholesky(a):
    return linalg.cholesky(a)
