"""Reads a value as whole steps, less a zero point, times a scale."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from rushlight.compiler.ir import operators as ir
from rushlight.compiler.ir.effects import family
from rushlight.compiler.ir.graph import Argument, Value
from rushlight.compiler.passes.integers.facts import BYTE_TYPES, Facts
from rushlight.format.dtypes import FLOAT32, FLOAT64
from rushlight.format.packing import LAST_BYTE, Grid

_KEEP_GRID = {
    *(op for kind in (ir.View, ir.Permute, ir.Slice, ir.Select, ir.MaxPool) for op in kind.ops),
    *("aten::clone", "aten::expand", "aten::relu"),
}


class OfNan(Enum):
    """The step that a NaN becomes."""

    LEAST = auto()
    ZERO = auto()
    NAN = auto()


class Steps(NamedTuple):
    """Whole numbers, of no more values than a byte has."""

    value: Value
    low: int
    high: int
    of_nan: OfNan = OfNan.LEAST
    unclamped: Value | None = None


class Stepped(NamedTuple):
    """(steps - zero) * scale"""

    steps: Steps
    zero: Value | float
    scale: Value | float

    def grid(self, facts: Facts) -> Grid | None:
        """If one serves every element of every call. Its first byte is the least step."""
        zero, scale = facts.number(self.zero), facts.number(self.scale)
        if zero is None or scale is None or self.steps.of_nan is OfNan.NAN:
            return None
        limits = np.finfo(FLOAT32)
        is_usual = float(limits.tiny) < scale < float(limits.max) / (LAST_BYTE + 1) ** 2
        is_step = zero.is_integer() and self.steps.low <= zero <= self.steps.high
        return Grid(scale, int(zero) - self.steps.low) if is_usual and is_step else None


def unwidened(x: Value, facts: Facts) -> Value:
    """Scales of float64 make their products so, until they are converted back."""
    convert = ir.Convert.of(facts.producer(x))
    return convert.x if convert and (convert.x.dtype, x.dtype) == (FLOAT64, FLOAT32) else x


def stepped(x: Value, facts: Facts) -> Stepped | None:
    if x.dtype == FLOAT32 and (product := ir.Multiply.of(facts.producer(unwidened(x, facts)))):
        return as_stepped(product, x, facts)
    steps = steps_of(x, facts)
    return Stepped(steps, 0, 1) if steps else None


def as_stepped(product: ir.Multiply, result: Value, facts: Facts) -> Stepped | None:
    for centred, scale in ((product.left, product.right), (product.right, product.left)):
        if isinstance(centred, Value) and isinstance(scale, Value | int | float):
            value, zero = _less_zero(centred, facts)
            if value.shape == result.shape and (steps := steps_of(value, facts)):
                return Stepped(steps, zero, scale)
    return None


def _less_zero(x: Value, facts: Facts) -> tuple[Value, Value | float]:
    """A difference of narrow types may wrap or round."""
    match ir.Operator.of(facts.producer(x)):
        case ir.Subtract(Value() as steps, Value() | int() | float() as zero, 1) if _is_wide(x):
            return steps, zero
        case ir.Convert(inner) if _is_wide(x) and inner.dtype.kind == "i" and _is_wide(inner):
            return _less_zero(inner, facts)
    return x, 0


def _is_wide(x: Value) -> bool:
    return x.dtype.itemsize >= FLOAT32.itemsize and x.dtype.kind in "fi"


def steps_of(x: Value, facts: Facts) -> Steps | None:
    """Conversions that lose nothing are skipped."""
    node = facts.producer(x)
    convert = ir.Convert.of(node)
    if convert and (inner := steps_of(convert.x, facts)) and _holds(x, inner):
        is_cast = x.dtype.kind != "f" and inner.of_nan is OfNan.NAN
        return inner._replace(of_nan=OfNan.ZERO) if is_cast else inner
    if x.dtype in BYTE_TYPES:
        return Steps(x, np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    if node is None or not _is_wide(x):
        return None
    match family(node), node.args:
        case "aten::clamp", [Value() as whole, low, high]:
            return _between(x, whole, low, high, OfNan.NAN, facts)
        case "aten::where", [Value() as is_above, Value() as capped, low]:
            test, cap = facts.producer(is_above), facts.producer(capped)
            if test and cap and (family(test), family(cap)) == ("aten::ge", "aten::clamp"):
                (_, bound), (same, floor, high) = test.args, cap.args
                is_same = same is test.operand and facts.number(bound) == facts.number(low)
                if is_same and floor is None:
                    return _between(x, test.operand, low, high, OfNan.LEAST, facts)
    return None


def _between(
    x: Value, whole: Value, low: Argument, high: Argument, of_nan: OfNan, facts: Facts
) -> Steps | None:
    least, most = facts.number(low), facts.number(high)
    if least is None or most is None or not (least.is_integer() and most.is_integer()):
        return None
    fits = -LAST_BYTE <= least <= 0 <= most <= least + LAST_BYTE
    is_whole = fits and facts.is_whole(whole)
    return Steps(x, int(least), int(most), of_nan, whole) if is_whole else None


def _holds(x: Value, steps: Steps) -> bool:
    if x.dtype.kind not in "iu":
        return x.dtype.kind == "f"
    return np.iinfo(x.dtype).min <= steps.low and steps.high <= np.iinfo(x.dtype).max


def grid_of(x: Value, facts: Facts) -> Grid | None:
    """The fixed grid that all of its elements lie on."""
    grids, seen, pending = set[Grid | None](), {x}, [x]
    while pending:
        if sources := _picked_from(value := pending.pop(), facts):
            pending += set(sources) - seen
            seen.update(sources)
        else:
            grids.add(_own_grid(value, facts))
    return grids.pop() if len(grids) == 1 else None


def _picked_from(x: Value, facts: Facts) -> list[Value]:
    """The values that it takes all of its elements from, but for zeros."""
    node = facts.producer(x)
    match ir.Operator.of(node):
        case ir.Pad(inner, fill=0):
            return [inner]
        case ir.Concatenate(parts):
            return parts
    return [node.operand] if node and node.op in _KEEP_GRID and x is node.outputs[0] else []


def _own_grid(x: Value, facts: Facts) -> Grid | None:
    if rounding := ir.RoundToBytes.of(facts.producer(x)):
        return Grid(rounding.scale, rounding.zero_point)
    form = stepped(x, facts)
    return form.grid(facts) if form else None
