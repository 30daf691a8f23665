"""What each operator is in XNNPACK's terms, or why XNNPACK would not compute what PyTorch does."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias, TypeVar

import numpy as np

from rushlight.compiler.ir.builder import operands
from rushlight.compiler.ir.graph import Constant, Node, Value, values_in
from rushlight.compiler.ir.operators import (
    AveragePool,
    Convolution,
    Layer,
    Linear,
    Matmul,
    MaxPool,
    Operand,
    Operator,
    Pad,
    Permute,
    QuantizedConvolution,
    RoundToBytes,
    Softmax,
    View,
)
from rushlight.compiler.ir.symbolic import Dim, hint
from rushlight.format.dtypes import FLOAT32
from rushlight.format.packing import Grid
from rushlight.format.windows import Axis
from rushlight.format.xnnpack import BINARY, MAX_RANK, MAX_SETTING, Kind, Settings
from rushlight.reference.ops.operands import per_dimension
from rushlight.reference.ops.registry import qualified

_SMALLEST, _LARGEST = float(np.finfo(FLOAT32).tiny), float(np.finfo(FLOAT32).max)
PLAIN = Settings()
_TAKE_NARROW_WEIGHTS = (Linear.op, Convolution.op, QuantizedConvolution.op)


class Decline(Exception):
    """The message says why XNNPACK cannot take a node."""


@dataclass(frozen=True, eq=False)
class Step:
    """An XNNPACK node over the IR's values, whose order in memory is not yet chosen."""

    kind: Kind
    operands: list[Value]
    output: Value
    settings: Settings = PLAIN
    axes: tuple[int, ...] = ()
    """The dimension of a softmax, or those of a RESHAPE that is a permutation."""
    grid: Grid | None = None
    """What its first operand is rounded to."""

    @property
    def terms(self) -> int:
        """How many floats it adds up for each result. A sum of integers is exact."""
        x, results = self.operands[0], max(hint(self.output.numel), 1)
        match self.kind:
            case Kind.CONVOLUTION | Kind.TRANSPOSED_CONVOLUTION if not self.grid:
                return hint(self.operands[1].numel) // hint(self.output.shape[1])
            case Kind.FULLY_CONNECTED | Kind.BATCH_MATMUL:
                return hint(x.shape[-1])
            case Kind.SOFTMAX:
                return hint(x.shape[self.axes[0]])
            case Kind.GLOBAL_AVERAGE_POOL:
                return hint(x.numel) // results
            case Kind.AVERAGE_POOL:
                return math.prod(self.settings.kernel)
        return 0


_Made: TypeAlias = Step | list[Step]
_Rule: TypeAlias = Callable[..., _Made]
"""Takes a node's output, and then its arguments."""
_Named = TypeVar("_Named", bound=Operator)


def translate(node: Node) -> list[Step]:
    """Most operators are one step. The last one makes the node's output."""
    if node.op not in _RULES:
        raise Decline("it has no such operator")
    for value in (*operands(node), node.outputs[0]):
        _unless(not value.is_scalar, "an argument is known only at run time")
        is_narrow_weight = isinstance(value, Constant) and node.op in _TAKE_NARROW_WEIGHTS
        is_usable = value.dtype == FLOAT32 or is_narrow_weight
        _unless(is_usable, f"it computes in float32, not {value.dtype}")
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


def _number(argument: Operand) -> float:
    if not isinstance(argument, int | float):
        raise Decline("an argument is known only at run time")
    is_normal = argument == 0 or _SMALLEST <= abs(argument) <= _LARGEST
    _unless(is_normal, f"{argument} is NaN, infinite or subnormal in float32")
    return float(np.float32(argument))


def _ints(numbers: Sequence[Dim]) -> tuple[int, ...]:
    fixed = tuple(number for number in numbers if isinstance(number, int))
    _unless(len(fixed) == len(numbers), "an argument is known only at run time")
    _unless(min(fixed, default=0) >= 0, "its padding is negative")
    _unless(max(fixed, default=0) <= MAX_SETTING, "an argument is too large")
    return fixed


def _pair(numbers: Sequence[Dim], rank: int = 2, height: int = 1) -> tuple[int, ...]:
    """One dimension is the width of an image that has a single row."""
    fixed = per_dimension(_ints(numbers), rank)
    return fixed if rank == 2 else (height, *fixed)


def _layer_operands(layer: Layer, outputs: Dim) -> list[Value]:
    bias, parameters = layer.bias, values_in([layer.weight, layer.bias])
    _unless(all(isinstance(p, Constant) for p in parameters), "its weights are not constants")
    _unless(bias is None or bias.shape == (outputs,), "its bias is not one value for each output")
    return [layer.x, *parameters]


def _linear(out: Value, layer: Linear) -> Step:
    _unless(layer.weight.rank == 2, "its weight is not a matrix")
    return Step(Kind.FULLY_CONNECTED, _layer_operands(layer, layer.weight.shape[0]), out)


def _convolution(out: Value, layer: Convolution) -> Step:
    rank = layer.weight.rank - 2
    _unless(rank in (1, 2) and layer.x.rank == rank + 2, "it convolves in one or two dimensions")
    settings = Settings(
        stride=_pair(layer.stride, rank),
        dilation=_pair(layer.dilation, rank),
        before=_pair(layer.padding, rank, 0),
        after=_pair(layer.padding, rank, 0),
        output_padding=_pair(layer.output_padding, rank, 0) if layer.is_transposed else (0, 0),
        groups=_ints([layer.groups])[0],
    )
    is_within = all(map(int.__lt__, settings.output_padding, settings.stride))
    _unless(is_within, "its output_padding is not less than its stride")
    kind = Kind.TRANSPOSED_CONVOLUTION if layer.is_transposed else Kind.CONVOLUTION
    return Step(kind, _layer_operands(layer, out.shape[1]), out, settings)


def _quantized_convolution(out: Value, layer: QuantizedConvolution) -> Step:
    tensors = [layer.x, layer.words, layer.scales, layer.bias]
    grid = Grid(layer.scale, layer.zero_point)
    return replace(_convolution(out, layer.plain), operands=tensors, grid=grid)


def _round_to_bytes(out: Value, rounding: RoundToBytes) -> Step:
    return Step(Kind.CONVERT, [rounding.x], out, grid=Grid(rounding.scale, rounding.zero_point))


def _pool(out: Value, pool: MaxPool | AveragePool) -> Step:
    kernel, padding, dilation = _pair(pool.kernel), _pair(pool.padding), _pair(pool.dilation)
    stride = _pair(pool.stride or kernel)
    _unless(kernel != (1, 1), "its window is a single pixel")
    _unless(all(map(int.__le__, stride, kernel)), "its stride is larger than its window")

    def after(axis: Axis, size: Dim, count: Dim) -> int:
        """The partial window that ceil_mode adds is more padding."""
        if not pool.ceil_mode or count == axis.positions(size):
            return axis.after
        overhang = axis.extent(count) - size
        _unless(isinstance(overhang, int), "the padding that ceil_mode adds depends on a size")
        return axis.after + _ints([overhang])[0]

    axes = map(Axis, kernel, stride, dilation, padding, padding)
    ends = tuple(map(after, axes, pool.x.shape[-2:], out.shape[-2:]))
    _unless(dilation == (1, 1) or not any(ends), "it is both dilated and padded")
    kind = Kind.MAX_POOL if isinstance(pool, MaxPool) else Kind.AVERAGE_POOL
    return Step(kind, [pool.x], out, Settings(kernel, stride, dilation, padding, ends))


def _average_pool(out: Value, pool: AveragePool) -> list[Step]:
    _unless(pool.divisor is None, "it has no divisor_override")
    x, (rows, columns) = pool.x, _pair(pool.padding)
    if not (pool.counts_padding and (rows or columns)):
        return [_pool(out, pool)]
    # XNNPACK does not count its own padding.
    _unless(x.rank == 4, "it counts padding only in a batch of images")
    padded = Value(FLOAT32, (*x.shape[:2], x.shape[2] + 2 * rows, x.shape[3] + 2 * columns))
    pad = _pad(padded, Pad(x, [columns, columns, rows, rows], 0))
    return [pad, _pool(out, replace(pool, x=padded, padding=[0]))]


def _mean(out: Value, x: Value, dims: list[int] | None, *_: object) -> Step:
    is_spatial = x.rank in (3, 4) and sorted(d % x.rank for d in dims or ()) == [2, 3][: x.rank - 2]
    _unless(is_spatial, "it averages only over all of an image's pixels")
    return Step(Kind.GLOBAL_AVERAGE_POOL, [x], out)


def _adaptive_pool(out: Value, x: Value, size: list[Dim]) -> Step:
    _unless(x.rank == 4, "its input is not a batch of images")
    if size == [1, 1]:
        return Step(Kind.GLOBAL_AVERAGE_POOL, [x], out)
    windows = list(map(divmod, _ints(x.shape[2:]), _ints(size)))
    _unless(not any(rest for _, rest in windows), "its windows differ in size")
    return _pool(out, AveragePool(x, [size for size, _ in windows], [], [0], False, False, None))


def _resize(out: Value, x: Value, _: object, align_corners: bool, *scales: float | None) -> Step:
    for before, after, scale in zip(x.shape[2:], out.shape[2:], scales, strict=True):
        if scale is not None and not align_corners:
            numerator, denominator = _number(scale).as_integer_ratio()
            is_exact = before * numerator == after * denominator
            _unless(is_exact, "its scale is not the ratio of its sizes")
    return Step(Kind.RESIZE, [x], out, Settings(align_corners=bool(align_corners)))


def _pad(out: Value, pad: Pad) -> Step:
    if not any(_ints(pad.widths)):
        return Step(Kind.RESHAPE, [pad.x], out, axes=tuple(range(out.rank)))
    before, after = map(_ints, pad.sides)
    settings = Settings(before=before, after=after, scalar=_number(pad.fill))
    return Step(Kind.PAD, [pad.x], out, settings)


def _binary(kind: Kind, out: Value, left: Operand, right: Operand) -> Step:
    pair = [
        x if isinstance(x, Value) else Constant(np.array(_number(x), FLOAT32))
        for x in (left, right)
    ]
    if kind is Kind.DIVIDE and isinstance(pair[1], Constant):
        _unless((np.abs(pair[1].data) >= _SMALLEST).all(), "it divides by zero")
    return Step(kind, pair, out)


def _sum(kind: Kind, out: Value, left: Operand, right: Operand, alpha: Operand = 1) -> list[Step]:
    if (alpha := _number(alpha)) == 1:
        return [_binary(kind, out, left, right)]
    if isinstance(right, Constant):
        with np.errstate(over="ignore"):
            return [_binary(kind, out, left, Constant(np.asarray(right.data * alpha)))]
    if not isinstance(right, Value):
        return [_binary(kind, out, left, _number(right) * alpha)]
    scaled = Value(FLOAT32, right.shape)
    return [_binary(Kind.MULTIPLY, scaled, right, alpha), _binary(kind, out, left, scaled)]


def _divide(out: Value, left: Operand, right: Operand, rounding_mode: str | None = None) -> Step:
    _unless(rounding_mode is None, "it has no rounding_mode")
    return _binary(Kind.DIVIDE, out, left, right)


def _clamp(out: Value, x: Value, low: Operand | None = 0, high: Operand | None = None) -> Step:
    low = -math.inf if low is None or low == -math.inf else _number(low)
    high = math.inf if high is None or high == math.inf else _number(high)
    _unless(low < high, "its bounds leave no range")
    return Step(Kind.CLAMP, [x], out, Settings(low=low, high=high))


def _unary(kind: Kind, out: Value, x: Value, scalar: Operand = 0) -> Step:
    return Step(kind, [x], out, Settings(scalar=_number(scalar)))


def _elu(out: Value, x: Value, alpha: Operand, scale: Operand, input_scale: Operand) -> Step:
    _unless(_number(alpha) > 0, "its alpha is not positive")
    _unless(scale == input_scale == 1, "it has no scale or input_scale")
    return _unary(Kind.ELU, out, x, alpha)


def _power(out: Value, x: Value, exponent: Operand) -> Step:
    _unless(exponent == 2, "its only power is the square")
    return Step(Kind.SQUARE, [x], out)


def _gelu(out: Value, x: Value, approximate: str) -> Step:
    _unless(approximate == "none", "it has no named function for this approximation")
    return Step(Kind.GELU, [x], out)


def _matmul(out: Value, product: Matmul) -> Step:
    left, right = product.x, product.matrix
    are_stacks = left.rank == right.rank >= 2 and left.shape[:-2] == right.shape[:-2]
    _unless(are_stacks, "its operands are not equal stacks of matrices")
    _unless(not isinstance(right, Constant), "its input is a constant")
    return Step(Kind.BATCH_MATMUL, [left, right], out)


def _softmax(out: Value, softmax: Softmax) -> Step:
    return Step(Kind.SOFTMAX, [softmax.x], out, axes=(softmax.dim % out.rank,))


def _permute(out: Value, permute: Permute) -> Step:
    return Step(Kind.RESHAPE, [permute.x], out, axes=permute.axes)


def _by_name(kind: Callable[..., _Named], rule: Callable[[Value, _Named], _Made]) -> _Rule:
    return lambda out, *args: rule(out, kind(*args))


_FAMILIES: dict[str, _Rule] = {
    Linear.op: _by_name(Linear, _linear),
    Convolution.op: _by_name(Convolution, _convolution),
    QuantizedConvolution.op: _by_name(QuantizedConvolution, _quantized_convolution),
    RoundToBytes.op: _by_name(RoundToBytes, _round_to_bytes),
    "max_pool2d_with_indices": _by_name(MaxPool, _pool),
    "avg_pool2d": _by_name(AveragePool, _average_pool),
    "_adaptive_avg_pool2d": _adaptive_pool,
    "mean.dim": _mean,
    "upsample_bilinear2d": _resize,
    Pad.op: _by_name(Pad, _pad),
    View.op: lambda out, x, _: Step(Kind.RESHAPE, [x], out),
    Permute.op: _by_name(Permute, _permute),
    Softmax.op: _by_name(Softmax, _softmax),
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
    **dict.fromkeys(Matmul.ops, _by_name(Matmul, _matmul)),
}
_RULES = {qualified(name): rule for names, rule in _FAMILIES.items() for name in names.split()}
