import torch
from torch import special
from torch.nn import functional as F

from tests.operators.table import FLOATS, INTEGERS, awkward, case, for_dtypes, nonzero, values

aten = torch.ops.aten


def each(names, *operands):
    return [getattr(torch, name)(*operands) for name in names.split()]


@for_dtypes(FLOATS, lambda dtype: [awkward(dtype)])
@case(values(3, 5, dtype=torch.int32), variant="int32")
def real_functions(x):
    return each(
        "acos acosh asin asinh atan atanh cos cosh erf erfc exp exp2 expm1 lgamma log log10 log1p "
        "log2 reciprocal rsqrt sigmoid sin sinh sqrt tan tanh "
        "abs neg sign signbit ceil floor round trunc isnan isinf logical_not relu",
        x,
    )


@for_dtypes(FLOATS, lambda dtype: [torch.cat([awkward(dtype)[:1], awkward(dtype)[3:]])])
def activations(x):
    return [
        *(F.gelu(x), F.gelu(x, approximate="tanh"), F.silu(x), F.mish(x), F.softplus(x, 2, 5)),
        *(F.elu(x, 0.7), F.selu(x), F.celu(x, 2), F.leaky_relu(x, 0.2), F.rrelu(x)),
        *(F.hardtanh(x, -0.3, 2), F.relu6(x), F.hardswish(x), F.hardsigmoid(x), F.logsigmoid(x)),
    ]


@for_dtypes(FLOATS, lambda dtype: [awkward(dtype)[:, None], awkward(dtype)[:17]])
def float_pairs(a, b):
    return [
        *each("add sub mul div atan2 hypot copysign maximum minimum fmax fmin pow", a, b),
        *each("fmod remainder floor_divide eq ne lt le gt ge logical_and logical_or", a, b),
        *(a.logical_xor(b), a.nextafter(b) > a, a.clamp(b), a.clamp(max=b), a.where(b > 0, b)),
    ]


@case(torch.tensor([torch.nan, torch.inf, 0, -2]), values(4))
def constant_zeros_keep_nan(a, b):
    return a * 0.0, 0.0 / a, b.add(a, alpha=0), a * F.pad(b[:2], (2, 0))


@case(values(5, 9), values(9))
def arguments_and_scalars(a, b):
    return [
        *(torch.add(a, b, alpha=2.5), torch.sub(a, b, alpha=-3), torch.rsub(a, 2, alpha=3)),
        *(aten.add.Scalar(a, 2, 3), aten.sub.Scalar(a, 2, 3), aten.mul.Scalar(a, 2)),
        *(aten.div.Scalar(a, 3), aten.div.Scalar_mode(a, 0.3, rounding_mode="trunc")),
        *(a**2, a**-2, a**0.5, a**-0.5, a**0, a**1.7, 2**a, a % -0.7, torch.remainder(2, a)),
        *(a.fmod(0.7), a.copysign(-1), a.clamp(-0.5, 0.2), a.clamp(1, -1), a.round(decimals=1)),
        *(a == 1, a != 1, a < 0, a <= 0, a > 0, a >= 0, a.lerp(b, 0.3), a.addcmul(a, b, value=2)),
        *(a.frexp(), a.ldexp((b * 3).int()), a.angle(), a.nan_to_num(), a.logaddexp(b)),
    ]


@for_dtypes(INTEGERS, lambda dtype: [values(4, 33, dtype=dtype) * 13, nonzero(33, dtype=dtype)])
def integer_pairs(a, b):
    shift = b.abs() % 7
    return [
        *each("add sub mul div maximum minimum fmod remainder floor_divide eq lt ge", a, b),
        *(a.div(b, rounding_mode="trunc"), a.add(b, alpha=3), a**2, b**shift, -a, a.abs()),
        *(a & b, a | b, a ^ b, ~a, a << shift, a >> shift, a.sign(), a.clamp(2, 50), a.relu()),
    ]


@case(values(9, dtype=torch.int64))
def integer_scalars(a):
    return [
        *(a & 3, a | 3, a ^ 3, a << 2, a >> 1, a // -2, a % -4, a.pow(a), a + 2**60, a.round()),
        *each("bitwise_and bitwise_or bitwise_xor bitwise_left_shift", 5, a.abs()),
        torch.bitwise_right_shift(-500, a.abs()),
    ]


@case(values(3, 7, dtype=torch.bool), values(7, dtype=torch.bool))
def booleans(a, b):
    return [*each("add mul div maximum minimum eq lt logical_xor", a, b), a & b, ~a, a.sign()]


@case(*(nonzero(7, dtype=dtype) for dtype in (*FLOATS, torch.int64, torch.int8, torch.uint8)))
def promotion(single, double, half, long, char, byte):
    mask = long > 0
    return [
        *(single + double, half * single, half + long, char + byte, byte - long, mask + char),
        *(single * double[0], half * single[0], byte + long[0], char * double[0], mask * long[0]),
        *(long * 0.5, mask + 1, mask * 1.5, byte + 250, half * 1e-3, half / 1e5, long / char),
        *(single // long, long // single, long % single, long > 0.5, byte < char, long**0.5),
        *(torch.where(mask, long, 0.5), torch.where(mask, half, double), long.clamp(max=2.5)),
    ]


@case(values(19) * 40, values(19, dtype=torch.int64) * 99, awkward())
def casts(x, whole, edges):
    return [
        *(x.to(dtype) for dtype in (torch.float64, torch.float16, torch.int64, torch.int16)),
        *(whole.to(dtype) for dtype in (*FLOATS, *INTEGERS[1:], torch.bool)),
        *(edges.bool(), edges.bfloat16().float(), (x * 1e4).half(), x.view(torch.int32)),
    ]


@case(values(), values(0, 3), values(1, 1))
def scalars_and_empties(scalar, empty, one):
    return [scalar.erf(), F.gelu(scalar), scalar + one, scalar > 0, empty.exp(), empty * scalar]


@case(
    torch.tensor([7, -7]),
    torch.tensor([2, -1]),
    refused=[((torch.tensor([7, -7]), torch.tensor([2, 0])), "division by zero")],
)
def integer_division(a, b):
    return [a // b, a % b]


@case(torch.linspace(-40.3, 40.1, 67).double(), torch.linspace(0, 1, 33).double() ** 9)
@case(torch.linspace(-8.3, 8.1, 23), torch.linspace(0, 1, 9), variant="float32")
def special_functions(x, p):
    return [
        *(p.erfinv(), (-p).erfinv(), special.ndtri(p), special.erfcx(x.abs()), special.log_ndtr(x)),
        *(x.digamma(), x.abs().polygamma(2), special.zeta(3.0, x), special.zeta(x, 1.5)),
        *(x.i0(), special.i0e(x), special.i1(x), special.i1e(x), special.spherical_bessel_j0(x)),
        # Eager's are accurate only to single precision.
        *(special.bessel_j0(x).float(), special.bessel_j1(x).float()),
    ]
