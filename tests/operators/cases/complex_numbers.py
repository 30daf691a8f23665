import math

import torch
from torch import fft, linalg
from torch.nn import functional as F

from tests.operators.table import case, for_dtypes, indices, values

COMPLEX = (torch.complex64, torch.complex128)


def numbers(*shape, dtype=torch.complex64):
    return torch.view_as_complex(values(*shape, 2, dtype=dtype.to_real())).clone()


def on_the_axes(dtype):
    """Both sides of every branch cut, and then ordinary numbers."""
    reals, zeros = torch.tensor([-3, -0.5, 0.25, 2] * 2), torch.tensor([0.0] * 4 + [-0.0] * 4)
    edges = torch.complex(reals, zeros), torch.complex(zeros, reals)
    return torch.cat([*edges, numbers(21)]).to(dtype)


@for_dtypes(COMPLEX, lambda dtype: [on_the_axes(dtype), numbers(37, dtype=dtype)])
def complex_functions(z, w):
    names = """abs acos acosh angle asin asinh atan atanh cos cosh exp exp2 expm1 log log10 log1p
        log2 reciprocal rsqrt sgn sigmoid sin sinh sqrt tan tanh""".split()
    return [
        *(getattr(torch, name)(z) for name in names),
        *(z**w, z**2, z**-2, z**0.5, z**0, z**1.5, z**1j, 2**w),
        *((w * 1e-9).log1p() * 1e9, (w * 1e-9).expm1() * 1e9, (w + 200).tanh()),
    ]


@case(numbers(3, 19), numbers(19), values(3, 1), resized=(numbers(2, 5), numbers(5), values(2, 1)))
def complex_arithmetic(z, w, x):
    return [
        *(z + w, z - x, z * w, z * x, z / w, x / z, z / 3, -z, z.conj() * w, z.conj_physical()),
        *(z.add(w, alpha=2 - 1j), x * 2j + 1, z.real - z.imag, torch.polar(x.abs(), z.real)),
        *(z == w, z != z[0], x == 1j, z.logical_and(x), torch.where(x > 0, z, 1 - 1j)),
        *(z.cdouble() * x, x.cfloat(), (x > 0).cdouble(), z.bool()),
        *(torch.full_like(z, 2 + 3j), z * torch.tensor(1j), z[:, :2] * torch.tensor([1j, 2 - 1j])),
    ]


@for_dtypes(COMPLEX, lambda dtype: [numbers(9, dtype=dtype), numbers(9, dtype=dtype)])
def complex_extremes(z, w):
    huge = math.sqrt(torch.finfo(z.dtype).max) * 1e3
    odd = torch.complex(z.real * math.inf, w.real * math.nan)
    return [
        *((z * huge).abs() / huge, (z / huge / 1e9).abs() * huge * 1e9, (z * huge).sqrt() / huge),
        *((z * huge) / (w * huge), (z / huge / 1e9) / (w / huge / 1e9)),
        *(torch.view_as_real(z / (w * 0)), (z * 0).sqrt(), (z * 0).sgn(), (z * 0) ** 1.5),
        *(odd.abs(), odd.isnan(), odd.isinf(), z.isfinite()),
    ]


@case(numbers(3, 4, 6), indices(3, 5), resized=(numbers(5, 4, 6), indices(3, 2)))
def complex_rearrangements(z, i):
    written = z.clone()
    written[:, 1:3, ::2] *= z[:, :1, :3]
    spread = i[:, None, None].expand(-1, 4, 6)
    return [
        *(z.permute(2, 0, 1), z.mH.reshape(-1, 8), z[1:, -1, ::2], z.flip(0), z.repeat(1, 2, 1)),
        *(torch.cat([z, z.real], 1), F.pad(z, (1, -2, 2, 0), value=2), z.diagonal(1, 1, 2)),
        *(z[i], z.gather(0, spread), z.index_select(1, i), z.unfold(2, 3, 2), z.tril(), written),
        *(z.index_put((i,), z[0] * 1j, accumulate=True), z.scatter_add(0, spread, z[i].conj())),
        z.scatter_reduce(0, spread, z[i] * 1j, "mean", include_self=False),
        *(z[z.real > 0], (z * (z.imag > 0)).nonzero(), torch.view_as_real(z * z).flatten(-2)),
        torch.view_as_complex(torch.view_as_real(z).flip(-1)),
    ]


@case(numbers(3, 4, 19))
def complex_reductions(z):
    return [
        *(
            z.sum().real,
            z.sum(0),
            (z * z.conj()).sum(-1),
            z.mean((0, 2)),
            z.var(1),
            z.std(),
            z.any(1),
        ),
        *(z.prod(1), z[0].prod(), z[:, :0].prod(1), z.cumsum(2), z.cumprod(0), linalg.norm(z)),
        F.rms_norm(z, [19], z[0, 0]),
    ]


@case(numbers(2, 5, 19), numbers(19, 9), resized=(numbers(3, 2, 7), numbers(7, 4)))
@case(*(numbers(*shape, dtype=torch.complex128) for shape in [(2, 5, 7), (7, 3)]), variant="wide")
def complex_products(a, b):
    return [
        *(a @ b, a @ a.mH, a @ b[:, 0], (a[0, 0] @ b).abs(), F.linear(a, b.T, b[0])),
        *(torch.addmm(b[0], a[0], b, beta=1j, alpha=2), torch.einsum("bik,kj->bjk", a, b)),
        F.conv1d(a, a[:, :, :2]),
    ]


@case(numbers(2, 4, 4) + 3 * torch.eye(4), numbers(2, 4, 3))
def complex_factorisations(a, b):
    gram = a @ a.mH + torch.eye(4)
    lower, (lu, pivots) = linalg.cholesky(gram), linalg.lu_factor(a)
    return [
        *(a.det(), a.slogdet(), a.inverse(), linalg.solve(a, b), linalg.solve(a, b.mT, left=False)),
        *(
            linalg.lu(b),
            linalg.lu_solve(lu, pivots, b, adjoint=True),
            b.triangular_solve(a, transpose=True),
        ),
        *(lower, gram.cholesky(True), b.cholesky_solve(lower), lower.mH.cholesky_inverse(True)),
        (a * 1j).matrix_exp(),
    ]


@case(values(3, 20), resized=(values(2, 37),))
@case(values(3, 20).double(), resized=(values(19, 74).double(),), variant="float64")
def fourier_transforms(x):
    spectrum = fft.rfft(x)
    frames = torch.stft(x, 8, 3, window=torch.hann_window(8, dtype=x.dtype), return_complex=True)
    return [
        *(spectrum, spectrum.angle(), fft.irfft(spectrum, norm="ortho"), fft.ifft(spectrum)),
        *(fft.fft2(x), fft.rfft2(x, norm="forward"), fft.irfft2(spectrum), fft.fft(x, dim=0)),
        *(fft.irfft(spectrum, 9), fft.irfft(spectrum, 100), fft.hfft(spectrum), fft.ihfft(x)),
        *(fft.fft(x[:, :1]), fft.irfft(spectrum, 1), fft.fftn(frames), frames.abs() ** 2),
    ]


@case(values(3, 8), indices(256, 3, 8).byte(), resized=(values(2, 8), indices(256, 2, 8).byte()))
def regrouped_bytes(x, raw):
    z = x.view(torch.complex64)
    return [
        *(
            x.view(torch.uint8),
            x.view(torch.int16),
            x.view(torch.int64),
            x.half().view(torch.int32),
        ),
        *(raw.view(torch.int16), raw.view(torch.int64), (raw & 1).view(torch.bool), z),
        *((x > 0).view(torch.int32), (z * 2).view(torch.int8), z.view(torch.int64).view(z.dtype)),
        *(z.view(torch.float32), z.cdouble().view(torch.int32), z[0, 0].view(torch.int64)),
    ]
