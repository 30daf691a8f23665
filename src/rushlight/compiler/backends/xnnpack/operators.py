"""What each operator is in XNNPACK's terms, or why XNNPACK would not compute what PyTorch does."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from rushlight.compiler.ir.builder import operands
from rushlight.compiler.ir.graph import Constant, Node, Value
from rushlight.compiler.ir.symbolic import Dim
from rushlight.format.dtypes import FLOAT32
from rushlight.format.packing import Grid
from rushlight.format.xnnpack import BINARY, MAX_RANK, Kind, Settings
from rushlight.runtime.backends.xnnpack.validation import MAX_SETTING

_SMALLEST, _LARGEST = float(np.finfo(FLOAT32).tiny), float(np.finfo(FLOAT32).max)
_PLAIN = Settings()
_TAKE_NARROW_WEIGHTS = ("aten::linear", "aten::convolution", "rushlight::quantized_convolution")


class Decline(Exception):
    """The message says why XNNPACK cannot take a node."""


@dataclass(frozen=True, eq=False)
class Step:
    """An XNNPACK node over the IR's values, whose order in memory is not yet chosen."""

    kind: Kind
    operands: list[Value]
    output: Value
    settings: Settings = _PLAIN
    axes: tuple[int, ...] = ()
    """The dimension of a softmax, or those of a RESHAPE that is a permutation."""
    grid: Grid | None = None
    """What its first operand is rounded to."""


def translate(node: Node) -> list[Step]:
    """Most operators are one step. The last one makes the node's output."""
    if node.op not in _RULES:
        raise Decline("it has no such operator")
    for value in (*operands(node), node.outputs[0]):
        _unless(not value.is_scalar, "an argument is known only at run time")
        is_narrow_weight = isinstance(value, Constant) and node.op in _TAKE_NARROW_WEIGHTS
        _unless(
            value.dtype == FLOAT32 or is_narrow_weight, f"it computes in float32, not {value.dtype}"
        )
        _unless(value.rank <= MAX_RANK, f"a tensor has more than {MAX_RANK} dimensions")
        _unless(value.rank or isinstance(value, Constant), "a tensor has no dimensions")
        _unless(0 not in value.shape, "a tensor is empty")
    made = _RULES[node.op](node.outputs[0], *node.args)
    steps = made if isinstance(made, list) else [made]
    for step in steps:
        _check_constants(step)
    return steps


def _check_constants(step: Step) -> None:
    computed = step.operands if step.kind in BINARY else step.operands[:1]
    _unless(not all(isinstance(x, Constant) for x in computed), "its input is a constant")
    for x in step.operands:
        is_finite = not isinstance(x, Constant) or np.isfinite(x.data).all()
        _unless(is_finite, "a constant is NaN or infinite, which its clamps would lose")


def _unless(holds: object, reason: str) -> None:
    if not holds:
        raise Decline(reason)


def _number(argument: Any) -> float:
    _unless(isinstance(argument, int | float), "an argument is known only at run time")
    is_normal = argument == 0 or _SMALLEST <= abs(argument) <= _LARGEST
    _unless(is_normal, f"{argument} is NaN, infinite or subnormal in float32")
    return float(np.float32(argument))


def _ints(numbers: Sequence[Dim]) -> tuple[int, ...]:
    fixed = tuple(number for number in numbers if isinstance(number, int))
    _unless(len(fixed) == len(numbers), "an argument is known only at run time")
    _unless(min(fixed, default=0) >= 0, "its padding is negative")
    _unless(max(fixed, default=0) < MAX_SETTING, "an argument is too large")
    return fixed


def _pair(numbers: Sequence[Dim], rank: int = 2, height: int = 1) -> tuple[int, ...]:
    """One dimension is the width of an image that has a single row."""
    fixed = _ints(numbers) * (rank if len(numbers) == 1 else 1)
    return fixed if rank == 2 else (height, *fixed)


def _layer_operands(x: Value, weight: Value, bias: Value | None, outputs: Dim) -> list[Value]:
    parameters = [weight] if bias is None else [weight, bias]
    _unless(all(isinstance(p, Constant) for p in parameters), "its weights are not constants")
    _unless(bias is None or bias.shape == (outputs,), "its bias is not one value for each output")
    return [x, *parameters]


def _linear(out: Value, x: Value, weight: Value, bias: Value | None) -> Step:
    _unless(weight.rank == 2, "its weight is not a matrix")
    return Step(Kind.FULLY_CONNECTED, _layer_operands(x, weight, bias, weight.shape[0]), out)


def _convolution(out: Value, x: Value, weight: Value, bias: Value | None, *options: Any) -> Step:
    stride, padding, dilation, transposed, extra, groups = options
    rank = weight.rank - 2
    _unless(rank in (1, 2) and x.rank == weight.rank, "it convolves in one or two dimensions")
    settings = Settings(
        stride=_pair(stride, rank),
        dilation=_pair(dilation, rank),
        before=_pair(padding, rank, 0),
        after=_pair(padding, rank, 0),
        output_padding=_pair(extra, rank, 0) if transposed else (0, 0),
        groups=_ints([groups])[0],
    )
    is_within = all(map(int.__lt__, settings.output_padding, settings.stride))
    _unless(is_within, "its output_padding is not less than its stride")
    kind = Kind.TRANSPOSED_CONVOLUTION if transposed else Kind.CONVOLUTION
    return Step(kind, _layer_operands(x, weight, bias, out.shape[1]), out, settings)


def _quantized_convolution(out: Value, x: Value, scale: float, zero_point: int, *rest: Any) -> Step:
    words, scales, bias, stride, padding, dilation, groups = rest
    _unless(isinstance(scales, Constant) and bias, "its weights are not constants")
    step = _convolution(out, x, words, bias, stride, padding, dilation, False, [0], groups)
    return replace(step, operands=[x, words, scales, bias], grid=Grid(scale, zero_point))


def _round_to_bytes(out: Value, x: Value, scale: float, zero_point: int) -> Step:
    return Step(Kind.CONVERT, [x], out, grid=Grid(scale, zero_point))


def _pool(kind: Kind, out: Value, x: Value, *options: Any) -> Step:
    kernel, stride, padding, dilation, ceil_mode = options
    kernel, padding, dilation = _pair(kernel), _pair(padding), _pair(dilation)
    stride = _pair(stride) if stride else kernel
    _unless(kernel != (1, 1), "its window is a single pixel")
    _unless(all(map(int.__le__, stride, kernel)), "its stride is larger than its window")

    def after(axis: int) -> int:
        """The partial window that ceil_mode adds is more padding."""
        span = (kernel[axis] - 1) * dilation[axis] + 1
        room = x.shape[axis] + 2 * padding[axis] - span
        if not ceil_mode or out.shape[axis] == room // stride[axis] + 1:
            return padding[axis]
        overhang = (out.shape[axis] - 1) * stride[axis] - room
        _unless(isinstance(overhang, int), "the padding that ceil_mode adds depends on a size")
        return padding[axis] + _ints([overhang])[0]

    settings = Settings(kernel, stride, dilation, padding, (after(-2), after(-1)))
    _unless(dilation == (1, 1) or not any(settings.after), "it is both dilated and padded")
    return Step(kind, [x], out, settings)


def _average_pool(out: Value, x: Value, *options: Any) -> list[Step]:
    kernel, stride, padding, ceil_mode, count_include_pad, divisor = options
    _unless(divisor is None, "it has no divisor_override")
    steps, (rows, columns) = [], _pair(padding)
    if count_include_pad and (rows or columns):
        # XNNPACK does not count its own padding.
        _unless(x.rank == 4, "it counts padding only in a batch of images")
        padded = Value(FLOAT32, (*x.shape[:2], x.shape[2] + 2 * rows, x.shape[3] + 2 * columns))
        steps.append(_pad(padded, x, [columns, columns, rows, rows], 0))
        x, padding = padded, [0]
    return [*steps, _pool(Kind.AVERAGE_POOL, out, x, kernel, stride, padding, [1], ceil_mode)]


def _mean(out: Value, x: Value, dims: list[int] | None, *_: Any) -> Step:
    is_spatial = x.rank in (3, 4) and sorted(d % x.rank for d in dims or ()) == [2, 3][: x.rank - 2]
    _unless(is_spatial, "it averages only over all of an image's pixels")
    return Step(Kind.GLOBAL_AVERAGE_POOL, [x], out)


def _adaptive_pool(out: Value, x: Value, size: list[Dim]) -> Step:
    _unless(x.rank == 4, "its input is not a batch of images")
    if size == [1, 1]:
        return Step(Kind.GLOBAL_AVERAGE_POOL, [x], out)
    windows = list(map(divmod, _ints(x.shape[2:]), _ints(size)))
    _unless(not any(rest for _, rest in windows), "its windows differ in size")
    return _pool(Kind.AVERAGE_POOL, out, x, [size for size, _ in windows], [], [0], [1], False)


def _resize(out: Value, x: Value, _: Any, align_corners: bool, *scales: float | None) -> Step:
    for before, after, scale in zip(x.shape[2:], out.shape[2:], scales, strict=True):
        if scale is not None and not align_corners:
            numerator, denominator = _number(scale).as_integer_ratio()
            is_exact = before * numerator == after * denominator
            _unless(is_exact, "its scale is not the ratio of its sizes")
    return Step(Kind.RESIZE, [x], out, Settings(align_corners=bool(align_corners)))


def _pad(out: Value, x: Value, widths: list[Dim], fill: Any) -> Step:
    # The widths come in pairs, from the last dimension backwards.
    backwards = (*_ints(widths), *[0] * (2 * x.rank - len(widths)))
    if not any(backwards):
        return Step(Kind.RESHAPE, [x], out, axes=tuple(range(x.rank)))
    settings = Settings(before=backwards[-2::-2], after=backwards[::-2], scalar=_number(fill))
    return Step(Kind.PAD, [x], out, settings)


def _binary(kind: Kind, out: Value, left: Any, right: Any) -> Step:
    pair = [
        x if isinstance(x, Value) else Constant(np.array(_number(x), FLOAT32))
        for x in (left, right)
    ]
    if kind is Kind.DIVIDE and isinstance(pair[1], Constant):
        _unless((np.abs(pair[1].data) >= _SMALLEST).all(), "it divides by zero")
    return Step(kind, pair, out)


def _sum(kind: Kind, out: Value, left: Any, right: Any, alpha: Any = 1) -> list[Step]:
    if (alpha := _number(alpha)) == 1:
        return [_binary(kind, out, left, right)]
    if isinstance(right, Constant):
        with np.errstate(over="ignore"):
            return [_binary(kind, out, left, Constant(np.asarray(right.data * alpha)))]
    if not isinstance(right, Value):
        return [_binary(kind, out, left, _number(right) * alpha)]
    scaled = Value(FLOAT32, right.shape)
    return [_binary(Kind.MULTIPLY, scaled, right, alpha), _binary(kind, out, left, scaled)]


def _divide(out: Value, left: Any, right: Any, rounding_mode: str | None = None) -> Step:
    _unless(rounding_mode is None, "it has no rounding_mode")
    return _binary(Kind.DIVIDE, out, left, right)


def _clamp(out: Value, x: Value, low: Any = 0, high: Any = None) -> Step:
    low = -math.inf if low in (None, -math.inf) else _number(low)
    high = math.inf if high in (None, math.inf) else _number(high)
    _unless(low < high, "its bounds leave no range")
    return Step(Kind.CLAMP, [x], out, Settings(low=low, high=high))


def _unary(kind: Kind, out: Value, x: Value, scalar: Any = 0) -> Step:
    return Step(kind, [x], out, Settings(scalar=_number(scalar)))


def _elu(out: Value, x: Value, alpha: Any, scale: Any, input_scale: Any) -> Step:
    _unless(_number(alpha) > 0, "its alpha is not positive")
    _unless(scale == input_scale == 1, "it has no scale or input_scale")
    return _unary(Kind.ELU, out, x, alpha)


def _power(out: Value, x: Value, exponent: Any) -> Step:
    _unless(exponent == 2, "its only power is the square")
    return Step(Kind.SQUARE, [x], out)


def _gelu(out: Value, x: Value, approximate: str) -> Step:
    _unless(approximate == "none", "it has no named function for this approximation")
    return Step(Kind.GELU, [x], out)


def _matmul(out: Value, left: Value, right: Value) -> Step:
    are_stacks = left.rank == right.rank >= 2 and left.shape[:-2] == right.shape[:-2]
    _unless(are_stacks, "its operands are not equal stacks of matrices")
    _unless(not isinstance(right, Constant), "its input is a constant")
    return Step(Kind.BATCH_MATMUL, [left, right], out)


def _softmax(out: Value, x: Value, dim: int, _: bool) -> Step:
    return Step(Kind.SOFTMAX, [x], out, axes=(dim % x.rank,))


def _permute(out: Value, x: Value, dims: list[int]) -> Step:
    return Step(Kind.RESHAPE, [x], out, axes=tuple(dim % x.rank for dim in dims))


_FAMILIES: dict[str, Callable[..., Step | list[Step]]] = {
    "linear": _linear,
    "convolution": _convolution,
    "max_pool2d_with_indices": partial(_pool, Kind.MAX_POOL),
    "avg_pool2d": _average_pool,
    "_adaptive_avg_pool2d": _adaptive_pool,
    "mean.dim": _mean,
    "upsample_bilinear2d": _resize,
    "constant_pad_nd": _pad,
    "view": lambda out, x, _: Step(Kind.RESHAPE, [x], out),
    "permute": _permute,
    "_softmax": _softmax,
    "add.Tensor add.Scalar": partial(_sum, Kind.ADD),
    "sub.Tensor sub.Scalar": partial(_sum, Kind.SUBTRACT),
    "mul.Tensor mul.Scalar": partial(_binary, Kind.MULTIPLY),
    "div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode": _divide,
    "reciprocal": lambda out, x: _divide(out, 1, x),
    "maximum": partial(_binary, Kind.MAXIMUM),
    "minimum": partial(_binary, Kind.MINIMUM),
    "relu hardtanh clamp": _clamp,
    "abs": partial(_unary, Kind.ABS),
    "ceil": partial(_unary, Kind.CEILING),
    "floor": partial(_unary, Kind.FLOOR),
    "leaky_relu": partial(_unary, Kind.LEAKY_RELU),
    "neg": partial(_unary, Kind.NEGATE),
    "round": partial(_unary, Kind.ROUND),
    "sigmoid": partial(_unary, Kind.SIGMOID),
    "sqrt": partial(_unary, Kind.SQUARE_ROOT),
    "tanh": partial(_unary, Kind.TANH),
    "elu": _elu,
    "pow.Tensor_Scalar": _power,
    "gelu": _gelu,
    "matmul mm bmm": _matmul,
}
_RULES = {f"aten::{name}": rule for names, rule in _FAMILIES.items() for name in names.split()}
_RULES["rushlight::quantized_convolution"] = _quantized_convolution
_RULES["rushlight::round_to_bytes"] = _round_to_bytes
