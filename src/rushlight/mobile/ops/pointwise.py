"""Elementwise operators that compiled graphs hold only in decomposed form."""

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import Array
from rushlight.mobile.ops.forms import in_place, in_place_forms, out_forms, synonyms
from rushlight.mobile.ops.table import aten, operator
from rushlight.reference.ops import activations, arithmetic
from rushlight.reference.ops.arithmetic import add, clamp, multiply, true_divide, where
from rushlight.reference.ops.operands import Number, Operand, cast, floating, widen
from rushlight.reference.ops.unary import Function, on_reals, sigmoid

IN_TRAINING = "the model was saved in training mode. Call eval() and export it again"
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805

_REAL_FUNCTIONS: dict[str, Function] = {
    "deg2rad": np.radians,
    "frac": lambda x: x - np.trunc(x),
    "hardsigmoid": lambda x: (x + 3).clip(0, 6) / 6,
    "hardswish": lambda x: x * (x + 3).clip(0, 6) / 6,
    "log_sigmoid": lambda x: -np.logaddexp(0, -x),
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "rad2deg": np.degrees,
    "selu": lambda x: activations.elu(x, _SELU_ALPHA, _SELU_SCALE),
    "silu": lambda x: x * sigmoid(x),
    "sinc": np.sinc,
}
for _name, _function in _REAL_FUNCTIONS.items():
    operator(_name)(on_reals(_function))

operator("square")(lambda x: arithmetic.power(x, 2))
operator("relu6")(lambda x: activations.hardtanh(x, 0, 6))
operator("isfinite")(lambda x: np.isfinite(x))
operator("celu")(lambda x, alpha=1.0: activations.elu(x, alpha, 1, 1 / alpha))
operator("threshold")(lambda x, limit, value: np.where(x <= limit, cast(value, x.dtype), x))
operator("hardshrink")(lambda x, limit=0.5: cast(np.where(abs(x) <= limit, 0, x), x.dtype))
operator("softshrink")(lambda x, limit=0.5: x - x.clip(-limit, limit))
operator("clamp_min", "clamp_min.Tensor")(lambda x, low: clamp(x, low))
operator("clamp_max", "clamp_max.Tensor")(lambda x, high: clamp(x, None, high))
operator("rsub.Tensor", "rsub.Scalar")(lambda a, b, alpha=1: arithmetic.subtract(b, a, alpha))
operator("addcmul")(lambda x, a, b, value=1: add(x, multiply(multiply(a, value), b)))
operator("addcdiv")(lambda x, a, b, value=1: add(x, true_divide(multiply(a, value), b)))
operator("lerp.Scalar", "lerp.Tensor")(lambda a, b, weight: a + weight * (b - a))
operator("logaddexp")(lambda a, b: np.logaddexp(a, b))
operator("_add_relu.Tensor", "_add_relu.Scalar")(
    lambda a, b, alpha=1: activations.relu(add(a, b, alpha))
)
operator("where.Scalar", "where.ScalarSelf", "where.ScalarOther")(where)


@operator("softplus")
def softplus(x: Array, beta: Number = 1, threshold: Number = 20) -> Array:
    scaled = widen(x) * beta
    return cast(np.where(scaled > threshold, x, np.logaddexp(0, scaled) / beta), x.dtype)


@operator("prelu")
def prelu(x: Array, slopes: Array) -> Array:
    shape = (-1, *[1] * (x.ndim - 2)) if slopes.size > 1 else ()
    return np.where(x > 0, x, x * slopes.reshape(shape))


@operator("glu")
def gated(x: Array, dim: int = -1) -> Array:
    value, gate = np.split(widen(x), 2, dim)
    return cast(value * sigmoid(gate), x.dtype)


@operator("rrelu")
def random_slope_relu(
    x: Array, low: Number = 1 / 8, high: Number = 1 / 3, training: bool = False, _: object = None
) -> Array:
    slope = np.random.default_rng().uniform(low, high, x.shape) if training else (low + high) / 2
    return cast(np.where(x > 0, x, x * slope), x.dtype)


@operator("logit")
def logit(x: Array, eps: float | None = None) -> Array:
    x = cast(x, floating(x.dtype))
    x = x if eps is None else x.clip(eps, 1 - eps)
    return np.asarray(np.log(x / (1 - x)))


@operator("nan_to_num")
def replace_non_finite(
    x: Array, nan: float | None = None, high: float | None = None, low: float | None = None
) -> Array:
    return np.nan_to_num(x, nan=nan or 0.0, posinf=high, neginf=low)


@operator("isclose")
def is_close(
    a: Array, b: Array, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Array:
    return np.asarray(np.isclose(a, b, rtol, atol, equal_nan))


@operator("round.decimals")
def round_to(x: Array, decimals: int) -> Array:
    return np.round(x, decimals)


@operator("masked_fill.Scalar", "masked_fill.Tensor")
def masked_fill(x: Array, mask: Array, value: Operand) -> Array:
    return np.where(mask, cast(value, x.dtype), x)


@operator("fill.Scalar", "fill.Tensor")
def fill(x: Array, value: Operand) -> Array:
    return np.full(x.shape, cast(value, x.dtype))


operator("zero")(lambda x: fill(x, 0))
operator("floor_divide", "floor_divide.Scalar")(lambda a, b: arithmetic.divide(a, b, "floor"))


@operator("dropout", "dropout_", "feature_dropout", "feature_dropout_")
@operator("alpha_dropout", "alpha_dropout_", "feature_alpha_dropout", "feature_alpha_dropout_")
def dropout(x: Array, p: float, train: bool) -> Array:
    if train and p:
        raise ExecutionError(IN_TRAINING)
    return x


_BOTH = (".Tensor", ".Scalar")
for _overload in _BOTH:
    for _name in ("and", "or", "xor"):
        synonyms({f"__{_name}__{_overload}": f"bitwise_{_name}{_overload}"})
    for _name, _original in {
        "greater": "gt",
        "greater_equal": "ge",
        "less": "lt",
        "less_equal": "le",
        "multiply": "mul",
        "not_equal": "ne",
        "subtract": "sub",
    }.items():
        synonyms({_name + _overload: _original + _overload})
    operator(f"true_divide{_overload}", f"divide{_overload}")(true_divide)
    operator(f"__lshift__{_overload}")(aten("bitwise_left_shift.Tensor"))
    operator(f"__rshift__{_overload}")(aten("bitwise_right_shift.Tensor"))
    _WRITTEN = "add sub mul div fmod remainder eq ne lt le gt ge masked_fill fill lerp _add_relu"
    in_place_forms(*(name + _overload for name in _WRITTEN.split()))
    for _name in ("and", "or", "xor"):
        in_place_forms(f"__{_name}__{_overload}", f"bitwise_{_name}{_overload}")

synonyms({"absolute": "abs", "clip": "clamp", "negative": "neg", "fix": "trunc", "sgn": "sign"})
synonyms({"max.other": "maximum", "min.other": "minimum", "special_expit": "sigmoid"})
synonyms({"arctan2": "atan2", "special_erf": "erf", "special_erfc": "erfc"})

_IN_PLACE = """
    abs acos addcdiv addcmul asin atan bitwise_not ceil celu clamp clamp.Tensor clamp_max clamp_min
    clip cos cosh div.Scalar_mode div.Tensor_mode elu erf exp exp2 expm1 floor frac gelu
    hardsigmoid hardswish hardtanh leaky_relu log log10 log1p log2 logical_and logical_not
    logical_or logical_xor mish nan_to_num neg reciprocal relu relu6 round rrelu rsqrt selu sigmoid
    sign silu sin sinh sqrt square tan tanh threshold trunc zero
"""
in_place_forms(*_IN_PLACE.split())
operator("pow_.Scalar", "pow_.Tensor")(in_place(arithmetic.power))
operator("floor_divide_.Scalar", "floor_divide_.Tensor")(in_place(aten("floor_divide")))
out_forms({f"{name}.out": f"{name}.Tensor" for name in ("add", "sub", "mul", "div")})
out_forms({"div.out_mode": "div.Tensor_mode", "gelu.out": "gelu"})
