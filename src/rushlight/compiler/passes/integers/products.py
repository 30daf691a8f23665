"""Builds a layer from a product of bytes, and what its zero points and scales then need."""

from dataclasses import dataclass, replace

import numpy as np

from rushlight.compiler.ir import operators as ir
from rushlight.compiler.ir.graph import Constant, Value
from rushlight.compiler.passes.integers.activations import with_nan_as_cast
from rushlight.compiler.passes.integers.facts import Facts
from rushlight.compiler.passes.integers.forms import OfNan, Stepped, steps_of
from rushlight.compiler.passes.integers.weights import Unsuited, Weight
from rushlight.format.dtypes import FLOAT32, Array
from rushlight.format.layouts import Panels
from rushlight.format.packing import Grid, pack_signed
from rushlight.reference.ops.operands import per_dimension


@dataclass
class ByteProducts:
    facts: Facts
    layer: ir.Layer
    weight: Weight
    result: Value
    """What the layer's result is like."""

    def on_grid(self, grid: Grid) -> Value:
        """Of an input that lies on a fixed grid."""
        return self._sums(grid, self.weight.scales, self.layer.bias)

    def of_steps(self, form: Stepped) -> Value:
        """Of an input whose zero point and scale each call finds, for each row at most.

        The zero point's share is taken from sums that are still whole, unless groups have scales.
        """
        facts, weight, like = self.facts, self.weight, self.result
        self._require_one_for_each_row(form.zero, form.scale)
        self.layer = self._reading_steps(form)
        is_grouped = len(weight.scales) > 1
        inner = weight.scales if is_grouped else np.ones_like(weight.scales)
        y = self._sums(Grid(1.0, -form.steps.low), inner, None)
        zeros = facts.array(form.zero)
        if zeros is None or zeros.any():
            groups = weight.steps.reshape(len(weight.steps), len(inner), -1)
            totals = groups.sum(2, np.float64).T + weight.offsets * groups.shape[2]
            shares = ir.Multiply(self._by_channel((totals * inner).sum(0)), self._floats(form.zero))
            y = facts.emit(ir.Subtract(y, self._broadcast(shares)), like)
        if facts.number(form.scale) != 1 or form.steps.of_nan is OfNan.NAN:
            y = facts.emit(ir.Multiply(y, self._spreading_nan(form)), like)
        if not is_grouped and (weight.scales != 1).any():
            y = facts.emit(ir.Multiply(y, self._by_channel(weight.scales[0])), like)
        return self._plus(y, self.layer.bias)

    def _sums(self, grid: Grid, scales: Array, bias: Value | None) -> Value:
        facts, weight, fixed_bias = self.facts, self.weight, self.facts.array(bias)
        window_sums = None
        if weight.offsets.any():  # It comes first, so that the product's epilogue can read it.
            ones = np.ones_like(weight.steps[:1])
            window_sums = self._product(grid, ones, np.ones((1, 1)), np.zeros(1))
        own_bias = np.zeros(()) if fixed_bias is None else fixed_bias
        y = self._product(grid, weight.steps, scales, np.broadcast_to(own_bias, len(weight.steps)))
        if window_sums:
            shares = ir.Multiply(window_sums, self._by_channel(weight.offsets * scales[0]))
            y = facts.emit(ir.Add(y, self._broadcast(shares)), y)
        return self._plus(y, bias if fixed_bias is None else None)

    def _product(self, grid: Grid, steps: Array, scales: Array, bias: Array) -> Value:
        layer, name, groups = self.layer, self.weight.name, len(scales)
        if groups > 1:
            steps = np.concatenate(np.split(steps, groups, 1))
        words = Constant(pack_signed(steps), name)
        units = Constant(scales.astype(FLOAT32).ravel(), f"{name}.scales")
        given = layer.x, *grid, words, units, Constant(bias.astype(FLOAT32), f"{name}.bias")
        shape = list(self.result.shape)
        shape[layer.channel_axis] = len(bias)
        like = Value(FLOAT32, tuple(shape))
        if not isinstance(layer, ir.Convolution):
            words.layout = Panels(groups)
            return self.facts.emit(ir.ByteLinear(*given, groups), like)
        words.layout = None if layer.is_depthwise else Panels(layer.groups)
        window = layer.stride, layer.padding, layer.dilation
        return self.facts.emit(ir.QuantizedConvolution(*given, *window, layer.groups), like)

    def _require_one_for_each_row(self, *numbers: Value | float) -> None:
        summed = self.layer.weight.rank - 1
        if any(isinstance(x, Value) and set(x.shape[-summed:]) - {1} for x in numbers):
            raise Unsuited("its input has a scale for each channel or group")
        if any(isinstance(x, Value) and x.is_scalar for x in numbers):
            raise Unsuited("its input's scale or zero point is a number that depends on data")

    def _reading_steps(self, form: Stepped) -> ir.Layer:
        """A convolution's padding is the zero point, and so has to be really there."""
        facts, layer, steps = self.facts, self.layer, form.steps
        x = with_nan_as_cast(self._tensor_of_floats(steps.value), steps, 0, facts)
        if not isinstance(layer, ir.Convolution):
            return replace(layer, x=x)
        if layer.is_depthwise:
            raise Unsuited("it is depthwise, and its input has no fixed grid")
        if steps.of_nan is OfNan.NAN:
            raise Unsuited("its input may be NaN, which no byte is")
        if not any(layer.padding):
            return replace(layer, x=x)
        if not self._is_step(form):
            raise Unsuited("its input's zero point may be no step")
        zero, sides = self._floats(form.zero), per_dimension(layer.padding, x.rank - 2)
        sizes = (size + 2 * side for size, side in zip(x.shape[2:], sides, strict=True))
        like = Value(FLOAT32, (*x.shape[:2], *sizes))
        widths = [side for side in reversed(sides) for _ in range(2)]
        padded = facts.emit(ir.Pad(facts.emit(ir.Subtract(x, zero), x), widths, 0), like)
        return replace(layer, x=facts.emit(ir.Add(padded, zero), like), padding=[0] * len(sides))

    def _is_step(self, form: Stepped) -> bool:
        """Whether the zero point is."""
        facts, zero, steps = self.facts, form.zero, form.steps
        if (fixed := facts.array(zero)) is not None:
            return facts.is_whole(zero) and steps.low <= fixed.min() <= fixed.max() <= steps.high
        while isinstance(zero, Value) and (view := ir.View.of(facts.producer(zero))):
            zero = view.x
        own = steps_of(zero, facts) if isinstance(zero, Value) else None
        return own is not None and steps.low <= own.low and own.high <= steps.high

    def _spreading_nan(self, form: Stepped) -> Value | float:
        """The scale, or NaN for a row in which eager would have multiplied or summed one."""
        facts, scale = self.facts, self._floats(form.scale)
        witness = scale
        if form.steps.of_nan is OfNan.NAN:
            x = self.layer.x
            totals = facts.emit(ir.Sum(x, [-1], True), Value(FLOAT32, (*x.shape[:-1], 1)))
            witness = self._broadcast(ir.Add(totals, scale))
        if not isinstance(witness, Value):
            return scale
        return self._broadcast(ir.Add(facts.emit(ir.Subtract(witness, witness), witness), scale))

    def _plus(self, y: Value, bias: Value | None) -> Value:
        if bias is None:
            return y
        if (rank := self.layer.weight.rank) > 2:
            shape = (*bias.shape, *[1] * (rank - 2))
            bias = self.facts.emit(ir.View(bias, list(shape)), Value(FLOAT32, shape))
        return self.facts.emit(ir.Add(y, bias), y)

    def _by_channel(self, numbers: Array) -> Constant:
        return Constant(numbers.astype(FLOAT32).reshape(-1, *[1] * (self.layer.weight.rank - 2)))

    def _floats(self, x: Value | float) -> Value | float:
        return self._tensor_of_floats(x) if isinstance(x, Value) else x

    def _tensor_of_floats(self, x: Value) -> Value:
        like = Value(FLOAT32, x.shape)
        return x if x.dtype == FLOAT32 else self.facts.emit(ir.Convert(x, FLOAT32), like)

    def _broadcast(self, operator: ir.Add | ir.Multiply) -> Value:
        shapes = [x.shape for x in (operator.left, operator.right) if isinstance(x, Value)]
        rank = max(map(len, shapes))
        axes = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
        shape = tuple(next((size for size in sizes if size != 1), 1) for sizes in axes)
        return self.facts.emit(operator, Value(FLOAT32, shape))
